"""The spellings of true and false, and which of two class labels says yes."""

import re
from collections.abc import Iterable, Sequence

from oddsmith.tabular.schema import normalise

_PAIRS = (("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("1", "0"), ("1.0", "0.0"))
_TRUTH = {word: value for pair in _PAIRS for word, value in zip(pair, (True, False), strict=True)}
# These name a positive class, but a cell that says "pos" is no boolean.
_VERDICTS = (("positive", "negative"), ("pos", "neg"), ("+ve", "-ve"), ("+", "-"), ("1", "-1"), ("+1", "-1"))
_NEGATION = re.compile(r"(?:no|not|non)[ _-]?")


def truth(text: str) -> bool | None:
    """Return the boolean that a cell spells, in any letter case, or None if it spells neither."""
    return _TRUTH.get(normalise(text))


def are_booleans(levels: Iterable[str]) -> bool:
    """Say whether these are the levels of a column of booleans, such as "Y" and "N".

    A lone letter proves nothing, since "F" may be a sex and "N" a direction.
    """
    keys = set(map(normalise, levels))
    values = {_TRUTH.get(key) for key in keys}
    if not keys or None in values:
        return False
    return all(_is_plain(key, keys) for key in keys)


def _is_plain(key: str, keys: set[str]) -> bool:
    """A letter counts as a boolean only beside its opposite, or beside a word such as "true"."""
    if key not in ("t", "f", "y", "n"):
        return True
    return any(len(other) > 1 and other.isalpha() for other in keys) or any(
        key in pair and keys.issuperset(pair) for pair in _PAIRS
    )


def affirmative(classes: Sequence[str]) -> int | None:
    """Return the index of the one of two labels that says yes, or None if their words do not tell.

    It is "Y" beside "N", "pos" beside "neg", and "churn" beside "no churn".
    """
    if len(classes) != 2:
        return None
    keys = [normalise(label) for label in classes]
    for index, (yes, no) in enumerate((keys, keys[::-1])):
        is_negated = no.endswith(yes) and _NEGATION.fullmatch(no.removesuffix(yes)) is not None
        if is_negated or (yes, no) in _VERDICTS or (truth(yes) and are_booleans(keys) and not truth(no)):
            return index
    return None
