"""Define the options for reading a file, the size limits, and the warnings that suggest an option."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, get_args

from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, listed, quoted
from oddsmith.tabular.names import find_name, match_names, name_key
from oddsmith.tabular.schema import PADDING, Column, ColumnTypeName, DecimalMark

Format = Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xls", "ods", "arff", "libsvm"]
DateOrder = Literal["dmy", "mdy"]
Orient = Literal["columns", "index"]

_LONGEST_ADVISED = 200
_MOST_COLONS = 10


@dataclass(frozen=True)
class EarlierTable:
    """An EarlierTable describes the dataset that a file is being appended to.

    Its rules settle what the file itself leaves open. A first upload has an empty one.
    """

    columns: tuple[Column, ...] = ()
    encoding: str | None = None
    key: str | None = None
    """`key` names the column by which a new row replaces the earlier rows that have the same value."""

    def column(self, name: str) -> Column | None:
        return self._by_name.get(name) or self._by_key.get(name_key(name))

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _by_key(self) -> dict[str, Column]:
        return {name_key(column.name): column for column in self.columns}


@dataclass(frozen=True)
class ReadOptions:
    """ReadOptions holds the user's overrides of what would be detected about a file, as they were sent."""

    format: Format | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    orient: Orient | None = None
    skip_rows: int | None = None
    header: bool | None = None
    columns: str | None = None
    types: str | None = None
    missing: str | None = None
    missing_in: str | None = None
    not_missing: str | None = None
    case_sensitive: bool | None = None
    sparse: bool | None = None
    literal: bool = False
    earlier: EarlierTable = field(default_factory=EarlierTable)

    def __post_init__(self) -> None:
        kinds = {"format": Format, "decimal": DecimalMark, "date_order": DateOrder, "orient": Orient}
        for option, kind in kinds.items():
            if (value := getattr(self, option)) not in (None, *get_args(kind)):
                raise invalid_option(option, f"is {quoted(value)}. Use one of {listed(get_args(kind))}")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise invalid_option("skip_rows", "must be 0 or more")

    @property
    def names(self) -> list[str]:
        """List the column names that the option `columns` gives."""
        return option_items("columns", self.columns)

    def template(self, name: str, own: Sequence[str]) -> Column:
        """Return a blank Column with the missing-value and letter-case rules for the column called `name`.

        The rules come from these options and from the earlier table. `own` holds the column's values in
        `missing_in`.
        """
        earlier = self.earlier.column(name) or Column(
            "", "category", case_sensitive=bool(self.case_sensitive)
        )
        # An earlier sentinel such as 99 is not inherited, since the new rows may show it to be a real value.
        inherited = [each for each in earlier.missing_markers if each not in earlier.sentinels]
        markers = (*inherited, *self._items["missing"], *own)
        kept = (*earlier.not_missing, *self._items["not_missing"])
        is_key = self.earlier.key is not None and name_key(name) == name_key(self.earlier.key)
        return Column(
            "",
            "category",
            missing_markers=tuple(dict.fromkeys(markers)),
            not_missing=tuple(dict.fromkeys(kept)),
            case_sensitive=is_key or earlier.case_sensitive,
        )

    def missing_by_column(self, names: Sequence[str], *, are_all: bool) -> dict[str, list[str]]:
        """Map each of these columns to the missing-value markers that the option `missing_in` gives it.

        If `are_all` says that the table has no other columns, refuse an item that names none of them.
        """
        found: dict[str, list[str]] = {}
        for item in self._items["missing_in"]:
            splits = dict(_splits(item))
            matched = match_names(splits, names)
            if are_all and not matched:
                complaint = f"has {quoted(item)}. Write name:value, with one of the columns {listed(names)}"
                raise invalid_option("missing_in", complaint)
            for written, name in matched.items():
                found.setdefault(name, []).append(splits[written])
        return found

    @cached_property
    def _items(self) -> dict[str, list[str]]:
        """Split the options about missing values just once, since every column needs them."""
        options = "missing_in", "missing", "not_missing"
        return {each: list(filter(None, option_items(each, getattr(self, each)))) for each in options}

    def types_of(self, names: Sequence[str]) -> dict[str, ColumnTypeName]:
        """Return the types that the option `types` asks for, under the table's own spelling of each name."""
        chosen: dict[str, ColumnTypeName] = {}
        for wanted, kind in self._given_types():
            name = find_name(wanted, names)
            if name is None:
                raise invalid_option("types", f"names {quoted(wanted)}, but the columns are {listed(names)}")
            chosen[name] = kind
        return chosen

    def asked_type(self, name: str) -> ColumnTypeName | None:
        """Return the type that `types` gives a column, or else its type in the dataset being appended to."""
        given = dict(self._given_types())
        if (wanted := find_name(name, given)) is not None:
            return given[wanted]
        earlier = self.earlier.column(name)
        return earlier.type if earlier else None

    def wants_sparse(self, name: str) -> bool | None:
        """Say whether a sparse format must give the sparse column `name`, or None if its width decides.

        A file that is appended takes the shape of its dataset.
        """
        if self.sparse is not None:
            return self.sparse
        return self.asked_type(name) == "sparse" or (False if self.earlier.columns else None)

    def _given_types(self) -> Iterator[tuple[str, ColumnTypeName]]:
        kinds: dict[str, ColumnTypeName] = {kind: kind for kind in get_args(ColumnTypeName)}
        for item in filter(None, option_items("types", self.types)):
            wanted, colon, kind = (part.strip(PADDING) for part in item.rpartition(":"))
            if not colon or kind not in kinds:
                raise invalid_option(
                    "types", f"has {quoted(item)}. Write name:type, with one of {listed(kinds)}"
                )
            yield wanted, kinds[kind]


