"""The base of every object of options in a request."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def optional(description: str, **constraints: Any) -> Any:
    """A field that may be left out or null, and is then left out of replies too."""
    return Field(default=None, description=description, exclude_if=_is_none, **constraints)


def _is_none(value: object) -> bool:
    return value is None
