"""Standard errors and p-values of an unpenalised fit, from the inverse of its Hessian."""

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats, divide_or_zero
from oddsmith.engine.examples import Summary
from oddsmith.engine.logistic.design import term_order
from oddsmith.engine.logistic.fitting import Fit, terms_of
from oddsmith.engine.terms import NumberTerms


def wald_errors(fit: Fit) -> Floats | None:
    """Laid out as the fit's weights, but the intercept's is that of the intercept in the data's own units."""
    if fit.diagnosis.covariance is None:
        return None
    width = len(fit.weights)
    outputs = len(fit.diagnosis.covariance) // width
    by_output = np.einsum("toso->ots", fit.diagnosis.covariance.reshape(width, outputs, width, outputs))

    # The intercept in the data's own units is the score of a row of zeros.
    zeros, start = np.zeros(width), 1
    zeros[0] = 1
    terms = terms_of(Summary(fit.model.families, fit.model.statistics))
    for own in (terms[family] for family in term_order(terms)):
        if isinstance(own, NumberTerms):
            zeros[start : start + len(own.centre)] = -(own.centre / own.scale).ravel()
        start += own.width

    variances = np.einsum("ott->to", by_output).copy()
    variances[0] = by_output @ zeros @ zeros
    errors = np.zeros_like(fit.weights)
    errors[:, np.flatnonzero(fit.model.class_weights)[-outputs:]] = np.sqrt(np.maximum(variances, 0))
    return errors


def wald_p_values(weights: Floats, errors: Floats) -> Floats:
    """Two-sided."""
    p_values: Floats = 2 * special.ndtr(-np.abs(divide_or_zero(weights, errors)))
    return p_values
