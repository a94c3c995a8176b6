"""The design matrix, a partition at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.families.base import Family
from oddsmith.engine.terms import NumberTerms, Terms


@dataclass(frozen=True)
class Design:
    """One partition's training rows. Its terms are the intercept, the dense ones, and the sparse ones.

    `dense` is (terms, rows), without the intercept; `sparse` is (rows, terms). `labels` count only
    the classes being fitted.
    """

    dense: Floats
    sparse: sparse.csr_array
    labels: Ints
    cells: Ints
    weights: Floats | None

    @property
    def width(self) -> int:
        return int(1 + len(self.dense) + self.sparse.shape[1])

    def times(self, weights: Floats) -> Floats:
        """(terms, outputs) weights to (outputs, rows) scores."""
        edge = 1 + len(self.dense)
        scores = weights[1:edge].T @ self.dense + weights[0, :, None]
        if self.sparse.shape[1]:
            scores += (self.sparse @ weights[edge:]).T
        return scores

    def transposed_times(self, residuals: Floats) -> Floats:
        """(outputs, rows) residuals to their (terms, outputs) sums."""
        parts = [residuals.sum(axis=1)[None], self.dense @ residuals.T]
        if self.sparse.shape[1]:
            parts.append(self.sparse.T @ residuals.T)
        return np.concatenate(parts)

    def squared(self) -> Self:
        squares = sparse.csr_array(
            (self.sparse.data**2, self.sparse.indices, self.sparse.indptr), self.sparse.shape
        )
        return type(self)(self.dense**2, squares, self.labels, self.cells, self.weights)

    def rows(self, which: slice) -> Self:
        weights = None if self.weights is None else self.weights[which]
        dense = np.ascontiguousarray(self.dense[:, which])
        return type(self)(dense, self.sparse[which], self.labels[which], self.cells[which], weights)

    def filled(self) -> Floats:
        """Every term, as a dense (terms, rows) array."""
        return np.concatenate([np.ones((1, len(self.labels))), self.dense, self.sparse.T.toarray()])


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
    scattered = [part for part in parts if not isinstance(part, np.ndarray)] or [
        sparse.csr_array((len(rows), 0))
    ]
    return Design(
        dense[0] if len(dense) == 1 else np.concatenate(dense),
        scattered[0] if len(scattered) == 1 else sparse.hstack(scattered, format="csr"),
        np.maximum(outcome_of_class[labels[rows]], 0),
        cells[rows],
        None if weights is None else weights[rows],
    )
