"""This module fills in the upload form: its options, a name for the file, and the fixes of warnings."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self, get_args

from anyascii import anyascii

from oddsmith.drawing.wording import setting
from oddsmith.service.datasets.schemas import Dataset
from oddsmith.service.db.catalog import Entry
from oddsmith.service.db.references import is_name
from oddsmith.service.web.schemas import WarningReply
from oddsmith.tabular.options import DateOrder, Format, Orient, advice, option_items

_LONGEST_NAME = 60


class UploadOption(NamedTuple):
    """An UploadOption is a menu of `choices`, or if it has none, a text field that shows `example`."""

    label: str
    example: str = ""
    choices: tuple[str, ...] = ()
    is_list: bool = False
    """A list is typed with one item to a line, since an item such as -999,0 may hold a comma."""


UPLOAD_OPTIONS = {
    "format": UploadOption("Format", choices=get_args(Format)),
    "delimiter": UploadOption("Delimiter", ";"),
    "encoding": UploadOption("Encoding", "cp1252"),
    "decimal": UploadOption("Decimal mark", choices=(".", ",")),
    "date_order": UploadOption("Date order", choices=get_args(DateOrder)),
    "sheet": UploadOption("Sheet", "Sheet2"),
    "orient": UploadOption("Orient of JSON", choices=get_args(Orient)),
    "skip_rows": UploadOption("Skip rows", "2"),
    "header": UploadOption("Header", choices=("true", "false")),
    "literal": UploadOption("Literal", choices=("true", "false")),
    "case_sensitive": UploadOption("Case sensitive", choices=("true", "false")),
    "sparse": UploadOption("Sparse", choices=("true", "false")),
    "columns": UploadOption("Columns", "name\nage", is_list=True),
    "types": UploadOption("Types", "zip:category", is_list=True),
    "missing": UploadOption("Missing", "n.a\n-999,0", is_list=True),
    "missing_in": UploadOption("Missing in one column", "age:99", is_list=True),
    "not_missing": UploadOption("Not missing", "NA\n-999", is_list=True),
}


class EarlierUpload(NamedTuple):
    """An EarlierUpload has the name and the options with which to read a dataset's file again."""

    reference: str
    name: str
    options: dict[str, str]
    """An option with an empty value is one that a fix leaves for the user to fill in."""
    file_checksum: str

    @classmethod
    def of(cls, entry: Entry, fixes: Sequence[int]) -> Self:
        """Take a dataset's own options, and add the fixes of the warnings that have these indices."""
        dataset = Dataset.model_validate(entry.fields())
        options = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (dataset.options or {}).items()
        }
        chosen = (each.fix or {} for at, each in enumerate(dataset.warnings) if at in fixes)
        for name, value in (change for fix in chosen for change in fix.items()):
            adds = UPLOAD_OPTIONS[name].is_list and name != "columns" and options.get(name)
            if not adds:
                options[name] = value
            elif not set(option_items(name, value)) <= set(option_items(name, options[name])):
                options[name] += f",{value}"
        return cls(entry.reference, dataset.name or "", options, entry.summary.get("file_checksum", ""))

    def typed(self, name: str) -> str:
        """Return an option as its field shows it."""
        value = self.options.get(name, "")
        return "\n".join(option_items(name, value)) if UPLOAD_OPTIONS[name].is_list else value


class OfferedFix(NamedTuple):
    """An OfferedFix is a warning's message without its advice, and that advice in the form's words."""

    message: str
    change: str = ""
    place: int = 0

    @classmethod
    def of(cls, warning: WarningReply, place: int) -> Self:
        if not warning.fix:
            return cls(warning.message)
        changes = (
            f"“{UPLOAD_OPTIONS[name].label}” {_set_to(name, value) if value else 'filled in'}"
            for name, value in warning.fix.items()
        )
        is_wider = warning.column is not None and not warning.fix.keys() <= {"types", "missing_in"}
        change = " and ".join(changes) + (", in every column" if is_wider else "")
        return cls(warning.message.removesuffix(advice(warning.fix)), change, place)


def _set_to(name: str, value: str) -> str:
    if UPLOAD_OPTIONS[name].is_list:
        return f"set to {' and '.join(option_items(name, value))}"
    return f"set to {setting(value) if name == 'decimal' else value}"


def name_for(file_name: str) -> str:
    """Make a dataset's name of a file's. A name is ASCII, so other scripts are transliterated."""
    stem = anyascii(re.sub(r"(@\d+)?(\.\w+)?(\.gz|\.zip)?$", "", file_name, flags=re.IGNORECASE))
    name = re.sub(r"[^\w.-]+", "-", stem.replace("'", ""))[:_LONGEST_NAME].strip("._-")
    return name if is_name(name) else f"data-{name}".removesuffix("-")
