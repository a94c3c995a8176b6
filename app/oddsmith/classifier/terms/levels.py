"""Categories and bins share these base classes, which count the indicators of a one-hot encoding."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from oddsmith.classifier.terms.base import CoefficientName, ReaderType, Term
from oddsmith.classifier.terms.generative import GenerativeFeature, ParameterSet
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


class LevelTerm(Term):
    """A level term reads each of its columns as one of a set of levels."""

    missing_is_level: bool
    """If `missing_is_level` is set, a missing value is one more level. Otherwise it gives no evidence."""


@dataclass(frozen=True)
class CategoricalDistribution(LevelEffect):
    """This distribution's table has the log-probability of each `seen` level, and 0 for the others."""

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
    """A level feature encodes each cell as the index of its indicator, in a (columns, rows) array."""

    term: LevelTerm

    @property
    @abstractmethod
    def one_hot(self) -> OneHot: ...

    @abstractmethod
    def level_names(self) -> Sequence[Sequence[str]]:
        """List the names of each column's levels, in the order of their codes."""

    def bounds(self, column: int, code: int) -> tuple[float, float] | None:
        """Return the range of numbers that a level covers, if the level is a bin."""
        return None

    def summarise(self, encoded: Ints, grouping: Grouping) -> Counts:
        return Counts.of(self.one_hot.matrix(encoded), grouping)

    def estimate(self, alpha: float) -> CategoricalDistribution:
        """Estimate p(level | class) = (count + alpha) / (the column's total + alpha · its levels seen)."""
        counts, totals, levels, seen = self._counted()
        log_shares = log_or_minus_infinity(smoothed_share(counts, totals, alpha, levels))
        return CategoricalDistribution(np.where(seen[:, None], log_shares, 0), seen, self.one_hot)

    def block(self) -> LevelBlock:
        return LevelBlock(self.one_hot, self._seen(), self.statistics.totals() == 0)

    def leave_one_out(self, alpha: float, encoded: Ints, labels: Ints, weights: Floats) -> Floats:
        """Apply the formula of `estimate`, with each row's weight taken from its class's count and total."""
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

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        indices = np.flatnonzero(self.block().used(drop_first=drop_first))
        names, levels = self.term.columns, self.level_names()
        pairs = zip(self.one_hot.columns[indices].tolist(), self.one_hot.codes[indices].tolist(), strict=True)
        return indices, [
            CoefficientName(names[column], levels[column][code], bounds=self.bounds(column, code))
            if code >= 0
            else CoefficientName.for_missing(names[column])
            for column, code in pairs
        ]

    def column_of(self, index: int) -> str:
        return self.term.columns[int(self.one_hot.columns[index])]

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        table = cast(LevelEffect, self.effect).table
        levels: dict[str, dict[str | None, int]] = {name: {} for name in self.term.columns}
        for index, named in zip(*self.coefficient_names(), strict=True):
            if named.missing:
                for label, share in enumerate(np.exp(table[index]).tolist()):
                    yield named.feature or "", label, {"missing": share}
            else:
                levels[named.feature or ""][named.level] = int(index)
        for name, own in levels.items():
            spellings = list(own)
            for label, shares in enumerate(np.exp(table[list(own.values())].T)):
                shown = (
                    largest(shares, MOST_LEVELS_SHOWN) if len(own) > MOST_LEVELS_SHOWN else range(len(own))
                )
                yield name, label, {"levels": {spellings[at]: float(shares[at]) for at in shown}}

    def _by_column(self) -> Iterator[tuple[str, Floats, Floats]]:
        """Yield each column's name, and its levels' scores and training weights, with missing first."""
        table, rows = cast(LevelEffect, self.effect).table, self.statistics.totals()
        for name, start, count in zip(
            self.term.columns, self.one_hot.offsets[:, 0], self.one_hot.level_counts, strict=True
        ):
            own = slice(start + MISSING, start + count)
            yield name, table[own], rows[own]

    def varies(self, *, missing_is_evidence: bool) -> bool:
        return bool((np.bincount(self.one_hot.columns[self._seen()]) > 1).any())

    def save(self) -> Arrays:
        return self.statistics.arrays("levels")

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, statistics=Counts.read(read, "levels", groups, self.one_hot.width))

    def _seen(self) -> Bools:
        occurred: Bools = self.statistics.totals() > 0
        return occurred & (self.one_hot.codes >= (MISSING if self.term.missing_is_level else 0))

    def _counted(self) -> tuple[Floats, Floats, Floats, Bools]:
        """Return four arrays with a row for each indicator.

        They are its counts by class, its column's totals by class, its column's number of levels, and whether
        training saw it.
        """
        seen = self._seen()
        counts = self.statistics.dense() * seen[:, None]
        levels = self.one_hot.column_sums(seen.astype(np.float64))
        return counts, self.one_hot.column_sums(counts), levels[:, None], seen
