"""What the distributions of number columns share."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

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

    @np.errstate(all="ignore")
    def by_column(self, data: Floats) -> Floats:
        terms = self.log_densities(data[:, None]) - self.log_densities(self.centre)
        return np.where(np.isnan(data[:, None]), 0, terms)

    def score_by_column(self, data: Floats) -> Floats:
        return np.where(np.isnan(data[:, None]), self.if_missing[:, :, None], self.by_column(data))

    @cached_property
    def if_missing(self) -> Floats:
        """(columns, classes): what a missing cell scores beyond the centre."""
        with np.errstate(all="ignore"):
            return -self.log_densities(self.centre)[:, :, 0]

    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        present = np.flatnonzero(~np.isnan(row))
        return present, self.by_column(row)[present, :, 0]
