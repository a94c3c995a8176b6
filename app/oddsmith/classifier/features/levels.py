"""What the features of levels and of bins share: a one-hot code, and a count of each indicator."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from oddsmith.classifier.features.base import ReaderType, Usage
from oddsmith.classifier.features.generative import GenerativeFeature, ParameterSet
from oddsmith.classifier.features.terms import Source, Term
from oddsmith.engine.arrays import (
    Bools,
    Floats,
    Ints,
    largest,
    log_or_minus_infinity,
    smoothed_share,
    sum_in_order,
    tiles,
)
from oddsmith.engine.data import MISSING, UNSEEN, OneHot
from oddsmith.engine.effects import LevelEffect
from oddsmith.engine.logistic.blocks import LevelBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays, subtract_counts
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.grouping import Grouping

MOST_LEVELS_SHOWN = 1000


@dataclass(frozen=True)
class CategoricalDistribution(LevelEffect):
    """The table has the log-probability of each indicator that was `seen`, and 0 for the others."""

    seen: Bools
    one_hot: OneHot

    def sample(self, label: int, count: int, random: np.random.Generator) -> Ints:
        def codes(shares: Floats) -> Ints:
            if not shares.any():
                return np.full(count, MISSING)
            return random.choice(len(shares), count, p=shares / shares.sum()) + UNSEEN

        by_column = np.split(np.exp(self.table[:, label]) * self.seen, self.one_hot.starts[1:])
        return np.array([codes(shares) for shares in by_column]) + self.one_hot.offsets


@dataclass(frozen=True)
class LevelFeature(GenerativeFeature[ReaderType, Ints, Counts]):
    """Its encoded data is (columns, rows) indices of indicators."""

    missing_is_level: bool

    @property
    @abstractmethod
    def one_hot(self) -> OneHot: ...

    @abstractmethod
    def level_names(self) -> Sequence[Sequence[str]]:
        """For each column, by code."""

    def bounds(self, column: int, code: int) -> tuple[float, float] | None:
        """Of a level that is a range of numbers."""
        return None

    def handles_missing(self, usage: Usage) -> bool:
        return True

    def summarise(self, encoded: Ints, grouping: Grouping) -> Counts:
        return Counts.of(self.one_hot.matrix(encoded), grouping)

    def estimate(self, alpha: float) -> CategoricalDistribution:
        """p(level | class) = (count + alpha) / (the column's total + alpha · its levels seen in training)."""
        counts, totals, levels, seen = self._counted()
        log_shares = log_or_minus_infinity(smoothed_share(counts, totals, alpha, levels))
        return CategoricalDistribution(np.where(seen[:, None], log_shares, 0), seen, self.one_hot)

    def block(self) -> LevelBlock:
        return LevelBlock(self.one_hot, self._seen(), self.statistics.totals() == 0)

    def leave_one_out(self, alpha: float, encoded: Ints, labels: Ints, weights: Floats) -> Floats:
        """As `estimate`, with the row's weight taken from the count and the total of its own class."""
        counts, totals, levels, _ = self._counted()
        classes, overall = counts.shape[1], counts.sum(axis=1)
        scores = np.empty((classes, len(labels)))
        for tile in tiles(len(labels), len(encoded) * classes):
            indices, weight = encoded[:, tile], weights[tile]
            own = (labels[tile, None] == np.arange(classes)) * weight[:, None]
            count, total = subtract_counts(counts[indices], own), subtract_counts(totals[indices], own)
            log_shares = log_or_minus_infinity(smoothed_share(count, total, alpha, levels[indices]))
            # A level that only this row has is unseen without it.
            still_seen = subtract_counts(overall[indices], weight) > 0
            scores[:, tile] = sum_in_order(np.where(still_seen[:, :, None], log_shares, 0)).T
        return scores

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        indices = np.flatnonzero(self.block().used(drop_first=drop_first))
        names, levels = self.names, self.level_names()
        pairs = zip(self.one_hot.columns[indices].tolist(), self.one_hot.codes[indices].tolist(), strict=True)
        return indices, [
            Term(names[column], levels[column][code], bounds=self.bounds(column, code))
            if code >= 0
            else Term.for_missing(names[column])
            for column, code in pairs
        ]

    def term_sources(self, indices: Ints) -> list[Source]:
        return [Source(self.reader.columns[column].name) for column in self.one_hot.columns[indices]]

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        table = cast(LevelEffect, self.effect).table
        levels: dict[str, dict[str | None, int]] = {name: {} for name in self.names}
        for index, term in zip(*self.terms(), strict=True):
            if term.missing:
                for label, share in enumerate(np.exp(table[index]).tolist()):
                    yield term.feature or "", label, {"missing": share}
            else:
                levels[term.feature or ""][term.level] = int(index)
        for name, own in levels.items():
            spellings = list(own)
            for label, shares in enumerate(np.exp(table[list(own.values())].T)):
                shown = (
                    largest(shares, MOST_LEVELS_SHOWN) if len(own) > MOST_LEVELS_SHOWN else range(len(own))
                )
                yield name, label, {"levels": {spellings[at]: float(shares[at]) for at in shown}}

    def _by_column(self) -> Iterator[tuple[str, Floats, Floats]]:
        """Each column's name, and its indicators' scores and rows: for a gap, and then for each level."""
        table, rows = cast(LevelEffect, self.effect).table, self.statistics.totals()
        for name, start, count in zip(
            self.names, self.one_hot.offsets[:, 0], self.one_hot.level_counts, strict=True
        ):
            own = slice(start + MISSING, start + count)
            yield name, table[own], rows[own]

    def varies(self, usage: Usage) -> bool:
        return bool((np.bincount(self.one_hot.columns[self._seen()]) > 1).any())

    def save(self) -> Arrays:
        return self.statistics.arrays("levels")

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, statistics=Counts.read(read, "levels", groups, self.one_hot.width))

    def _seen(self) -> Bools:
        occurred: Bools = self.statistics.totals() > 0
        return occurred & (self.one_hot.codes >= (MISSING if self.missing_is_level else 0))

    def _counted(self) -> tuple[Floats, Floats, Floats, Bools]:
        """For each indicator: its counts by class, its column's totals and levels, and if it was seen."""
        seen = self._seen()
        counts = self.statistics.dense() * seen[:, None]
        levels = self.one_hot.column_sums(seen.astype(np.float64))
        return counts, self.one_hot.column_sums(counts), levels[:, None], seen
