"""Every object of options in a request inherits from `Options`."""

from itertools import islice
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

from oddsmith.errors import TooLargeError, quoted

# No object has this many fields, so its first hundred keys include unknown ones, which are refused.
_MOST_KEYS = 100
# A mapping needs at most one key for each column or class, and a table has at most 50,000 columns.
_MOST_ENTRIES = 100_000


def _fail_fast(part: Any, handler: GetCoreSchemaHandler) -> None:
    """Set pydantic's `FailFast` on every list and mapping within a part of a schema."""
    if isinstance(part, dict):
        if part.get("type") == "definition-ref":
            part = handler.resolve_ref_schema(part)
        if part.get("type") in ("list", "dict"):
            part["fail_fast"] = True
        part = list(part.values())
    for inner in part if isinstance(part, list | tuple) else ():
        _fail_fast(inner, handler)


class Options(BaseModel):
    """An object of options refuses an unknown field, and a number that is not finite.

    Validation stops at the first error in a list or a mapping, and after an object's hundredth key. That
    bounds memory, since pydantic spends a kilobyte on each error.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _fail_fast(schema, handler)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = dict(islice(given.items(), _MOST_KEYS)) if len(given) > _MOST_KEYS else given
        for field, value in given.items():
            if isinstance(value, dict) and len(value) > _MOST_ENTRIES:
                count = f"{quoted(field)} has {len(value):,} keys"
                raise TooLargeError("too_large", f"{count}, and the limit is {_MOST_ENTRIES:,}. Send fewer.")
        return given


def optional(description: str, **constraints: Any) -> Any:
    """Declare a field that may be absent or null. Replies leave it out if it is None."""
    return Field(default=None, description=description, exclude_if=_is_none, **constraints)


def _is_none(value: object) -> bool:
    return value is None
