"""This module defines the base classes and common fields of every resource's requests and replies."""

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
    """A RequestSchema is a request's body, or a part of one. It refuses a boolean in a numeric field."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_booleans_from_numbers(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        request = validate(given)
        if (field := _boolean_read_as_number(given, vars(request))) is not None:
            raise ValueError(f"{quoted(field)} must be a number, not true or false")
        return request


def _boolean_read_as_number(given: object, read: object) -> str | None:
    """Return the key of a value that pydantic has silently turned from a boolean into a number, or None."""
    if isinstance(given, dict) and isinstance(read, dict):
        for key, value in given.items():
            if isinstance(value, bool) and type(read.get(key)) in (int, float):
                return str(key)
            if (inner := _boolean_read_as_number(value, read.get(key))) is not None:
                return f"{key}.{inner}"
    return None


class Reply(BaseModel):
    """A Reply is a reply's body, or a part of one. It picks its fields from a dict or an object."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


def omitted_if_none(**options: Any) -> Any:
    """Declare an optional field of a reply that is left out when it is None, and not written as null."""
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
    """A warning says that the work was done, and that something about it is worth knowing."""

    code: str
    message: str
    column: str | None = omitted_if_none()
    fix: dict[str, str] | None = omitted_if_none()
    """An upload's warning may give options to send the file again with. Fill in any that is empty."""


class Resource(Reply):
    id: str
    created_at: datetime


class NamedResource(Resource):
    name: str | None
    version: int | None


class Page(Reply, Generic[Item]):
    """A Page holds one page of a list. Subclass it for each kind of item, to give the schema a name."""

    # To find the docstrings of each Page[Item], pydantic would search every loaded module.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    total: int = Field(description="This counts the items on all the pages together.")
