"""Text as words drawn one by one from each class's bag."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity, smoothed_share, tiles
from oddsmith.engine.data import Bag
from oddsmith.engine.families.words import WordFamily
from oddsmith.engine.statistics.base import less
from oddsmith.engine.statistics.word_counts import WordCounts
from oddsmith.engine.weights import WordWeights

_LONGEST_SAMPLE = 10_000


@dataclass(frozen=True)
class WordShares(WordWeights):
    """Each `known` word's log-probability, and 0 for the others."""

    known: Bools
    mean_length: Floats

    def sample(self, label: int, count: int, random: np.random.Generator) -> Bag:
        shares = np.exp(self.table[:, label]) * self.known
        if not shares.any():
            return Bag(sparse.csr_array((count, len(shares))), np.full(count, np.nan))
        lengths = np.maximum(random.poisson(np.clip(self.mean_length[label], 0, _LONGEST_SAMPLE), count), 1)
        words = random.choice(len(shares), lengths.sum(), p=shares / shares.sum())
        entries = np.ones(len(words)), (np.repeat(np.arange(count), lengths), words)
        return Bag(sparse.csr_array(entries, (count, len(shares))), lengths.astype(np.float64))


@dataclass(frozen=True)
class Multinomial(WordFamily):
    """p(word | class) = (count + alpha) / (total + alpha x words known)."""

    def estimate(self, statistics: WordCounts, alpha: float) -> WordShares:
        known, counts = self.known(statistics), statistics.words.counts
        totals, size = counts @ known.astype(np.float64), int(known.sum())
        # Most words never occur in most classes, so the table starts as the share of a count of 0.
        table = np.empty((self.words, len(totals)))
        table[:] = log_or_minus_infinity(smoothed_share(np.zeros(1), totals, alpha, size))
        for label, total in enumerate(totals):
            own = slice(*counts.indptr[label : label + 2])
            shares = smoothed_share(counts.data[own], total, alpha, size)
            table[counts.indices[own], label] = log_or_minus_infinity(shares)
        table[~known] = 0
        return WordShares(table, known, statistics.lengths.mean[0])

    def left_out(
        self, statistics: WordCounts, alpha: float, encoded: Bag, labels: Ints, weights: Floats
    ) -> Floats:
        known, rows_with = self.known(statistics), self.rows_with(statistics)
        counts = statistics.words.dense() * known[:, None]
        totals, size = counts.sum(axis=0), known.sum()
        scores = np.empty((len(totals), len(labels)))
        for tile in tiles(len(labels), len(totals) * encoded.counts.nnz // max(len(labels), 1)):
            bag = Bag(encoded.counts[tile], encoded.lengths[tile])
            rows, words, times = bag.entry_rows(), bag.counts.indices, bag.counts.data
            weight = weights[tile][rows]
            by_row = sparse.csr_array(
                (np.ones(len(rows)), np.arange(len(rows)), bag.counts.indptr), (len(bag.lengths), len(rows))
            )

            # Words that are known only thanks to this row leave the vocabulary with it.
            stays = self.is_frequent(
                less(rows_with[words], weight if statistics.rows_with else weight * times)
            )
            own = (labels[tile][rows, None] == np.arange(len(totals))) * (weight * times)[:, None]
            total = less(totals, by_row @ np.where(stays[:, None], own, counts[words]))
            vocabulary = size - by_row @ (known[words] & ~stays)
            shares = smoothed_share(less(counts[words], own), total[rows], alpha, vocabulary[rows, None])
            log_shares = np.where(stays[:, None], log_or_minus_infinity(shares), 0)
            scores[:, tile] = (by_row @ (times[:, None] * log_shares)).T
        return scores
