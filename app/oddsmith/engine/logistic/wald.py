"""Standard errors and p-values of an unpenalised fit, from the inverse of its Hessian (Wald, 1943)."""

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats, divide_or_zero


def wald_errors(covariance: Floats, origin: Floats) -> Floats:
    """(terms, outputs): the roots of the diagonal of the covariance V of the flattened weights.

    The intercept's is √(xᵀVx), that of the score of the (terms,) row x = `origin`, which is the intercept
    in the data's own units.
    """
    terms = len(origin)
    outputs = len(covariance) // terms
    by_output = np.einsum("toso->ots", covariance.reshape(terms, outputs, terms, outputs))
    variances = np.einsum("ott->to", by_output).copy()
    variances[0] = by_output @ origin @ origin
    errors: Floats = np.sqrt(np.maximum(variances, 0))
    return errors


def wald_p_values(weights: Floats, errors: Floats) -> Floats:
    """Two-sided: 2 Φ(-|weight / error|)."""
    p_values: Floats = 2 * special.ndtr(-np.abs(divide_or_zero(weights, errors)))
    return p_values
