"""The design matrix, a partition at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.families.base import Family
from oddsmith.engine.terms import NumberTerms, Terms


@dataclass(frozen=True)
class Design:
    """One partition's training rows. Its terms are the intercept, the dense ones, and the sparse ones.

    `dense` is (terms, rows), without the intercept. `sparse` is (rows, terms), with empty columns in
    the others' places, so that its products need no copying into place. `labels` count only the
    classes being fitted.
    """

    dense: Floats
    sparse: csr_array
    labels: Ints
    cells: Ints
    weights: Floats | None

    def times(self, weights: Floats) -> Floats:
        """(terms, outputs) weights to (outputs, rows) scores."""
        scores = weights[1 : 1 + len(self.dense)].T @ self.dense
        scores += weights[0, :, None]
        if self.sparse.nnz:
            scores += (self.sparse @ weights).T
        return scores

    def transposed_times(self, residuals: Floats) -> Floats:
        """(outputs, rows) residuals to their (terms, outputs) sums, in the precision of the sparse terms."""
        if self.sparse.nnz:
            sums: Floats = self.sparse.T @ np.ascontiguousarray(residuals.T, self.sparse.dtype)
        else:
            sums = np.zeros((self.sparse.shape[1], len(residuals)), self.sparse.dtype)
        sums[0] = residuals.sum(axis=1)
        sums[1 : 1 + len(self.dense)] = self.dense @ residuals.T
        return sums

    def gram(self, weights: Floats) -> Floats:
        """(terms, terms): the sum of each row's outer product with itself. No weight is negative."""
        roots, edge = np.sqrt(weights), 1 + len(self.dense)
        dense = np.empty((edge, len(roots)))
        dense[0] = roots
        np.multiply(self.dense, roots, out=dense[1:])
        total = np.zeros((self.sparse.shape[1],) * 2)
        if self.sparse.nnz:
            scaled = self.with_values(self.sparse.data * np.repeat(roots, np.diff(self.sparse.indptr))).sparse
            by_term = scaled.T.tocsr()
            total += (by_term @ scaled).toarray()
            total[:, :edge] = by_term @ dense.T
            total[:edge] = total[:, :edge].T
        # A matrix times its own transpose takes BLAS half the work of any other product.
        total[:edge, :edge] = dense @ dense.T
        return total

    def with_values(self, values: NDArray[Any]) -> Self:
        """With other values in the sparse terms' places."""
        return replace(
            self, sparse=csr_array((values, self.sparse.indices, self.sparse.indptr), self.sparse.shape)
        )

    def squared(self) -> Self:
        return replace(self.with_values(self.sparse.data**2), dense=self.dense**2)


def term_order(terms: Sequence[Terms]) -> list[int]:
    """The families in the order that their terms stand in a design: dense ones first."""
    return sorted(range(len(terms)), key=lambda family: not isinstance(terms[family], NumberTerms))


def build_design(
    families: Sequence[Family[Any, Any]],
    terms: Sequence[Terms],
    is_trained_on: Bools,
    outcome_of_class: Ints,
    inputs: Inputs,
    cells: Ints,
    labels: Ints,
    weights: Floats | None,
) -> Design:
    """`is_trained_on` is by cell."""
    used = is_trained_on[cells] if weights is None else is_trained_on[cells] & (weights > 0)
    rows = np.flatnonzero(used)
    if len(rows) < len(used):
        inputs = take_rows(inputs, rows)
    parts = [
        own.expand(family.encode(data)) for family, own, data in zip(families, terms, inputs, strict=True)
    ]
    dense = [part for part in parts if isinstance(part, np.ndarray)] or [np.empty((0, len(rows)))]
    places_of_dense = csr_array((len(rows), 1 + sum(map(len, dense))))
    return Design(
        dense[0] if len(dense) == 1 else np.concatenate(dense),
        hstack(
            [places_of_dense, *(part for part in parts if not isinstance(part, np.ndarray))], format="csr"
        ),
        np.maximum(outcome_of_class[labels[rows]], 0),
        cells[rows],
        None if weights is None else weights[rows],
    )