def _splits(item: str) -> Iterator[tuple[str, str]]:
    """Yield each way to split `name:value`, since the name and the value may hold colons too."""
    for colon in islice(re.finditer(":", item), _MOST_COLONS):
        if value := item[colon.end() :].strip(PADDING):
            yield item[: colon.start()], value


@dataclass(frozen=True)
class Limits:
    """Limits holds the sizes beyond which a file is refused."""

    max_bytes: int = 4 * 2**30
    """`max_bytes` limits the file, both before and after it is unpacked."""
    max_cells: int = 500_000_000
    max_columns: int = 50_000
    max_cell_bytes: int = 16 * 2**20
    max_row_bytes: int = 64 * 2**20
    max_sheet_cells: int = 20_000_000
    """`max_sheet_cells` limits a table that is held in memory: a sheet, or JSON written by columns."""
    max_held_bytes: int = 2**30
    """`max_held_bytes` limits the unpacked size of a table that must be held in memory."""
    max_json_depth: int = 32

    def check_bytes(self, count: int, what: str = "The file") -> None:
        if count > self.max_bytes:
            detail = f"{what} is larger than the limit of {self.max_bytes:,} bytes. Upload a part of it."
            raise TooLargeError("file_too_large", detail)

    def check_shape(self, rows: int, columns: int) -> None:
        if columns > self.max_columns:
            detail = f"The table has more than the limit of {self.max_columns:,} columns. Leave some out."
            raise TooLargeError("too_many_columns", detail)
        self.check_cells(rows * columns)

    def check_cells(self, count: int) -> None:
        if count > self.max_cells:
            detail = f"The table has more than the limit of {self.max_cells:,} cells. Upload a part of it."
            raise TooLargeError("too_many_cells", detail)

    def check_row(self, size: int, line: int) -> None:
        if size > self.max_row_bytes:
            detail = (
                f"The row at line {line} is longer than the limit of {self.max_row_bytes:,} bytes. "
                "Shorten it, or look there for a quote that is never closed."
            )
            raise TooLargeError("row_too_large", detail)


def invalid_option(option: str, complaint: str) -> InvalidInputError:
    return InvalidInputError("invalid_option", f"The option `{option}` {complaint}.")


def option_text(items: Iterable[str]) -> str:
    """Join items into the text of an option, which `option_items` splits again."""
    return ",".join('"' + item.replace('"', '""') + '"' for item in items)


def option_items(option: str, text: str | None) -> list[str]:
    """Split an option's text at its commas. An item that holds a comma stands in double quotes."""
    try:
        items = next(csv.reader([text], skipinitialspace=True)) if text else []
    except csv.Error:
        raise invalid_option(option, "must be one line, with commas between its items") from None
    return [item.strip(PADDING) for item in items]


@dataclass(frozen=True)
class WarningWithFix(DataWarning):
    """A WarningWithFix advises uploading the file again, with the options in `fix`."""

    fix: dict[str, str] = field(default_factory=dict)


def with_fix(code: str, lead: str, column: str | None = None, /, **fix: str) -> DataWarning:
    """Make a warning whose message is `lead` and then "upload with" these options.

    `lead` ends in a condition, such as "If not,". An option with an empty value is for the user to fill in.
    """
    return WarningWithFix(code, f"{lead} {advice(fix)}", column, fix)


def without_fix(warning: DataWarning, *options: str) -> DataWarning:
    """Strip a warning's advice to upload again, if that advice uses one of these options."""
    if not (isinstance(warning, WarningWithFix) and warning.fix.keys() & options):
        return warning
    finding = warning.message.removesuffix(advice(warning.fix)).rpartition(". ")[0]
    return DataWarning(warning.code, f"{finding}.", warning.column)


def advice(fix: Mapping[str, str]) -> str:
    """Spell some options as the end of a sentence, such as "upload with header=true"."""
    spelt = (f"{option}={_shortened(value)}" if value else option for option, value in fix.items())
    text = f"upload with {' and '.join(spelt)}"
    return text if text.endswith(("=.", "=,")) else f"{text}."


def _shortened(value: str) -> str:
    is_short = len(value) <= _LONGEST_ADVISED and value.isprintable()
    return value if is_short else quoted(value.strip('"'))
