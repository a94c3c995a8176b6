"""Each calibration undoes a known overconfidence, and agrees with scikit-learn where it can."""

import numpy as np
import pytest
from pytest import approx
from scipy import special
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression

from oddsmith.engine.arrays import log_normalise
from oddsmith.engine.calibration import METHODS, Isotonic, Sigmoid, Temperature


def overconfident(classes, rows=6000):
    random = np.random.default_rng(0)
    truth = special.log_softmax(random.normal(size=(classes, rows)), axis=0)
    labels = (truth + random.gumbel(size=truth.shape)).argmax(axis=0)
    return special.log_softmax(8 * truth, axis=0), labels, np.ones(rows), np.exp(truth)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [2, 4])
def test_it_recovers_the_true_probabilities(method, classes):
    scores, labels, weights, truth = overconfident(classes)
    found = np.exp(log_normalise(METHODS[method].fit(scores, labels, weights).apply(scores)))
    assert np.abs(found - truth).mean() < 0.03 < 0.1 < np.abs(np.exp(scores) - truth).mean()


def test_temperature_finds_the_factor():
    assert Temperature.fit(*overconfident(3)[:3]).factor == approx(1 / 8, rel=0.05)


def test_the_sigmoid_is_platts():
    scores, labels, weights, _ = overconfident(2, 300)
    found = Sigmoid.fit(scores, labels, weights)
    assert (-found.slope.item(), -found.shift.item()) == approx(
        _sigmoid_calibration(scores[1] - scores[0], labels), abs=1e-4
    )


def test_isotonic_is_the_least_squares_rising_curve_through_platts_targets():
    scores, labels, weights, _ = overconfident(2, 300)
    targets = np.where(labels, 1 - 1 / (labels.sum() + 2), 1 / (302 - labels.sum()))
    expected = IsotonicRegression().fit_transform(scores[1] - scores[0], targets)
    assert np.exp(Isotonic.fit(scores, labels, weights).apply(scores)[1]) == approx(expected, abs=2e-6)


@pytest.mark.parametrize("method", METHODS)
def test_certain_and_faultless_scores_stay_finite(method):
    scores = np.array([[0, 0, -np.inf, -np.inf], [-np.inf, -np.inf, 0, 0]])
    found = log_normalise(METHODS[method].fit(scores, np.array([0, 0, 1, 1]), np.ones(4)).apply(scores))
    assert np.isfinite(found).all()
    assert found.argmax(axis=0).tolist() == [0, 0, 1, 1]
