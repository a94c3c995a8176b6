"""The gradient and the Hessian against finite differences."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, sparse

from oddsmith.engine.logistic import loss
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.logistic.low_rank import LargestParts


@pytest.mark.parametrize(("classes", "outputs"), [(2, 1), (3, 3)])
def test_the_derivatives_are_those_of_the_loss(classes, outputs):
    random = np.random.default_rng(0)
    scattered = sparse.csr_array(random.random((30, 6)).round() * [0, 0, 0, 1, 2, 3])
    design = Design(
        random.normal(size=(2, 30)),
        scattered,
        np.arange(30) % classes,
        np.arange(30) // 15,
        random.random(30),
    )
    shares, weights = random.random((1, 2, classes)), random.normal(size=(1, 6, outputs))

    def slope_of(part):
        def value(flat):
            return loss.loss_and_gradient(flat.reshape(weights.shape), shares, design)[part].ravel()

        return optimize.approx_fprime(weights.ravel(), value)

    hessian, rows = loss.hessian(weights, shares, design)[0], loss.curvature(weights, shares, design)
    assert loss.loss_and_gradient(weights, shares, design)[1].ravel() == approx(slope_of(0), abs=1e-5)
    assert hessian == approx(slope_of(1), abs=1e-5)
    assert loss.hessian_times(weights, design, rows).ravel() == approx(hessian @ weights.ravel(), abs=1e-5)
    assert loss.hessian_diagonal(design, rows).ravel() == approx(
        np.diag(hessian).reshape(6, -1).mean(axis=1), abs=1e-5
    )


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_low_rank_preconditioner_is_the_inverse_of_its_parts(outputs):
    random = np.random.default_rng(0)
    rows, row = random.poisson(0.4, (40, 30)) * 1.0, np.arange(50) % 40
    contrasts, scale = random.normal(size=(50, outputs)), random.random((1, 30, 1)) + 0.1
    parts = LargestParts(sparse.csr_array(rows), row, contrasts, np.ones(50), work=0)
    low_rank = np.array(list(map(np.kron, rows[row], contrasts)))
    matrix = np.diag(1 / scale.repeat(outputs)) + low_rank.T @ low_rank
    residual = random.normal(size=(1, 30, outputs))
    assert parts.preconditioner(scale)(residual).ravel() == approx(
        np.linalg.solve(matrix, residual.ravel()), abs=1e-8
    )
    assert parts.diagonal().ravel() == approx(np.square(low_rank).sum(axis=0).reshape(30, -1).mean(axis=1))


@pytest.mark.parametrize("sizes", [[2], [0, 1, 3]])
def test_the_gram_matrix_is_that_of_the_dense_design(sizes):
    random, rows = np.random.default_rng(0), 200
    matrix = random.normal(size=(rows, 8))
    matrix[:, 0] = 1
    matrix[:, 3:] *= random.random((rows, 5)).argsort(axis=1) < random.choice(sizes, (rows, 1))
    entries, zeros = sparse.csr_array(matrix * (np.arange(8) >= 3)), np.zeros(rows, int)
    design, weights = Design(matrix[:, 1:3].T, entries, zeros, zeros, None), random.random(rows)
    assert np.allclose(design.gram(weights), matrix.T * weights @ matrix, rtol=0, atol=1e-12)
