"""This module fits histogram bins to a sample of the reference, so that later rows can be counted in them.

The last bin is for missing values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.drift.labelling import weights_of
from oddsmith.classifier.readers.sparse import ValuedTokens
from oddsmith.classifier.readers.tokens import Tokens, tokenise
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.drift import Whitening, effective_dimensions, power_sums, squares_to_nearest
from oddsmith.tabular.values.entries import SPARSE, Entries

# A level with this share of the rows gets a bin of its own. The other levels share bins by hash.
_SHARE_OF_A_COMMON_LEVEL = 0.05
# A number's bins hold about this share of the rows each, and a value that common gets its own.
_SHARE_OF_A_BIN = 0.1
_FEWEST_BINS = 5
_FEWEST_ROWS_A_BIN = 20
_MOST_NEIGHBOURS = 2000
_FAR_QUANTILES = 0.5, 0.8, 0.95
# Mutual nearest neighbours share one distance, so two rows count as about one independent value.
_DESIGN_EFFECT = 2


class Binning(Protocol):
    """A Binning puts each value of one variable in one of `count` bins."""

    @property
    def count(self) -> int: ...

    def codes(self, values: Any) -> Ints:
        """Return the bin of each value."""


class BinnedSample(NamedTuple):
    """A BinnedSample holds the bins that a sample defined, and the bin of each of its rows.

    `variants[0]` has the bins that the rows would get as new rows, unseen by the model and by the binning.
    Any second variant has their actual bins. Counts divided by `design_effect` are effective sample sizes.
    """

    bins: Binning
    variants: list[Ints]
    design_effect: float = 1


@dataclass(frozen=True)
class _NumberBins:
    edges: Floats

    @property
    def count(self) -> int:
        return len(self.edges) + 2

    def codes(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), self.count - 1, self.edges.searchsorted(values))


def bin_numbers(*variants: Floats) -> BinnedSample:
    """Give each very common value of the first variant a bin, and cut its other values into quantiles.

    A variant is one version of the sample's values, as in `BinnedSample`. Each quantile holds about a tenth
    of the values, and there are at least five if the rows allow. Values beyond either end get a bin too.
    """
    present = variants[0][~np.isnan(variants[0])]
    values, counts = np.unique(present, return_counts=True)
    is_common = counts >= _SHARE_OF_A_BIN * len(present)
    common, rest = values[is_common], np.repeat(values[~is_common], counts[~is_common])
    cuts = np.linspace(0, 1, _bins_for(len(rest), len(present)) + 1)[1:]
    quantiles = np.quantile(rest, cuts, method="inverted_cdf") if len(rest) else rest
    lower_ends = np.nextafter(np.concatenate([values[:1], common]), -np.inf)
    bins = _NumberBins(np.unique(np.concatenate([lower_ends, common, quantiles])))
    return BinnedSample(bins, list(map(bins.codes, variants)))


def _bins_for(rest: int, rows: int) -> int:
    """Return how many quantile bins to give the `rest` rows, which have none of the very common values."""
    by_share = math.ceil(rest / max(rows, 1) / _SHARE_OF_A_BIN)
    return max(by_share, min(_FEWEST_BINS, rest // _FEWEST_ROWS_A_BIN))


@dataclass(frozen=True)
class _LevelBins:
    """This binning is for a category's levels. The last bin but one is for levels never seen.

    `keys` has the known levels in ascending order, and `places` has the bin of each.
    """

    keys: Floats
    places: Ints
    count: int

    def codes(self, values: Floats) -> Ints:
        at = self.keys.searchsorted(values)
        is_known = np.append(self.keys, np.nan)[at] == values
        return np.where(is_known, np.append(self.places, 0)[at], self.count - 2 + np.isnan(values))


def bin_levels(*variants: Floats) -> BinnedSample:
    """Give each common level of a category its own bin, and hash the rare levels into a few bins.

    New rows bring unseen levels even without drift, about as often as the sample has levels that occur once
    (Good, 1953). So the first variant counts a level that occurs once as unseen.
    """
    sample = variants[0]
    keys, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    # If most cells are one level, or missing, the other levels are judged common among themselves.
    others = min(counts.sum(), len(sample) - counts.max(initial=0))
    least = _SHARE_OF_A_COMMON_LEVEL * len(sample)
    if 2 * others < len(sample):
        least = min(least, max(_SHARE_OF_A_COMMON_LEVEL * others, _FEWEST_ROWS_A_BIN))
    is_common = counts >= max(least, 2)
    common, buckets = int(is_common.sum()), _bins_for(int(counts[~is_common].sum()), len(sample))
    places = np.where(is_common, np.cumsum(is_common) - 1, common + keys.astype(np.int64) % max(buckets, 1))
    bins = _LevelBins(keys, places, common + buckets + 2)
    as_new = np.where(np.isin(sample, keys[counts == 1]), bins.count - 2, bins.codes(sample))
    return BinnedSample(bins, [as_new, bins.codes(variants[-1])])


@dataclass(frozen=True)
class _MeasuredBins:
    """This binning reduces each text or vector to a number with `measure`, and bins the numbers."""

    measure: Callable[[Any], Floats]
    numbers: Binning

    @property
    def count(self) -> int:
        return self.numbers.count

    def codes(self, values: Any) -> Ints:
        return self.numbers.codes(self.measure(values))


def _share_of_unknown_words(vocabulary: pa.StringArray, texts: pa.Array) -> Floats:
    tokens = _words(texts)
    return _share_of(tokens, ~pc.is_in(tokens.strings, vocabulary).to_numpy(zero_copy_only=False))


def bin_texts(sample: pa.Array) -> BinnedSample:
    """Bin each text by its share of words that the sample lacks.

    Each of the sample's own texts is binned by its share of words that no other sampled text has.
    """
    tokens = _words(sample)
    terms = len(tokens.strings)
    texts_with = np.bincount(tokens.counted(np.arange(terms), terms).counts.indices, minlength=terms)
    shares = bin_numbers(_share_of(tokens, texts_with == 1), _share_of(tokens, texts_with == 0))
    return BinnedSample(
        _MeasuredBins(partial(_share_of_unknown_words, tokens.strings), shares.bins), shares.variants
    )


def _words(cells: pa.Array) -> Tokens:
    """Return the words of texts, or the names of sparse cells, each of which counts once."""
    if cells.type != SPARSE:
        return tokenise(cells, "words", (1, 1))
    entries = Entries.of(cells)
    return ValuedTokens.of(entries._replace(values=np.ones(len(entries.values))))


def _share_of(tokens: Tokens, is_marked: Bools) -> Floats:
    """Return the share of each text's words that are marked, or NaN for a missing text."""
    marked = np.bincount(tokens.rows, is_marked[tokens.ids], len(tokens.lengths))
    shares: Floats = marked / np.maximum(tokens.lengths, 1)
    return shares


