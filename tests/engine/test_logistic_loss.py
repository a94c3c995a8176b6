"""The gradient and the Hessian against finite differences."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, sparse

from oddsmith.engine.logistic import loss
from oddsmith.engine.logistic.design import Design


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
