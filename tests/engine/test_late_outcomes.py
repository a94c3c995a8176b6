"""`settled_rows` on simulated outcomes, whose delays are known."""

import numpy as np
import pytest

from oddsmith.engine.late_outcomes import settled_rows

ROWS = 20_000
AGES = np.arange(ROWS)[::-1]


def outcomes(seed, delays, share=0.05, labelled=1.0):
    """`delays` gives each class's delay in rows, as a function of a random generator."""
    random = np.random.default_rng(seed)
    labels = (random.random(ROWS) < share).astype(int)
    is_in = (np.where(labels, delays[1](random), delays[0](random)) <= AGES) & (
        random.random(ROWS) < labelled
    )
    return np.where(is_in, labels, -1)


def after(rows):
    return lambda _: np.full(ROWS, rows)


def within(rows):
    return lambda random: random.uniform(0, rows, ROWS)


@pytest.mark.parametrize("delays", [(after(6000), after(100)), (after(100), after(6000))])
def test_the_rows_end_where_the_slower_class_does(delays):
    for seed in range(5):
        assert np.mean(settled_rows(outcomes(seed, delays)) != (AGES >= 6000)) < 0.01


def test_a_gradual_delay_leaves_the_classes_in_their_true_shares():
    for seed in range(5):
        labels = outcomes(seed, (within(8000), after(0)), share=0.2)
        newest = labels[settled_rows(labels)][-2000:]
        assert newest[newest >= 0].mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("labelled", [1, 0.3])
@pytest.mark.parametrize("delay", [after(0), after(5000), within(8000)])
def test_delays_that_ignore_the_class_lose_no_row(delay, labelled):
    for seed in range(20):
        labels = outcomes(seed, (delay, delay), labelled=labelled)
        assert (labels[~settled_rows(labels)] < 0).all()


def test_a_change_in_the_world_loses_no_row():
    labels = outcomes(0, (after(0), after(0)), share=np.where(AGES < 3000, 0.5, 0.05), labelled=0.5)
    assert (labels[~settled_rows(labels)] < 0).all()


def test_a_change_that_the_few_missing_outcomes_cannot_explain_loses_no_row():
    is_new = AGES < 3000
    labels = outcomes(0, (after(0), after(0)), np.where(is_new, 0.5, 0.05), np.where(is_new, 0.95, 1))
    assert (labels[~settled_rows(labels)] < 0).all()


@pytest.mark.parametrize("lost", [(0, 1), (0,)])
def test_the_rows_after_an_outage_count_though_the_world_has_changed(lost):
    labels = outcomes(0, (after(0), after(0)), share=np.where(AGES < 3000, 0.5, 0.05))
    is_outage = (AGES >= 5000) & (AGES < 9000)
    labels[is_outage & np.isin(labels, lost)] = -1
    assert np.count_nonzero((settled_rows(labels) == is_outage) & (labels >= 0)) < 50


@pytest.mark.parametrize(("labels", "settled"), [([1], [1]), ([-1, 0, -1, 1, -1], [0, 1, 1, 1, 0])])
def test_a_few_rows_are_settled_from_their_first_label_to_their_last(labels, settled):
    assert settled_rows(np.array(labels)).tolist() == settled
