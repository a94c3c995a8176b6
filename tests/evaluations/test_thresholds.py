"""Each of the slider's rules picks exactly the rows counted for it, whatever the scores."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_expit

from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.slider import thresholds

LOG_ODDS = st.floats(-60, 60) | st.floats(allow_nan=False) | st.sampled_from([0, 1e-17, 9.21, -9.21, 37, 750])
SCORES = st.floats(allow_nan=False, allow_infinity=False)


def rows(values):
    return st.lists(st.tuples(values, st.integers(0, 2)), min_size=2, max_size=30)


def data_of(actual, positive=1, **predictions):
    outcomes = Outcomes(rows=np.arange(len(actual)), actual=np.array(actual), **predictions)
    return EvaluationData(EvaluationMetadata("y", ("a", "b"), positive, None, ("unseen",)), outcomes)


def log_posteriors(odds):
    return log_expit(np.array([np.negative(odds), odds], float))


def assert_exact(data, max_points):
    found, actual = thresholds(data, max_points), data.outcomes.actual
    if len(set(actual == data.metadata.positive)) == 1:
        assert found is None
        return
    assert found.counts[0, :, data.metadata.positive].sum() == len(actual)
    assert found.start in range(len(found.rules))
    for rule, counts in zip(found.rules, found.counts, strict=True):
        chosen = data.experiment.actions(data.with_decision(rule).rule)
        assert Counter(dict(np.ndenumerate(counts))) == Counter(zip(actual, chosen, strict=True)), rule


@given(rows(LOG_ODDS), st.integers(0, 1), st.integers(3, 40))
def test_rules_on_posteriors_are_exact(pairs, positive, max_points):
    odds, actual = zip(*pairs, strict=True)
    assert_exact(data_of(actual, positive, log_posteriors=log_posteriors(odds)), max_points)


@given(rows(SCORES), st.integers(0, 1), st.integers(3, 40))
def test_rules_on_any_scale_are_exact(pairs, positive, max_points):
    scores, actual = zip(*pairs, strict=True)
    assert_exact(data_of(actual, positive, score=np.array(scores)), max_points)


def test_cuts_are_round_and_turn_to_log_odds_near_certainty():
    # The posteriors are 4e-18, 0.269, 0.881, and then 1 twice over.
    data = data_of([0, 0, 1, 0, 1], log_posteriors=log_posteriors([-40, -1, 2, 41.7, 58.3]))
    found = thresholds(data, 10)
    assert [rule.threshold for rule in found.rules] == [0, 0.2, 0.5, 0.9, None, None]
    assert [rule.log_odds for rule in found.rules[4:]] == [50, 100]
    assert found.rules[found.start].threshold == 0.5
