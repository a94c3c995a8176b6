"""This module holds the design matrix X, one partition of the rows at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, hstack

from oddsmith.engine.arrays import Floats, Ints

_MANY_OUTPUTS = 16


@dataclass(frozen=True)
class Design:
    """A Design is one partition's design matrix: the intercept, then dense columns, then sparse ones.

    `dense` is (regressors, rows), without the intercept. `sparse` is (rows, regressors), with empty columns
    in the others' places, so that its products need no copying into place. `labels` count only the classes
    being fitted. Where the fits do not share every column, fit f's matrix is this one plus `unshared[f]`.
    Rows with soft labels q have `softening`, the (outputs, rows) differences y - q from their one-hot labels.
    """

    dense: Floats
    sparse: csr_array
    labels: Ints
    fold_ids: Ints
    weights: Floats | None
    unshared: tuple[csr_array, ...] = ()
    softening: Floats | None = None

    def only(self, fits: Iterable[int]) -> Self:
        return replace(self, unshared=tuple(self.unshared[fit] for fit in fits)) if self.unshared else self

    def times(self, weights: Floats) -> Floats:
        """Return X·W, the (fits, outputs, rows) scores of (fits, regressors, outputs) weights."""
        fits, regressors, outputs = weights.shape
        side_by_side = weights.transpose(1, 0, 2).reshape(regressors, -1)
        of_dense = side_by_side[1 : 1 + len(self.dense)].astype(self.dense.dtype, copy=False)
        scores = (of_dense.T @ self.dense).astype(np.float64, copy=False)
        scores += side_by_side[0, :, None]
        if self.sparse.nnz:
            scores += (self.sparse @ side_by_side).T
        by_fit = scores.reshape(fits, outputs, -1)
        for fit, unshared in enumerate(self.unshared):
            by_fit[fit] += (unshared @ weights[fit]).T
        return by_fit

    def transposed_times(self, residuals: Floats) -> Floats:
        """Return Xᵀ·R as (fits, regressors, outputs), in the sparse part's precision.

        The residuals R are (fits, outputs, rows).
        """
        fits, outputs, rows = residuals.shape
        stacked = residuals.reshape(fits * outputs, rows)
        if self.sparse.nnz:
            sums: Floats = self.sparse.T @ np.ascontiguousarray(stacked.T, self.sparse.dtype)
        else:
            sums = np.zeros((self.sparse.shape[1], len(stacked)), self.sparse.dtype)
        sums[0] = stacked.sum(axis=1)
        sums[1 : 1 + len(self.dense)] = self.dense @ stacked.T.astype(self.dense.dtype, copy=False)
        by_fit = sums.reshape(-1, fits, outputs).transpose(1, 0, 2)
        for fit, unshared in enumerate(self.unshared):
            by_fit[fit] += unshared.T @ residuals[fit].T
        return by_fit

    def of_fit(self, fit: int) -> Self:
        """Return one fit's whole matrix, with its unshared columns added in."""
        return replace(self, sparse=self.sparse + self.unshared[fit], unshared=()) if self.unshared else self

    def rows(self, positions: Ints) -> csr_array:
        """Return these rows of the first fit's matrix, as (positions, regressors)."""
        dense = csr_array(np.vstack([np.ones(len(positions)), self.dense[:, positions]]).T)
        dense.resize(len(positions), self.sparse.shape[1])
        return dense + self.of_fit(0).sparse[positions]

    def gram(self, weights: Floats) -> Floats:
        """Return Xᵀ·diag(weights)·X for one fit's matrix X. No weight may be negative."""
        roots, edge = np.sqrt(weights), 1 + len(self.dense)
        dense = np.empty((edge, len(roots)), self.dense.dtype)
        dense[0] = roots
        np.multiply(self.dense, dense[0], out=dense[1:])
        total = np.zeros((self.sparse.shape[1],) * 2)
        if self.sparse.nnz:
            total += _sparse_gram(self.sparse, weights)
            total[:, :edge] = self.sparse.T @ (dense * roots).T
            total[:edge] = total[:, :edge].T
        # A matrix times its own transpose takes BLAS half the work of any other product.
        total[:edge, :edge] = dense @ dense.T
        return total

    def astype(self, precision: np.dtype[Any], outputs: int) -> Self:
        """Convert the shared columns to this precision. The dense ones are copied only for many outputs."""
        is_repaid = outputs >= _MANY_OUTPUTS and precision.itemsize < self.dense.itemsize
        return replace(
            self,
            dense=self.dense.astype(precision) if is_repaid else self.dense,
            sparse=_with_values(self.sparse, self.sparse.data.astype(precision, copy=False)),
        )

    def squared(self) -> Self:
        shared, *unshared = (_with_values(each, each.data**2) for each in (self.sparse, *self.unshared))
        return replace(self, dense=self.dense**2, sparse=shared, unshared=tuple(unshared))


