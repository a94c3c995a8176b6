"""Interpolated tables against scipy, and the objective in a basis against finite differences."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, sparse, stats
from scipy.interpolate import RegularGridInterpolator

from oddsmith.engine.dependence import design_effect
from oddsmith.engine.grid import Grid, interpolate, mean_and_variance, rows_by_slot
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.logistic.evidence import Laplace
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.partitions import InMemory
from oddsmith.engine.resampling import balanced_sample
from oddsmith.engine.statistics.grouping import Grouping

RANDOM = np.random.default_rng(0)
GRID = Grid(np.array([4, 6]), np.array([[0], [1]]))
POSITIONS = np.array([RANDOM.uniform(0, 3, 50), RANDOM.uniform(0, 5, 50).round()])
TABLE = RANDOM.normal(size=(24, 2))


def test_a_pair_is_bilinear_and_its_moments_give_its_variance():
    located, weights = GRID.locate(POSITIONS), np.arange(50.0)
    expected = RegularGridInterpolator((range(4), range(6)), TABLE.reshape(4, 6, 2))(POSITIONS.T)
    assert interpolate(GRID.polynomials(TABLE), located)[0] == approx(expected)
    assert GRID.matrix(located) @ TABLE == approx(expected)
    (moments,) = GRID.moments_by_table(GRID.moments(located, Grouping.of(np.zeros(50, int), 1, weights)))
    mean, variance = mean_and_variance(TABLE.reshape(4, 6, 2), moments)
    assert mean == approx(np.average(expected, 0, weights))
    assert variance == approx(np.average((expected - mean) ** 2, 0, weights))
    assert rows_by_slot(moments, 2).ravel() == approx(weights @ GRID.matrix(located))


@pytest.mark.parametrize(("classes", "outputs"), [(2, 1), (3, 3)])
def test_the_derivatives_in_a_basis_under_a_penalty_for_each_term(classes, outputs):
    random = np.random.default_rng(1)
    matrix = sparse.hstack([sparse.csr_array((50, 1)), GRID.matrix(GRID.locate(POSITIONS))], format="csr")
    design = Design(np.empty((0, 50)), matrix, np.arange(50) % classes, np.zeros(50, int), random.random(50))
    basis = sparse.block_diag([np.ones((1, 1)), random.normal(size=(24, 5))], format="csr")
    penalty = Penalty(random.random(6), l1=0.7)
    objective = Objective(
        InMemory([design]), np.array([50]), np.ones((1, 1, classes)), (basis,), [0], penalty
    )
    weights, direction = random.normal(size=(2, 1, 6, outputs))

    def slope_of(part):
        return optimize.approx_fprime(
            weights.ravel(), lambda flat: objective.evaluate(flat.reshape(weights.shape))[part].ravel()
        )

    times = objective.hessian_operator(weights).times
    assert objective.evaluate(weights)[1].ravel() == approx(slope_of(0), abs=1e-4)
    assert times(direction).ravel() == approx(slope_of(1) @ direction.ravel(), abs=1e-4)


def test_the_laplace_posterior_is_that_of_a_linear_model():
    """With y = Xw + unit noise it is exact, and the evidence is a normal density."""
    random = np.random.default_rng(2)
    design, precisions = random.normal(size=(30, 4)), np.array([0.5, 2, 400, 400])
    outcomes = design @ [1, 0, 1, -1] + random.normal(size=30)
    posterior = Laplace.of(design.T @ design, design.T @ outcomes[:, None], precisions)
    smoother = np.linalg.inv(design.T @ design + np.diag(precisions)) @ design.T
    assert posterior.mean[:, 0] == approx(smoother @ outcomes, abs=1e-4)
    assert posterior.freedom() == approx(np.diag(smoother @ design), abs=1e-4)

    def evidence(columns):
        covariance = np.eye(30) + design[:, columns] / precisions[columns] @ design[:, columns].T
        return stats.multivariate_normal(cov=covariance).logpdf(outcomes)

    assert posterior.log_bayes_factor([2, 3], 1) == approx(
        evidence([0, 1, 2, 3]) - evidence([0, 1]), abs=1e-2
    )


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_design_effect_of_copies_is_their_number(form):
    columns, residuals = np.random.default_rng(3).random((2, 3, 60))
    assert design_effect(form(columns), residuals, np.arange(60)) == approx(1)
    copies = form(columns.repeat(5, axis=1)), residuals.repeat(5, axis=1), np.arange(60).repeat(5)
    assert design_effect(*copies) == approx(5)


def test_a_balanced_sample_keeps_all_of_a_rare_class():
    labels = np.repeat([-1, 0, 1, 2], [9, 1000, 10, 500])
    assert np.bincount(labels[balanced_sample(labels, 110)]).tolist() == [50, 10, 50]
