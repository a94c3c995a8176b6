"""When a period is called worse than expected."""

from functools import partial

import numpy as np
import pytest
from pytest import approx

from tests.classifier.tables import LR, NB, posteriors, train
from tests.drift.populations import checker, is_alarm, loans, messages, payments, sectors, with_outcomes


@pytest.fixture(scope="module")
def model():
    return train(loans(10_000, 0), LR)


@pytest.fixture(scope="module")
def check(model):
    return checker(model, loans(10_000, 0))


@pytest.mark.parametrize(("odds", "is_worse"), [(1, False), (1.15, False), (2.5, True), (0.3, True)])
def test_a_count_must_be_off_by_half_in_odds(model, check, odds, is_worse):
    rows = loans(20_000, 1, odds)
    found = check(rows)
    bad = found.classes[0]
    assert (found.drifted, found.worse_than_expected, bad.worse_than_expected) == (False, is_worse, is_worse)
    assert bad.observed == (rows.y == "bad").sum()
    assert bad.expected == approx(posteriors(model, rows[["x", "other"]])[:, 0].sum())


def test_a_model_of_few_cases_is_allowed_its_own_error():
    """Four cases where ten were due make it promise far too few, which 200 later ones would prove."""
    past = loans(1000, 0)
    past = past.drop(past.index[past.y == "bad"][4:])
    found = checker(train(past, LR), past)(loans(20_000, 1))
    assert found.classes[0].observed > 1.5 * found.classes[0].expected
    assert not found.worse_than_expected


def test_a_doubling_that_the_posteriors_half_foresee_is_caught():
    past = payments(30_000, 0, distance=2.85)
    found = checker(train(past, LR), past)(payments(40_000, 1, share=0.02, distance=2.85))
    fraud = found.classes[0]
    assert max(fraud.share / fraud.reference_share, fraud.observed / fraud.expected) < 1.5
    assert is_alarm(found)


@pytest.mark.parametrize(
    "known",
    [{"bad": 1}, {"good": 0.7}, {"bad": 1, "good": 0.001}, {"bad": 1, "good": 0.1}, {"bad": 0.05, "good": 1}],
    ids=str,
)
def test_outcomes_that_lean_to_one_class_are_no_alarm(check, known):
    found = check(with_outcomes(loans(10_000, 1), **known))
    assert (is_alarm(found), found.partial_outcomes) == (False, True)


@pytest.mark.parametrize("known", [{"bad": 1}, {"bad": 1, "good": 0.01}, {"bad": 0.4, "good": 0.4}], ids=str)
def test_too_many_of_a_class_count_before_all_outcomes_are_in(check, known):
    assert check(with_outcomes(loans(20_000, 1, odds=3), **known)).worse_than_expected


def test_outcomes_of_some_of_many_classes():
    past, later = messages(2000, 0, topics=6), messages(3000, 1, topics=6)
    check = checker(train(past, NB), past)
    assert not is_alarm(check(with_outcomes(later, c0=1, c1=1)))
    assert check(with_outcomes(later.replace({"y": {"c2": "c0"}}), c0=1, c1=1)).worse_than_expected


@pytest.mark.parametrize("classes", [3, 6, 12])
def test_one_class_that_lags_among_several_is_no_alarm_but_one_that_is_gone_is(classes):
    past, later = sectors(3000, 0, classes), sectors(3000, 1, classes)
    check = checker(train(past, LR), past)
    for known in (0, 0.2):
        found = check(with_outcomes(later, others=1, c0=known))
        assert (is_alarm(found), found.partial_outcomes) == (False, True)
    found = check(with_outcomes(later, others=0.3))
    assert (is_alarm(found), found.partial_outcomes) == (False, False)
    for harmed in (later.y.replace("c0", "c1"), later.y.mask(later.index % 4 == 0, "new")):
        found = check(with_outcomes(later.assign(y=harmed), others=0.3))
        assert (found.worse_than_expected, found.partial_outcomes) == (True, False)


@pytest.mark.parametrize("recipe", [{}, {"priors": "uniform"}], ids=["overconfident", "priors"])
def test_posteriors_that_never_were_the_frequencies_are_no_alarm(recipe):
    rows = partial(payments, share=0.05, distance=1.5, copies=5)
    past, later = rows(5000, 0), rows(5000, 1)
    check = checker(train(past, NB, **recipe), past)
    found = check(later)
    assert found.classes[0].expected > 1.5 * found.classes[0].observed
    assert found.expected.accuracy > found.metrics["accuracy"].value + 0.05
    assert not is_alarm(found)
    assert not is_alarm(check(later.assign(y=later.y.where(later.x0.between(0.8, 2.5)))))
    assert check(later.assign(y=np.roll(later.y, 1))).worse_than_expected


def test_the_alarms_are_the_same_whichever_class_is_positive():
    past = loans(5000, 0)
    checks = [checker(train(past, LR, positive_class=each), past) for each in ("bad", "good")]
    for seed in range(1, 31):
        rows = loans(1000, seed)
        rows.loc[: 20 * seed, "y"] = np.roll(rows.y, 1)[: 20 * seed + 1]
        first, second = (each(rows).worse_than_expected for each in checks)
        assert first == second


def test_a_sample_of_very_many_rows_is_tested_but_all_are_counted(check, monkeypatch):
    monkeypatch.setattr("oddsmith.classifier.drift.baseline.MOST_SAMPLE_CELLS", 10_000)
    assert not is_alarm(check(loans(20_000, 1)))
    rows = loans(20_000, 1, odds=3)
    found = check(rows)
    assert (found.worse_than_expected, found.partial_outcomes) == (True, False)
    assert [each.observed for each in found.classes] == rows.y.value_counts().sort_index().tolist()