class TopicSpace(NamedTuple):
    """A TopicSpace whitens vectors, so that a new topic pulls their mean far from where it was.

    It is fitted to a third of the sample. The `others` stand for new rows, and `dimensions` is their
    effective number of dimensions.
    """

    whitening: Whitening
    others: Ints
    dimensions: float

    @classmethod
    def of(cls, sample: Floats) -> Self:
        order = np.random.default_rng(0).permutation(len(sample))
        fitted, others = np.split(order, [min(len(sample) // 3, _MOST_NEIGHBOURS)])
        whitening = Whitening.fit(_present(sample[fitted]))
        some = whitening.directions(sample[others[:_MOST_NEIGHBOURS]])
        return cls(whitening, others, effective_dimensions(some))

    def sums(self, vectors: Floats, groups: Ints, count: int, weights: Floats | None) -> Floats:
        """Return each group's weighted count, sum and sum of squares of the whitened unit vectors."""
        sums = np.zeros((2, 3, vectors.shape[1], count))
        for start in range(0, len(vectors), _MOST_NEIGHBOURS):
            run = slice(start, start + _MOST_NEIGHBOURS)
            directions = self.whitening.directions(vectors[run])
            sums += power_sums(directions.T, groups[run], count, weights_of(weights, run))
        return sums


def bin_novelty(sample: Floats) -> BinnedSample:
    """Bin each vector by its distance to the nearest other vector in a subsample."""
    order = np.random.default_rng(0).permutation(len(sample))
    own = order[~np.isnan(sample[order, 0])][:_MOST_NEIGHBOURS]
    neighbours = _present(sample[own])
    as_they_are = squares_to_nearest(neighbours, sample)
    as_new = as_they_are.copy()
    if len(neighbours) > 1:
        as_new[own] = squares_to_nearest(neighbours, neighbours, leave_own_out=True)
    # Exact copies get a bin. The other bins are narrow only at long distances, where a new topic would fall.
    distances = _NumberBins(np.union1d(0, np.quantile(np.nan_to_num(as_new), _FAR_QUANTILES)))
    variants = [distances.codes(as_new), distances.codes(as_they_are)]
    return BinnedSample(
        _MeasuredBins(partial(squares_to_nearest, neighbours), distances), variants, _DESIGN_EFFECT
    )


def _present(vectors: Floats) -> Floats:
    """Return the vectors that are not missing, or the origin if all are."""
    present: Floats = vectors[~np.isnan(vectors[:, 0])]
    return present if len(present) else np.zeros((1, vectors.shape[1]))
