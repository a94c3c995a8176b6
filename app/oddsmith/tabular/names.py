"""Gives every column a name of its own."""

import re
from collections.abc import Sequence

from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.schema import PADDING

_LONGEST_NAME = 1000
_BREAKS = re.compile(r"\s*[\x00-\x1f\x7f]\s*")


def clean_name(name: str) -> str:
    """Trimmed, and on one line."""
    if len(name) > _LONGEST_NAME:
        detail = (
            f"The column name {quoted(name)} is longer than {_LONGEST_NAME:,} characters. "
            "Shorten it, or upload with header=false if the first row is data."
        )
        raise InvalidInputError("name_too_long", detail)
    return _BREAKS.sub(" ", name).strip(PADDING)


def unique_names(written: Sequence[str], keep: Sequence[int]) -> tuple[dict[int, str], list[DataWarning]]:
    """The names of the columns at the positions `keep`. A repeated "a" becomes "a_2", a blank "column_3"."""
    cleaned = [clean_name(written[position]) for position in keep]
    taken = set(cleaned)
    copies: dict[str, int] = {}
    names, renamed = {}, []
    for number, (position, given) in enumerate(zip(keep, cleaned, strict=True), 1):
        name = base = given or f"column_{number}"
        if base in copies or (not given and base in taken):
            while name in taken:
                copies[base] = copies.get(base, 1) + 1
                name = f"{base}_{copies[base]}"
            renamed.append(name)
        else:
            copies[base] = 1
        taken.add(name)
        names[position] = name
    message = f"Some columns had the same name, so the later ones are now {listed(renamed)}."
    return names, [DataWarning("columns_renamed", message)] if renamed else []
