"""What a trained model says of its own training."""

from dataclasses import dataclass

from oddsmith.classifier.recipe.recipe import Algorithm, CalibrationName


@dataclass(frozen=True)
class FitReport:
    """Sums over the training rows, of log p(class | row) and of log p(row, class)."""

    conditional_log_likelihood: float | None
    log_likelihood: float | None


@dataclass(frozen=True)
class Candidate:
    """One recipe that tuning tried, with its cross-validated log loss.

    `standard_error` bounds that of its difference from the one to beat: the regression with curves and pairs
    on a table, and else the plainest. The least sum of the two wins.
    """

    algorithm: Algorithm
    features: str
    alpha: float | None
    l2: float | None
    calibration: CalibrationName
    log_loss: float | None
    standard_error: float
    chosen: bool = False
    l1: float | None = None


@dataclass(frozen=True)
class Skipped:
    """Something that tuning would have tried, had the data been smaller."""

    algorithm: Algorithm
    features: str
    reason: str
