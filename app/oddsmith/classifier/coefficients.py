"""A linear classifier's weights, in the data's own units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.classifier.terms import Term, term_names
from oddsmith.classifier.trained import Classifier
from oddsmith.engine.arrays import Floats
from oddsmith.engine.logistic.fitting import assemble, terms_of
from oddsmith.engine.logistic.wald import wald_p_values
from oddsmith.engine.model import Model
from oddsmith.errors import InvalidInputError, quoted

_INTERCEPT = Term(None, None)


@dataclass(frozen=True)
class CoefficientTable:
    """`weights` and `errors` are (terms, classes shown)."""

    classes: list[str]
    terms: list[Term]
    weights: Floats
    errors: Floats | None

    def __len__(self) -> int:
        return int(self.weights.size)

    def items(self, positions: range) -> Iterator[dict[str, Any]]:
        """Class by class, and within each, term by term."""
        for position in positions:
            label, at = divmod(position, len(self.terms))
            term, weight = self.terms[at], float(self.weights[at, label])
            item = {
                "class": self.classes[label],
                **vars(term),
                "weight": weight if math.isfinite(weight) else None,
            }
            if self.errors is not None and self.errors[at, label] > 0:
                error = self.errors[at, label]
                item |= {
                    "standard_error": float(error),
                    "p_value": float(wald_p_values(np.array(weight), error)),
                }
            yield item


def coefficients(classifier: Classifier) -> CoefficientTable:
    """Before calibration: the log-odds of the positive class, or weights that sum to 0 over the classes."""
    learned, estimator = classifier.learned, classifier.estimator
    terms, weights = _in_own_units(classifier, estimator.model)
    weights[0] += estimator.posterior.prior_shift[:, 0]
    errors = None
    if learned.standard_errors is not None:
        # Errors change units as their weights do, except the intercept's, which is stored converted.
        as_weights = assemble(
            learned.summary, terms_of(learned.summary), learned.standard_errors, learned.class_weights
        )
        errors = _in_own_units(classifier, as_weights)[1]
        errors[0] = learned.standard_errors[0]
    positive = classifier.positive
    with np.errstate(invalid="ignore"):
        if positive is None:
            present = np.isfinite(estimator.posterior.log_priors[:, 0])
            centred = weights - weights[:, present].mean(axis=1, keepdims=True)
            return CoefficientTable(list(classifier.classes), terms, centred, errors)
        log_odds = weights[:, [positive]] - weights[:, [1 - positive]]
    return CoefficientTable(
        [classifier.classes[positive]], terms, log_odds, None if errors is None else errors[:, 1:]
    )


def _in_own_units(classifier: Classifier, model: Model) -> tuple[list[Term], Floats]:
    """The intercept, and then the terms in the order of the recipe's features."""
    layout, counted = classifier.learned.layout, {feature.name for feature in classifier.features}
    terms, weights, intercept = list[Term](), [np.empty((0, len(model.intercept)))], model.intercept
    for block, family, statistics, scorer in zip(
        layout.feeds, model.families, model.statistics, model.scorers, strict=True
    ):
        reader, found = layout.readers[block], scorer.coefficients()
        if found is None:
            if curved := [column.name for column in reader.columns if column.name in counted]:
                raise InvalidInputError(
                    "not_linear",
                    f'Naive Bayes is not linear in the "gaussian" feature {quoted(curved[0])}, so it has no '
                    'coefficients. See its distributions, or train with "number_family": "binned".',
                )
            continue
        intercept = intercept + found.offset
        has_reference = not classifier.is_naive_bayes and classifier.recipe.strength == 0
        places, names = term_names(reader, family, statistics, without_reference=has_reference)
        terms += names
        weights.append(found.weights[places])
        if found.if_missing is not None:
            gappy = np.flatnonzero(statistics.missing * statistics.count)
            terms += [Term.absence(reader.columns[column].name) for column in gappy]
            weights.append(found.if_missing[gappy])
    order = {name: place for place, name in enumerate(classifier.columns) if name in counted}
    shown = sorted(
        (at for at, term in enumerate(terms) if term.feature in order),
        key=lambda at: order[terms[at].feature or ""],
    )
    return [_INTERCEPT, *(terms[at] for at in shown)], np.concatenate(
        [intercept[None], np.concatenate(weights)[shown]]
    )
