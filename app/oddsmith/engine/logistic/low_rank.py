"""This module finds the Hessian's largest rank-one parts, and builds a preconditioner that is exact in them.

With a weight c and posteriors p, a row x adds uuᵀ for each two classes j and k, where u = x ⊗ v and
v = √(c·pⱼ·pₖ) (eⱼ - eₖ). In raw counts a long text's parts can be a million times a short one's, which no
diagonal makes up for. With the largest as the rows of U, and S⁻¹ as the diagonal of the rest, Woodbury gives

    (S⁻¹ + UᵀU)⁻¹ = S - S·Uᵀ·(I + U·S·Uᵀ)⁻¹·U·S.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import linalg, sparse

from oddsmith.engine.arrays import Floats, Ints, largest
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.logistic.loss import Curvature

_MOST_PARTS = 1000
# A part whose uᵀSu is below this adds less than the diagonal has already.
_SMALLEST = 1
# With √(n / this) parts, the preconditioner takes as long to make as a few products of n multiplications.
_WORK_A_CELL = 25
# Regressors that more than this share of the rows have are multiplied densely.
_COMMON = 0.03
# Copies of a row stay apart in I + U·S·Uᵀ, however long it is, with this share added to its diagonal.
_JITTER = 1e-10


@dataclass(frozen=True)
class LargestParts:
    """LargestParts holds the Hessian's largest rank-one parts, the largest first.

    `matrix` has their rows x, as (rows, regressors). Each part has its `row` in that, its (outputs,) v in
    `contrasts`, and its uᵀSu in `sizes`. `work` counts the multiplications of one product with the design.
    """

    matrix: sparse.csr_array
    row: Ints
    contrasts: Floats
    sizes: Floats
    work: int

    @classmethod
    def of(cls, scale: Floats, design: Design, curvature: Curvature) -> Self:
        """Find the largest parts of one partition's Hessian, for one fit.

        `scale` is S as (1, regressors, 1), the same for every output.
        """
        (posteriors,), (variances,) = curvature.posteriors, curvature.variances()
        outputs, likeliest = len(posteriors), posteriors.argmax(axis=0)
        if outputs > 1:  # the parts without a row's likeliest class are its smaller ones
            variances = posteriors * posteriors.max(axis=0) * curvature.row_weights
            variances[likeliest, np.arange(len(likeliest))] = 0
        sizes = (variances * design.squared().times(scale)[0]).ravel()
        chosen = largest(sizes, _MOST_PARTS)
        chosen = chosen[sizes[chosen] > _SMALLEST]
        rivals, rows = np.divmod(chosen, len(likeliest))
        contrasts = np.zeros((len(chosen), outputs))
        contrasts[range(len(chosen)), likeliest[rows]] = -1
        contrasts[range(len(chosen)), rivals] = 1
        contrasts *= np.sqrt(variances[rivals, rows])[:, None]
        distinct, row = np.unique(rows, return_inverse=True)
        return cls(design.rows(distinct), row, contrasts, sizes[chosen], design.sparse.nnz * outputs)

    def merged(self, other: Self) -> Self:
        work, sizes = self.work + other.work, np.concatenate([self.sizes, other.sizes])
        both = type(self)(
            sparse.vstack([self.matrix, other.matrix], format="csr"),
            np.concatenate([self.row, other.row + self.matrix.shape[0]]),
            np.concatenate([self.contrasts, other.contrasts]),
            sizes,
            work,
        )
        return both._largest(_MOST_PARTS)

    def affordable(self) -> Self:
        return self._largest(math.isqrt(self.work // _WORK_A_CELL))

    def diagonal(self) -> Floats:
        """Return the diagonal of UᵀU, averaged over the outputs, as (1, regressors, 1)."""
        by_row = np.bincount(self.row, np.square(self.contrasts).mean(axis=1), self.matrix.shape[0])
        by_regressor: Floats = by_row @ self.matrix.power(2)
        return by_regressor[None, :, None]

    def preconditioner(self, scale: Floats) -> Callable[[Floats], Floats]:
        """Return r ↦ (S⁻¹ + UᵀU)⁻¹r for (1, regressors, outputs) residuals, in the precision of `scale`."""
        if not len(self.row):
            return partial(np.multiply, scale)
        uses = np.bincount(self.matrix.indices)
        regressors = np.flatnonzero(uses)
        roots = np.sqrt(scale[0, regressors], dtype=np.float64)
        scaled = sparse.csr_array(self.matrix[:, regressors] * roots.T)
        inner = _gram(scaled, uses[regressors])[np.ix_(self.row, self.row)] * (
            self.contrasts @ self.contrasts.T
        )
        diagonal = np.einsum("ii->i", inner)
        diagonal += 1 + _JITTER * diagonal
        factor = linalg.cho_factor(inner, overwrite_a=True, check_finite=False)
        into_rows = sparse.csr_array((np.ones(len(self.row)), (self.row, np.arange(len(self.row)))))

        def precondition(residual: Floats) -> Floats:
            result, own = scale * residual, roots * residual[0].take(regressors, axis=0)
            along = np.vecdot((scaled @ own)[self.row], self.contrasts)
            shares = linalg.cho_solve(factor, along, check_finite=False)
            own -= scaled.T @ (into_rows @ (shares[:, None] * self.contrasts))
            own *= roots
            result[0, regressors] = own
            return result

        return precondition

    def _largest(self, count: int) -> Self:
        kept = largest(self.sizes, count)
        distinct, row = np.unique(self.row[kept], return_inverse=True)
        return type(self)(self.matrix[distinct], row, self.contrasts[kept], self.sizes[kept], self.work)


def _gram(matrix: sparse.csr_array, uses: Ints) -> Floats:
    """Return X·Xᵀ. `uses` counts the rows that have an entry in each column."""
    is_common = uses > _COMMON * matrix.shape[0] + 1
    common, rare = matrix[:, np.flatnonzero(is_common)].toarray(), matrix[:, np.flatnonzero(~is_common)]
    gram: Floats = common @ common.T + (rare @ rare.T).toarray()
    return gram
