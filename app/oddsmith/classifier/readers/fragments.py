"""From n-grams of characters, such as "rd h", back to the words that they lie in."""

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from oddsmith.classifier.readers.tokens import as_characters
from oddsmith.engine.arrays import Floats
from oddsmith.tabular.values.cells import UNSPACED

_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


def summed_into_words(text: str, ngrams: Sequence[str], scores: Floats) -> tuple[list[str], Floats]:
    """The same total score, by word. A word may be listed several times.

    An n-gram's score is divided equally among its occurrences, and each of those among its letters. A script
    with no spaces has no other words than its n-grams, so those stay as they are.

    scores: (ngrams, classes). The result's are (words, classes).
    """
    text = as_characters(text)
    words = list(_WORD.finditer(text))
    stays = np.array([bool(_UNSPACED.search(ngram)) for ngram in ngrams])
    places = {ngram: place for place, ngram in enumerate(ngrams) if not stays[place]}
    if not (words and places):
        return list(ngrams), scores
    # A space goes with the word before it, which matters only for an n-gram that has nothing else.
    word_at = np.searchsorted([word.start() for word in words[1:]], np.arange(len(text)), side="right")
    is_letter = np.array([not character.isspace() for character in text])

    found_words, found_ngrams = [], []  # for each letter of each occurrence
    for length in set(map(len, places)):
        found = np.array([places.get(text[at : at + length], -1) for at in range(len(text) - length + 1)])
        starts = np.flatnonzero(found >= 0)
        spans = starts[:, None] + np.arange(length)
        counts = is_letter[spans] | ~is_letter[spans].any(axis=1, keepdims=True)
        found_words.append(word_at[spans[counts]])
        found_ngrams.append(np.repeat(found[starts], counts.sum(axis=1)))
    rows, columns = np.concatenate(found_words), np.concatenate(found_ngrams)
    shares = sparse.coo_array((1 / np.bincount(columns)[columns], (rows, columns)), (len(words), len(ngrams)))
    kept = np.flatnonzero(stays)
    names = [*(word[0] for word in words), *(ngrams[place] for place in kept.tolist())]
    return names, np.concatenate([shares.tocsr() @ scores, scores[kept]])
