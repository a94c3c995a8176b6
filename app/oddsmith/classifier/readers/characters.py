"""This module counts a vocabulary's character n-grams in texts, with one search for each character.

The n-grams that start at one place in a text are all prefixes of the longest, which is that place's window.
In alphabetical order, the windows that begin with an n-gram form a range: those of "ab" run from "ab" up to
"ac". The ends of all these ranges cut the order into stretches, and the windows in one stretch begin with the
same n-grams. So a binary search for a window's stretch finds all its n-grams, and none is spelt out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.classifier.readers.tokens import as_characters, code_points, counted
from oddsmith.engine.arrays import Ints
from oddsmith.engine.data import Bag


@dataclass(frozen=True)
class CharacterIndex:
    """A character index finds the n-grams of a vocabulary that has `width` of them.

    `ranks` maps a code point to its rank among the vocabulary's characters, from 1, or to 0 if it is none of
    them. `ends` has the sorted keys that cut the stretches. `codes` is (stretches, lengths), and has `width`
    where a stretch begins with no n-gram of a length.
    """

    ranks: NDArray[Any]
    radix: int
    longest: int
    ends: NDArray[Any]
    codes: Ints
    width: int

    @classmethod
    def of(cls, vocabulary: pa.StringArray, ngrams: tuple[int, int]) -> Self:
        (shortest, longest), width = ngrams, len(vocabulary)
        points = code_points(pc.binary_join(pa.ListArray.from_arrays([0, width], vocabulary), "")[0].as_py())
        # The last entry stays 0, and stands for all higher code points.
        is_used = np.append(np.bincount(points) > 0, False)
        radix = int(is_used.sum()) + 2
        ranks = (is_used.cumsum() * is_used).astype(np.min_scalar_type(radix))

        sizes = pc.utf8_length(vocabulary).to_numpy()
        (own,) = ((shortest <= sizes) & (sizes <= longest)).nonzero()
        spelt, starts, sizes = ranks[points], (sizes.cumsum() - sizes)[own], sizes[own]
        first = [spelt.take(starts + at, mode="clip") * (at < sizes) for at in range(longest)]
        past = [letters + (at == sizes - 1) for at, letters in enumerate(first)]
        ends, places = np.unique([_keys(first, radix), _keys(past, radix)], return_inverse=True)

        # The ranges of one length do not overlap, so a running sum fills each with its n-gram's code.
        steps = np.zeros((len(ends) + 1, longest - shortest + 1), np.int32)
        steps[0] = width
        steps[places[0] + 1, sizes - shortest] += own - width
        steps[places[1] + 1, sizes - shortest] -= own - width
        return cls(ranks, radix, longest, ends, steps.cumsum(axis=0, dtype=np.int32), width)

    def count(self, texts: Sequence[str | None]) -> Bag:
        plain = [as_characters(text or "") for text in texts]
        sizes = np.array([len(text) + 1 for text in plain], np.intp)
        # A rank of 0 follows each text, so that no n-gram runs on into the next.
        spelt = self.ranks.take(code_points(" ".join([*plain, " " * self.longest])), mode="clip")
        spelt[sizes.cumsum() - 1] = 0
        places = len(spelt) - self.longest
        windows = _keys([spelt[at : at + places] for at in range(self.longest)], self.radix)
        codes = self.codes.take(self.ends.searchsorted(windows, "right"), axis=0)
        rows = np.arange(len(texts), dtype=np.int32).repeat(sizes * codes.shape[1])
        lengths = [math.nan if text is None else len(own) for text, own in zip(texts, plain, strict=True)]
        return counted(codes.ravel(), rows, np.array(lengths, np.float64), self.width)


def _keys(letters: Sequence[NDArray[Any]], radix: int) -> NDArray[Any]:
    """Return keys that sort as some strings do, given the ranks of their first letters, their second, etc.

    A key is the number that has those digits, or their bytes if that could be too large for an integer.
    """
    if radix ** len(letters) > 2**63:
        return np.stack(letters, axis=1, dtype=">u4").view(f"S{4 * len(letters)}").ravel()
    keys = letters[0].astype(np.int64)
    for digits in letters[1:]:
        keys *= radix
        keys += digits
    return keys