@dataclass(frozen=True)
class BlockSlices:
    """BlockSlices says which columns of a design belong to each block.

    Column 0 is the intercept, and dense blocks come next.
    """

    widths: tuple[int, ...]
    order: tuple[int, ...]

    @classmethod
    def of(cls, widths: Sequence[int], is_dense: Sequence[bool]) -> Self:
        return cls(tuple(widths), tuple(sorted(range(len(widths)), key=lambda place: not is_dense[place])))

    @property
    def width(self) -> int:
        return 1 + sum(self.widths)

    @cached_property
    def slices(self) -> list[slice]:
        bounds = accumulate((self.widths[place] for place in self.order), initial=1)
        by_place = {place: slice(*ends) for place, ends in zip(self.order, pairwise(bounds), strict=True)}
        return [by_place[place] for place in range(len(self.widths))]

    def split(self, by_regressor: Floats) -> list[Floats]:
        """Split a (regressors, ...) array into the intercept's row, and then each block's rows."""
        return [by_regressor[:1], *(by_regressor[own] for own in self.slices)]

    def join(self, parts: Sequence[Floats]) -> Floats:
        return np.concatenate([parts[0], *(parts[1 + place] for place in self.order)])

    def sparse_matrix(self, blocks: Mapping[int, csr_array], rows: int) -> csr_array:
        """Return a (rows, regressors) matrix with these blocks in their places, and the rest empty."""
        if len(blocks) == 1:  # `hstack` would copy the values twice
            ((place, own),) = blocks.items()
            columns = own.indices + self.slices[place].start
            return csr_array((own.data, columns, own.indptr), (rows, self.width))
        parts, filled = [], 0
        for place in filter(blocks.__contains__, self.order):
            start = self.slices[place].start
            parts += [csr_array((rows, start - filled)), blocks[place]] if start > filled else [blocks[place]]
            filled = start + blocks[place].shape[1]
        if filled < self.width:
            parts.append(csr_array((rows, self.width - filled)))
        return hstack(parts, format="csr")


def _sparse_gram(matrix: csr_array, weights: Floats) -> Floats:
    """Return Xᵀ·diag(weights)·X as a dense matrix, for a (rows, width) sparse X.

    Where every row has k entries, as under one-hot coding, k products with a vector are quicker than one of
    two sparse matrices. The a-th adds up weight · xₐ · x over the rows, into the row of xₐ's own column.
    """
    (rows, width), sizes = matrix.shape, np.diff(matrix.indptr)
    if sizes.min() < sizes.max() or width**2 > matrix.nnz:
        weighted = _with_values(matrix, matrix.data * weights.repeat(sizes))
        total: Floats = (matrix.T.tocsr() @ weighted).toarray()
        return total
    # A cell's number is below the count of entries, so it fits the type of the matrix's indices.
    total, size = np.zeros(width**2), sizes[0]
    for entry in range(size):
        cells = (matrix.indices[entry::size] * width).repeat(size) + matrix.indices
        pairs = csc_array((matrix.data, cells, matrix.indptr), (width**2, rows))
        total += pairs @ (weights * matrix.data[entry::size])
    return total.reshape(width, width)


def _with_values(matrix: csr_array, values: NDArray[Any]) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
