"""Define the requests and the replies of /datasets."""

from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)
from typing_extensions import TypeAliasType

from oddsmith.errors import listed, quoted
from oddsmith.service.web.schemas import (
    Name,
    NamedResource,
    Page,
    Reply,
    RequestSchema,
    WarningReply,
    omitted_if_none,
)
from oddsmith.tabular import options, schema

# An alias gives its type a schema of that name in the OpenAPI document.
ExportFormat = TypeAliasType("ExportFormat", Literal["csv", "parquet"])
FileFormat = TypeAliasType("FileFormat", options.Format)
DateOrder = TypeAliasType("DateOrder", options.DateOrder)
JsonOrient = TypeAliasType("JsonOrient", options.Orient)
DecimalMark = TypeAliasType("DecimalMark", schema.DecimalMark)
ColumnType = TypeAliasType("ColumnType", schema.ColumnTypeName)
DatasetRow = TypeAliasType("DatasetRow", dict[str, str | float | list[float] | dict[str, float] | None])


class FileOptions(BaseModel):
    """A file's options override what would be detected about it."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    format: FileFormat | None = None
    delimiter: str | None = None
    """The delimiter is the character between a row's cells."""
    encoding: str | None = None
    """Read the file in this encoding, such as `utf-8` or `cp1252`."""
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    """The date order says whether 03/04 is day and month, or month and day."""
    sheet: str | None = None
    """Read the workbook's sheet of this name."""
    orient: JsonOrient | None = None
    """`orient` says whether the outer keys of a JSON object of objects are columns or row labels."""
    skip_rows: int | None = Field(None, ge=0, lt=2**31)
    """Skip this many lines above the table."""
    header: bool | None = None
    """`header` says whether the table's first row names its columns."""
    columns: str | None = None
    """Give these names to the columns of a file without a header: `a,b`."""
    missing: str | None = None
    """Read these further spellings as a missing value in every column: `-,n.a`."""
    missing_in: str | None = None
    """Read these further spellings as a missing value, each in one column: `age:99,children:99`."""
    not_missing: str | None = None
    """Keep these spellings as values, though they look like missing ones: `NA,-999`."""
    literal: bool = False
    """Turn off four corrections that an upload makes by default.

    They fill merged cells, drop an apostrophe before a formula, read a midnight in any time zone as that
    date, and keep two-digit years of birth in the past.
    """


class UploadOptions(FileOptions):
    """An upload takes a file's options, and may give a name and the columns' types."""

    name: Name | None = None
    """Using a name again makes its next version."""
    types: str | None = None
    """Give some columns their types, as in `zip:category,note:text,embedding:vector,basket:sparse`."""
    case_sensitive: bool | None = None
    """`case_sensitive` keeps apart levels that differ only in letter case. By default only ids stay apart."""
    sparse: bool | None = None
    """`sparse` says whether a LIBSVM or ARFF file gets one sparse column. By default only a wide one does."""


class AppendOptions(FileOptions):
    """An append takes a file's options, and may give a key or a dataset."""

    key: str | None = None
    """A new row takes the place of the rows that have its value in this column."""
    dataset: str | None = None
    """Append the rows of this dataset, and send no body."""


class AppendPayload(RequestSchema):
    ref: str
    options: AppendOptions


Operand = StrictStr | StrictBool | StrictInt | StrictFloat


class ColumnTests(RequestSchema):
    """A row passes if its cell passes all these tests. A missing cell passes none but `missing`."""

    eq: Operand | None = None
    ne: Operand | None = None
    lt: Operand | None = None
    le: Operand | None = None
    gt: Operand | None = None
    ge: Operand | None = None
    among: list[Operand] | None = Field(default=None, alias="in", max_length=100_000)
    missing: StrictBool | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_operators(cls, given: Any) -> Any:
        operators = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(given, dict) or not given or given.keys() - operators:
            unknown = [key for key in given if key not in operators] if isinstance(given, dict) else []
            fault = f"there is no operator {quoted(unknown[0])}. " if unknown else ""
            raise ValueError(f'{fault}Give tests such as {{"eq": 1}}, with any of {listed(operators)}')
        if any(each is None or (isinstance(each, list) and None in each) for each in given.values()):
            raise ValueError('null equals nothing. To test for a missing cell, use "missing": true or false')
        return given


class SelectRequest(RequestSchema):
    name: Name | None = None
    """The new dataset gets this name."""
    where: dict[str, ColumnTests] = Field(default_factory=dict)
    """`where` maps a column to tests that must all hold. Values are read as that column's cells are."""
    columns: list[str] | None = Field(default=None, min_length=1)
    """Keep only these columns, in this order."""
    fraction: float | None = Field(default=None, ge=0, le=1)
    """Keep this share of the rows that pass, drawn at random."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    invert: bool = False
    """Keep the rows that `where` and `fraction` would leave out, and no others."""


class LevelCount(Reply):
    level: str
    count: int


class DatasetColumn(Reply):
    """A column has a type and a profile. A field that does not apply to its type is left out."""

    name: str
    type: ColumnType
    missing: int
    distinct: int
    """The count is exact into the thousands, and an estimate beyond that."""
    minimum: float | None = omitted_if_none()
    maximum: float | None = omitted_if_none()
    mean: float | None = omitted_if_none()
    std: float | None = omitted_if_none()
    top_levels: list[LevelCount] | None = omitted_if_none()
    earliest: str | None = omitted_if_none()
    latest: str | None = omitted_if_none()
    dimensions: int | None = omitted_if_none()
    """Every vector has this length."""
    names: int | None = omitted_if_none()
    """A sparse column has this many distinct names. Past 65,536, that is an estimate."""
    mean_entries: float | None = omitted_if_none()
    """A sparse column has this many numbers that are not 0 in an average row."""
    negatives: int | None = omitted_if_none()
    """`negatives` counts a sparse column's numbers that are below 0."""
    read_as_missing: list[str] | None = omitted_if_none()
    """The upload read these spellings, such as `NA` and `-999`, as missing without being told to."""

    @model_validator(mode="before")
    @classmethod
    def _lift_profile(cls, column: dict[str, Any]) -> dict[str, Any]:
        blanks = [blank for blank in column.get("blanks", ()) if blank]
        return {"read_as_missing": blanks or None, **column, **column.get("profile", {})}


class Dataset(NamedResource):
    """A dataset is a table, which never changes once it is made."""

    row_count: int
    columns: list[DatasetColumn]
    read_as: dict[str, str | int | bool | None]
    """`read_as` says what was detected about the file."""
    warnings: list[WarningReply]
    options: dict[str, str | int | bool] | None = omitted_if_none()
    """The upload was given these options."""


class DatasetList(Page[Dataset]):
    """The datasets are listed newest first."""


class RowList(Page[DatasetRow]):
    """The rows are in the file's order."""
