"""This module lists a linear classifier's coefficients, in the data's own units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.terms.base import CoefficientName
from oddsmith.engine.arrays import Floats, finite_or_none
from oddsmith.engine.logistic.diagnosis import wald_p_values
from oddsmith.errors import InvalidInputError, quoted

_INTERCEPT = CoefficientName(None, None)


@dataclass(frozen=True)
class CoefficientTable:
    """A coefficient table has named `weights` and their standard `errors`, both (names, classes shown)."""

    classes: list[str]
    names: list[CoefficientName]
    weights: Floats
    errors: Floats | None

    def __len__(self) -> int:
        return int(self.weights.size)

    def items(self, positions: range) -> Iterator[dict[str, Any]]:
        """Yield the coefficients at these positions as JSON. All of one class come before the next class."""
        for position in positions:
            label, at = divmod(position, len(self.names))
            named, weight = self.names[at], float(self.weights[at, label])
            item = {"class": self.classes[label], **_fields(named), "weight": finite_or_none(weight)}
            if self.errors is not None and (error := self.errors[at, label]) > 0:
                p_value = float(wald_p_values(np.array(weight), error))
                item |= {"standard_error": float(error), "p_value": p_value}
            yield item


def _fields(named: CoefficientName) -> dict[str, Any]:
    lower, upper = named.bounds or (None, None)
    extras = {"lower": lower, "upper": upper, "with": named.partner, "at": named.at and list(named.at)}
    extras |= {"dimension": named.dimension, "characters": named.characters or None}
    always = {"feature": named.feature, "level": named.level, "missing": named.missing}
    return always | {name: value for name, value in extras.items() if value is not None}


def coefficients(classifier: Classifier) -> CoefficientTable:
    """Return the coefficients before calibration.

    With two classes they are the positive class's log-odds. With more, they sum to 0 over the classes.
    """
    names, weights = _in_own_units(classifier)
    weights[0] += classifier.posterior.prior_shift[:, 0]
    errors, positive = _standard_errors(classifier), classifier.positive
    with np.errstate(invalid="ignore"):
        if positive is None:
            present = np.isfinite(classifier.posterior.log_priors[:, 0])
            # A lasso's zeros would be lost by centring.
            means = 0 if classifier.learner.is_lasso else weights[:, present].mean(axis=1, keepdims=True)
            return CoefficientTable(list(classifier.classes), names, weights - means, errors)
        log_odds = weights[:, [positive]] - weights[:, [1 - positive]]
    of_second_class = None if errors is None else errors[:, 1:]
    return CoefficientTable([classifier.classes[positive]], names, log_odds, of_second_class)


def _standard_errors(classifier: Classifier) -> Floats | None:
    """Return the standard errors in the data's units. The intercept's needs no conversion."""
    if classifier.standard_errors is None:
        return None
    _, errors = _in_own_units(classifier.learner.assemble(classifier, classifier.standard_errors))
    errors[0] = classifier.standard_errors[0]
    return errors


def _in_own_units(classifier: Classifier) -> tuple[list[CoefficientName], Floats]:
    """Return the names and weights of the intercept, and then of each column in the recipe's order."""
    drop_first = classifier.learner.drops_first_level
    intercept = classifier.intercept
    names, weights = list[CoefficientName](), [np.empty((0, len(intercept)))]
    for feature in classifier.features:
        if (found := feature.coefficients(drop_first=drop_first)) is None:
            _require_unused(classifier, feature.term.columns)
            continue
        own_names, own = found
        names += own_names
        weights.append(own.weights)
        intercept = intercept + own.offset
    rank: dict[str | None, int] = {name: place for place, name in enumerate(classifier.used_columns)}
    shown = [at for at, named in enumerate(names) if named.feature in rank]
    shown.sort(key=lambda at: rank[names[at].feature])
    return [_INTERCEPT, *(names[at] for at in shown)], np.vstack([intercept, np.concatenate(weights)[shown]])


def _require_unused(classifier: Classifier, nonlinear: Sequence[str]) -> None:
    """Raise "not_linear" if the model uses any of the `nonlinear` columns."""
    for name in nonlinear:
        if family := classifier.used_columns.get(name):
            raise InvalidInputError(
                "not_linear",
                f"Naive Bayes is not linear in the {quoted(family)} feature {quoted(name)}, so it has no "
                'coefficients. See its distributions, or train with "number_family": "binned".',
            )
