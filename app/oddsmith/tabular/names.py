"""Clean a table's column names, make them unique, and match the names that users send to them."""

import re
from collections.abc import Collection, Iterable, Sequence

from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.schema import PADDING, normalise

_LONGEST_NAME = 1000
_BREAKS = re.compile(r"\s*[\x00-\x1f\x7f]\s*")
# A separator between two digits is kept, so that "q1_1" is not "q11".
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W_])|(?<=\d)[\s_.-]+(?=[^\W\d_])")


def clean_name(name: str) -> str:
    """Return a column's name trimmed and on one line. Refuse one that is too long."""
    if len(name) > _LONGEST_NAME:
        detail = (
            f"The column name {quoted(name)} is longer than {_LONGEST_NAME:,} characters. "
            "Shorten it, or upload with header=false if the first row is data."
        )
        raise InvalidInputError("name_too_long", detail)
    return _BREAKS.sub(" ", name).strip(PADDING)


def unique_names(written: Sequence[str], keep: Sequence[int]) -> tuple[dict[int, str], list[DataWarning]]:
    """Return a unique name for each column whose position is in `keep`, and a warning if any changed.

    A repeated "a" becomes "a_2", and a blank third name becomes "column_3".
    """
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


def name_key(name: str) -> str:
    """Return a key that is equal for "monthly_income", "monthlyIncome" and "Monthly Income"."""
    return _SEPARATORS.sub("", normalise(name))


def match_names(keys: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Map each key to the name that it stands for, and leave out a key that stands for none.

    A key is first matched exactly, then ignoring case, outer spaces and Unicode form, and then also ignoring
    the separators between words. It must fit just one of the names that no closer key has taken.
    """
    keys = list(keys)
    found = {key: key for key in keys if key in names}
    for spelling in (normalise, name_key):
        others = [key for key in keys if key not in found and isinstance(key, str)]
        taken = set(found.values())
        if not others or len(taken) == len(names):
            break
        spare: dict[str, list[str]] = {}
        for name in names:
            if name not in taken:
                spare.setdefault(spelling(name), []).append(name)
        found |= {key: alike[0] for key in others if len(alike := spare.get(spelling(key), [])) == 1}
    return found


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that `wanted` stands for, by the rules of `match_names`."""
    return match_names([wanted], dict.fromkeys(names)).get(wanted)
