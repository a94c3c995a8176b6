"""This module defines how ids, names and references such as `name@2` are spelt."""

import re
import secrets
from dataclasses import dataclass

ID_PREFIXES = ("ds_", "mod_", "ev_", "job_")
MAX_NAME_LENGTH = 128
NAME = rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME_LENGTH - 1}}}"

_REFERENCE = re.compile(rf"({NAME})(?:@([0-9]{{1,9}}))?")


@dataclass(frozen=True)
class Reference:
    """A Reference holds an id, or a name with or without a version."""

    id: str | None = None
    name: str | None = None
    version: int | None = None


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(10)


def parse_reference(text: str) -> Reference:
    """Parse a reference. Malformed text gives an empty Reference, and so never reaches the database."""
    match = _REFERENCE.fullmatch(text)
    if match is None:
        return Reference()
    if text.startswith(ID_PREFIXES):
        return Reference(id=text)
    return Reference(name=match[1], version=int(match[2]) if match[2] else None)


def is_name(text: str) -> bool:
    return parse_reference(text).name == text and text != "import"
