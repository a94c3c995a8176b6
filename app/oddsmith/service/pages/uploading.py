"""The upload form's options, and links that fill it in to read a dataset's file again."""

from collections.abc import Mapping
from typing import NamedTuple, get_args
from urllib.parse import urlencode

from oddsmith.service.datasets.schemas import Dataset
from oddsmith.service.pages.wording import setting
from oddsmith.service.web.schemas import WarningReply
from oddsmith.tabular.options import DateOrder, Format, Orient, advice


class Option(NamedTuple):
    """It has `choices`, or else is typed in as the `example` is."""

    label: str
    example: str = ""
    choices: tuple[str, ...] = ()


OPTIONS = {
    "format": Option("Format", choices=get_args(Format)),
    "delimiter": Option("Delimiter", ";"),
    "encoding": Option("Encoding", "cp1252"),
    "decimal": Option("Decimal mark", choices=(".", ",")),
    "date_order": Option("Date order", choices=get_args(DateOrder)),
    "sheet": Option("Sheet", "Sheet2"),
    "orient": Option("Orient of JSON", choices=get_args(Orient)),
    "skip_rows": Option("Skip rows", "2"),
    "header": Option("Header", choices=("true", "false")),
    "columns": Option("Columns", "name,age,label"),
    "types": Option("Types", "zip:category"),
    "missing": Option("Missing", "-,n.a"),
    "missing_in": Option("Missing in one column", "age:99"),
    "not_missing": Option("Not missing", "NA,-999"),
    "literal": Option("Literal", choices=("true", "false")),
    "case_sensitive": Option("Case sensitive", choices=("true", "false")),
}
_LISTS = ("types", "missing", "missing_in", "not_missing")
_SOURCES = ("appended_to", "selected_from", "dataset", "model")


class Advised(NamedTuple):
    """A warning's text, and the link that ends it if it has a fix."""

    message: str
    action: str = ""
    link: str = ""


def source_ids(dataset: Dataset) -> dict[str, str]:
    """The entries of `read_as` that say what it was made from."""
    return {key: str(dataset.read_as[key]) for key in _SOURCES if key in dataset.read_as}


def read_again(dataset: Dataset, fix: Mapping[str, str] | None = None) -> str | None:
    """Under its name and with its options. None if it was not made by an upload."""
    if source_ids(dataset):
        return None
    query = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in (dataset.options or {}).items()
    }
    for name, value in (fix or {}).items():
        query[name] = f"{query[name]},{value}" if name in _LISTS and name in query else value
    return f"/?{urlencode({'name': dataset.name or ''} | query)}#upload"


def advised(dataset: Dataset, warning: WarningReply) -> Advised:
    if not warning.fix or (link := read_again(dataset, warning.fix)) is None:
        return Advised(warning.message)
    changes = (
        f"{OPTIONS[name].label}: {setting(value) if name == 'decimal' else value}"
        if value
        else f"“{OPTIONS[name].label}” filled in"
        for name, value in warning.fix.items()
    )
    return Advised(
        warning.message.removesuffix(advice(warning.fix)),
        f"read the file again with {' and '.join(changes)}",
        link,
    )
