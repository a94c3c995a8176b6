"""The shapes that requests and replies of every resource are built from."""

from datetime import datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ModelWrapValidatorHandler, model_validator
from typing_extensions import TypeAliasType

from oddsmith.classifier.options import Options
from oddsmith.errors import listed, quoted
from oddsmith.service.db.references import ID_PREFIXES, MAX_NAME_LENGTH, is_name

Item = TypeVar("Item")
Posteriors = TypeAliasType("Posteriors", dict[str, float])


class RequestSchema(Options):
    """A request's body, or a part of one."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_booleans_from_numbers(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        request = validate(given)
        if (field := _boolean_read_as_number(given, vars(request))) is not None:
            raise ValueError(f"{quoted(field)} must be a number, not true or false")
        return request


def _boolean_read_as_number(given: object, read: object) -> str | None:
    """The key of a value that pydantic has quietly turned from `true` into 1."""
    if isinstance(given, dict) and isinstance(read, dict):
        for key, value in given.items():
            if isinstance(value, bool) and type(read.get(key)) in (int, float):
                return str(key)
            if (inner := _boolean_read_as_number(value, read.get(key))) is not None:
                return f"{key}.{inner}"
    return None


class Reply(BaseModel):
    """A reply or a part of one. It takes its fields from a dict or an object, and ignores the rest."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


def omitted_if_none(**options: Any) -> Any:
    """The default of a reply's optional field, which is left out and not written as null."""
    return Field(default=None, exclude_if=lambda value: value is None, **options)


def _checked_name(name: str) -> str:
    if not is_name(name):
        raise ValueError(
            f"{quoted(name)} cannot be a name. Use up to {MAX_NAME_LENGTH} letters, digits and . _ -, "
            f'starting with a letter or digit. "import" and the prefixes {listed(ID_PREFIXES)} are reserved'
        )
    return name


Name = Annotated[str, AfterValidator(_checked_name)]


class WarningReply(Reply):
    """A warning: the work was done, and this is worth knowing about it."""

    code: str
    message: str
    column: str | None = omitted_if_none()
    fix: dict[str, str] | None = omitted_if_none()
    """Of an upload: options to send the file again with. An empty one is for you to fill in."""


class Resource(Reply):
    id: str
    created_at: datetime


class NamedResource(Resource):
    name: str | None
    version: int | None


class Page(Reply, Generic[Item]):
    """Subclass it for each kind of item, so that the schema has a readable name."""

    # To find the docstrings of each Page[Item], pydantic would search every loaded module.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    total: int = Field(description="How many there are on all the pages together.")
