"""What the distributions of number columns share."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from oddsmith.classifier.features.generative import Distribution
from oddsmith.engine.arrays import Floats, Ints, by_tiles, sum_in_order
from oddsmith.engine.effects import Coefficients


@dataclass(frozen=True)
class NumberDistribution(Distribution[Floats]):
    """Parameters are (columns, classes, 1). Leave-one-out makes the last axis one for each row.

    `centre` is each column's mean over all the classes.
    """

    centre: Floats

    @abstractmethod
    def log_densities(self, numbers: Floats) -> Floats:
        """A new (columns, classes, rows) array, from (columns, 1, rows) numbers. NaN may give anything."""

    @abstractmethod
    def parameters(self) -> dict[str, Floats]:
        """Each parameter by its name, (columns, classes, 1)."""

    @abstractmethod
    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        """(columns, count)"""

    def coefficients(self) -> Coefficients | None:
        """Only a distribution whose log-densities differ between classes by a line in x has any."""
        return None

    def score(self, data: Floats) -> Floats:
        return by_tiles(self.score_at_once, data, next(iter(self.parameters().values())).shape[1])

    @np.errstate(all="ignore")
    def score_at_once(self, data: Floats) -> Floats:
        numbers = data[:, None]
        terms = self.log_densities(numbers)
        is_missing = np.isnan(numbers)
        if np.count_nonzero(is_missing):
            np.copyto(terms, 0, where=is_missing)
        return sum_in_order(terms)

    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        present = np.flatnonzero(~np.isnan(row))
        with np.errstate(all="ignore"):
            terms = self.log_densities(row[:, None]) - self.log_densities(self.centre)
        return present, terms[present, :, 0]
