"""Bins that a sample of the reference sets, and in which later rows are counted. The last is for gaps."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.readers.tokens import Tokens, tokenise
from oddsmith.engine.arrays import Bools, Floats, Ints

_DECILES = np.linspace(0, 1, 11)
_SHARE_OF_A_COMMON_LEVEL = 0.05
_SHARE_OF_A_BUCKET = 0.1


class Binning(Protocol):
    @property
    def count(self) -> int: ...

    def codes(self, values: Any) -> Ints:
        """The bin of each."""


class ReferenceCounts(NamedTuple):
    """`reference` is (variants, bins): the sample as new rows would look, and perhaps also as it is."""

    bins: Binning
    reference: Floats

    @classmethod
    def of(cls, bins: Binning, variants: Iterable[Ints]) -> Self:
        return cls(bins, np.array([np.bincount(each, minlength=bins.count) for each in variants], np.float64))


@dataclass(frozen=True)
class NumberBins:
    edges: Floats

    @property
    def count(self) -> int:
        return len(self.edges) + 2

    def codes(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), self.count - 1, self.edges.searchsorted(values))


def of_numbers(*variants: Floats) -> ReferenceCounts:
    """The first variant's deciles. What lies beyond either end has a bin, and so has a very common value."""
    present = variants[0][~np.isnan(variants[0])]
    deciles = np.quantile(present, _DECILES, method="inverted_cdf") if len(present) else np.zeros(1)
    lower_ends = np.concatenate([deciles[:1], deciles[1:][deciles[1:] == deciles[:-1]]])
    bins = NumberBins(np.union1d(deciles[1:], np.nextafter(lower_ends, -np.inf)))
    return ReferenceCounts.of(bins, map(bins.codes, variants))


@dataclass(frozen=True)
class _LevelBins:
    """`keys` ascend, and `places` has the bin of each. The last bin but one is for levels never seen."""

    keys: Floats
    places: Ints
    count: int

    def codes(self, values: Floats) -> Ints:
        at = self.keys.searchsorted(values)
        is_known = np.append(self.keys, np.nan)[at] == values
        return np.where(is_known, np.append(self.places, 0)[at], self.count - 2 + np.isnan(values))


def of_levels(*variants: Floats) -> ReferenceCounts:
    """Of levels given as whole numbers. A common one has a bin, and the rest share a few by their remainder.

    New rows bring new levels even without drift: as large a share as the levels seen only once have of the
    sample (Good, 1953). So for new rows' sake, those are read as unseen.
    """
    sample = variants[0]
    keys, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    is_common = counts >= max(_SHARE_OF_A_COMMON_LEVEL * len(sample), 2)
    common, buckets = (
        int(is_common.sum()),
        math.ceil(counts[~is_common].sum() / len(sample) / _SHARE_OF_A_BUCKET),
    )
    places = np.where(is_common, np.cumsum(is_common) - 1, common + keys.astype(np.int64) % max(buckets, 1))
    bins = _LevelBins(keys, places, common + buckets + 2)
    as_new = np.where(np.isin(sample, keys[counts == 1]), bins.count - 2, bins.codes(sample))
    return ReferenceCounts.of(bins, [as_new, bins.codes(variants[-1])])


@dataclass(frozen=True)
class _UnknownWordBins:
    vocabulary: pa.StringArray
    shares: Binning

    @property
    def count(self) -> int:
        return self.shares.count

    def codes(self, values: pa.StringArray) -> Ints:
        tokens = _words(values)
        is_known = pc.is_in(tokens.terms, self.vocabulary).to_numpy(zero_copy_only=False)
        return self.shares.codes(_share_of(tokens, ~is_known))


def of_texts(sample: pa.StringArray) -> ReferenceCounts:
    """Of each text's share of words that the sample lacks. Its own texts are each set against the others."""
    tokens = _words(sample)
    terms = len(tokens.terms)
    texts_with = np.bincount(tokens.counted(np.arange(terms), terms).counts.indices, minlength=terms)
    shares, reference = of_numbers(_share_of(tokens, texts_with == 1), _share_of(tokens, texts_with == 0))
    return ReferenceCounts(_UnknownWordBins(tokens.terms, shares), reference)


def _words(texts: pa.StringArray) -> Tokens:
    return tokenise(texts, "words", (1, 1))


def _share_of(tokens: Tokens, is_marked: Bools) -> Floats:
    """Of each text's words. NaN for a missing text."""
    marked = np.bincount(tokens.rows, is_marked[tokens.ids], len(tokens.lengths))
    shares: Floats = marked / np.maximum(tokens.lengths, 1)
    return shares
