"""Text as the presence or absence of every known word: the Bernoulli model of a document."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, cast

import numpy as np
from scipy import sparse

from oddsmith.classifier.features.words import WordFeature
from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity, smoothed_share
from oddsmith.engine.data import Bag
from oddsmith.engine.effects import Coefficients, WordEffect


@dataclass(frozen=True)
class PresenceDistribution(WordEffect):
    """The table has what each word adds to `empty`, the score of a text with no words.

    Without smoothing, a word in every text of a class is `required` of it: its absence has
    probability 0, which a sum of finite scores cannot say.
    """

    empty: Floats
    required: Bools
    probabilities: Floats
    known: Bools

    @cached_property
    def _any_required(self) -> bool:
        return bool(self.required.any())

    def score(self, data: Bag) -> Floats:
        scores = super().score(data) + self.empty[:, None]
        if self._any_required:
            scores[(data.counts @ self.required < self.required.sum(axis=0)).T] = -np.inf
        return np.where(np.isnan(data.lengths), 0, scores)

    def score_by_column(self, data: Bag) -> Floats:
        return self.score(data)[None]

    def coefficients(self) -> Coefficients:
        offset = np.where(self.required.any(axis=0), -np.inf, self.empty)
        return Coefficients(np.where(self.required, np.inf, self.table), offset)

    def sample(self, label: int, count: int, random: np.random.Generator) -> Bag:
        probabilities = self.probabilities[:, label]
        texts = [np.flatnonzero(random.random(len(probabilities)) < probabilities) for _ in range(count)]
        bounds = np.cumsum([0, *map(len, texts)])
        counts = sparse.csr_array(
            (np.ones(bounds[-1]), np.concatenate(texts), bounds), (count, len(probabilities))
        )
        return Bag(counts, np.diff(bounds).astype(np.float64))


@dataclass(frozen=True)
class Presence(WordFeature):
    kind: ClassVar[str] = "presence"

    def estimate(self, alpha: float) -> PresenceDistribution:
        """p = p(word is present | class) = (rows with it + alpha) / (rows + 2 alpha).

        A text scores Σ log(1 - p) over all words, plus log p - log(1 - p) for each word that it has
        (McCallum and Nigam, 1998).
        """
        known, rows = self.known(), self.statistics.lengths.count[0]
        shares = smoothed_share(self.statistics.words.dense(), rows, alpha, 2)
        probabilities = np.minimum(shares, 1) * known[:, None]
        required = probabilities == 1
        log_absent = np.log1p(-np.where(required, 0, probabilities))
        table = np.where(known[:, None], log_or_minus_infinity(probabilities) - log_absent, 0)
        return PresenceDistribution(table, log_absent.sum(axis=0), required, probabilities, known)

    def probabilities(self) -> Floats:
        return cast(PresenceDistribution, self.effect).probabilities

    def leave_one_out(self, alpha: float, encoded: Bag, labels: Ints, weights: Floats) -> Floats:
        # Taking a row out changes the term of every word that it lacks, which is as much work as a refit.
        return np.full((self.statistics.lengths.count.shape[1], len(labels)), np.nan)
