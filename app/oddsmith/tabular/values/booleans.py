"""Recognise the spellings of true and false, and which of two class labels means yes."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from oddsmith.tabular.schema import normalise

_PAIRS = (("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("1", "0"), ("1.0", "0.0"))
_TRUTH = {word: value for pair in _PAIRS for word, value in zip(pair, (True, False), strict=True)}
BOOLEAN_WORDS = tuple(_TRUTH)
# These pairs name a positive and a negative class. Unlike `_PAIRS`, they are not read as booleans.
_VERDICTS = (
    *(("positive", "negative"), ("pos", "neg"), ("+ve", "-ve"), ("+", "-"), ("p", "n"), ("1", "-1")),
    *(("+1", "-1"), ("present", "absent"), ("with", "without"), ("ja", "nein"), ("oui", "non")),
)
NEGATION = r"(?:not|non|no|without)"
_WORD_BREAK = re.compile(r"(?<=\w)[ _-]+(?=\w)")


def truth(text: str) -> bool | None:
    """Return the boolean that a cell spells, in any letter case, or None if it spells neither."""
    return _TRUTH.get(normalise(text))


def are_booleans(levels: Iterable[str]) -> bool:
    """Say whether these are the levels of a column of booleans, such as "Y" and "N".

    A letter counts only beside its opposite or a word such as "true", since "F" may be a sex.
    """
    keys = set(map(normalise, levels))
    if not keys or not keys <= _TRUTH.keys():
        return False
    paired = {key for pair in _PAIRS if keys.issuperset(pair) for key in pair}
    has_word = any(key.isalpha() and len(key) > 1 for key in keys)
    return has_word or not any(key.isalpha() for key in keys - paired)


def affirmative(classes: Sequence[str]) -> int | None:
    """Return the index of the positive one of two class labels, or None if their words do not tell.

    It is "Y" beside "N", "tested_positive" beside "tested_negative", and "churn" beside "no churn" or "no".
    """
    if len(classes) != 2:
        return None
    keys = [normalise(label).removesuffix(".") for label in classes]
    if are_booleans(keys):
        return None if truth(keys[0]) == truth(keys[1]) else int(bool(truth(keys[1])))
    for index, (yes, no) in enumerate((keys, keys[::-1])):
        is_negated = no == "no" or re.fullmatch(f"{NEGATION}[ _-]?", no.removesuffix(yes)) is not None
        words = _WORD_BREAK.split(yes), _WORD_BREAK.split(no)
        differing = [pair for pair in zip_longest(*words) if pair[0] != pair[1]]
        if is_negated or (len(differing) == 1 and differing[0] in _VERDICTS):
            return index
    return None
