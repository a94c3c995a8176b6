"""This module says how large a change must be to raise an alarm, and how unlikely by chance."""

import math
from dataclasses import dataclass

PSI_WORTH_ACTING_ON = 0.1
# A column matters if its part in the log-odds varies or shifts by this much.
LOG_ODDS_THAT_MATTER = 0.2
# A class's odds must change by a factor of 1.5.
LEAST_CLASS_SHIFT = math.log(1.5)
# Accuracy or AUC must fall by this much.
LEAST_METRIC_DROP = 0.05


@dataclass(frozen=True)
class SignificanceLevels:
    """SignificanceLevels gives each test its level, shared among the check's periods (Bonferroni).

    Histograms get 1%. Six other tests get 0.5% each: shifts in log-odds, mean posteriors, class counts, those
    two combined, accuracy and AUC. So a whole check has a false alarm rate of at most 4%.
    """

    periods: int
    classes: int

    def of_a_histogram(self, histograms: int) -> float:
        return 0.01 / (self.periods * histograms)

    def of_a_shift(self, columns: int) -> float:
        return 0.005 / (self.periods * max(columns, 1))

    @property
    def of_a_class(self) -> float:
        return 0.005 / (self.periods * self.class_tests)

    @property
    def of_a_metric(self) -> float:
        return 0.005 / self.periods

    @property
    def class_tests(self) -> int:
        """Return how many tests the classes need. With two, a test of one is a test of the other."""
        return self.classes if self.classes > 2 else 1
