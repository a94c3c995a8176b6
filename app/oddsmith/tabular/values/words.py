"""Counts the words of a cell, in any script."""

import re

# These scripts put no spaces between words, so two characters count as one.
UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese; Khmer
    "\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"  # the Tai scripts, Balinese, Javanese
    "\u3040-\u30ff\uff66-\uff9f\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Japanese, Chinese
)
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|[^\s{UNSPACED}]+")


def count_words(text: str) -> int:
    return len(_WORD.findall(text))
