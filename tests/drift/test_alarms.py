"""When a period is called drifted. `python -m benchmarks.drift` runs a larger simulation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.classifier.tables import LR, NB, posteriors, train
from tests.drift.populations import checker, customers, is_alarm, loans, messages, payments


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [NB, LR])
@pytest.mark.parametrize(
    "population", [customers, messages, partial(messages, topics=12)], ids=["table", "text", "topics"]
)
def test_more_of_the_same_seldom_raises_an_alarm_however_few_or_many(population, algorithm):
    past = population(1500, 0)
    check = checker(train(past, algorithm), past)
    assert sum(is_alarm(check(population(50, seed))) for seed in range(1, 41)) <= 2
    assert not is_alarm(check(population(10_000, 99)))
    assert not is_alarm(check(past[:1000]))


@pytest.fixture(scope="module")
def check():
    past = customers(3000, 0)
    return checker(train(past, LR), past)


def moved(found):
    return {each.name for each in found.features if each.drifted}


def test_half_a_deviation_in_a_strong_feature_is_caught_at_500_rows(check):
    found = [check(customers(500, seed, shift=0.5)) for seed in range(1, 11)]
    assert all(each.drifted and moved(each) == {"strong"} for each in found)


def test_a_column_that_does_nothing_moves_without_an_alarm(check):
    found = check(customers(2000, 1).assign(idle=lambda frame: frame.idle + 1))
    assert (moved(found), found.drifted) == ({"idle"}, False)


@pytest.mark.parametrize(("column", "cell"), [("lumpy", None), ("plan", "gold"), ("strong", 50.0)])
def test_gaps_unseen_levels_and_numbers_out_of_range_count(check, column, cell):
    frame = customers(1000, 1)
    found = check(frame.assign(**{column: frame[column].mask(frame.index % 10 == 0, cell)}))
    assert (moved(found), found.drifted) == ({column}, True)


def test_unknown_words_count():
    past = messages(3000, 0)
    assert moved(checker(train(past, NB), past)(messages(500, 1, new_words=0.15))) == {"text"}


def test_a_wave_of_a_rare_class_drifts_though_the_psi_is_small():
    past, wave = (
        payments(10_000, 0, distance=4),
        payments(10_000, 1, share=0.03, distance=4).drop(columns="y"),
    )
    model = train(past, LR)
    found = checker(model, past)(wave)
    fraud = found.classes[0]
    assert (found.drifted, fraud.drifted, found.score_psi < 0.1) == (True, True, True)
    means = [posteriors(model, each[["x0"]])[:, 0].mean() for each in (past, wave)]
    assert [fraud.reference_share, fraud.share] == approx(means)
    assert fraud.expected is fraud.observed is None


@pytest.mark.parametrize("classes", [2, 3])
def test_a_shift_of_the_log_odds_counts_however_small_the_psi(classes):
    def rows(seed, shift=0.0):
        random = np.random.default_rng(seed)
        x = random.normal(shift, size=10_000).round(3)
        scores = np.outer(x, np.linspace(-1.5, 1.5, classes)) + random.gumbel(size=(10_000, classes))
        return pd.DataFrame({"x": x, "y": scores.argmax(axis=1)})

    check = checker(train(rows(0), LR), rows(0))
    found = check(rows(1, shift=0.15))
    assert (found.drifted, moved(found), found.features[0].psi < 0.05) == (True, {"x"}, True)
    assert not is_alarm(check(rows(2, shift=0.03)))


@pytest.mark.parametrize("usual", [0, 250.5, 10**6, np.nan])
def test_the_rows_beside_a_very_common_value_have_bins_of_their_own(usual):
    def rows(seed, unit=1):
        random = np.random.default_rng(seed)
        x = np.where(random.random(6000) < 0.07, random.lognormal(5, 0.5, 6000).round(2) / unit, usual)
        return pd.DataFrame({"x": x, "y": random.choice(["a", "b"], 6000)})

    check = checker(train(rows(0), LR), rows(0))
    assert not moved(check(rows(1)))
    assert check(rows(2, unit=2)).features[0].psi > 0.1


@pytest.mark.parametrize("usual", ["none", None])
def test_the_levels_beside_a_very_common_one_have_bins_of_their_own(usual):
    def rows(seed, shares):
        random = np.random.default_rng(seed)
        kinds = random.choice([usual, "p", "q"], 6000, p=[0.93, *shares])
        return pd.DataFrame({"kind": kinds, "y": random.choice(["a", "b"], 6000)})

    past = rows(0, [0.035, 0.035])
    check = checker(train(past, LR), past)
    assert not moved(check(rows(1, [0.035, 0.035])))
    assert moved(check(rows(2, [0.069, 0.001]))) == {"kind"}


def test_a_new_topic_shows_in_the_mean_of_the_vectors():
    """Its rows are no farther from the known ones than those are from each other."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(11, 40)) * 0.4

    def rows(count, new=0.0):
        topics = np.where(random.random(count) < new, 10, random.integers(10, size=count))
        vectors = centres[topics] + random.normal(size=(count, 40))
        vectors[:, 0] += 3 * (labels := random.integers(2, size=count))
        return pd.DataFrame({"vector": [str(each) for each in vectors.round(2).tolist()], "y": labels})

    past = rows(2500)
    check = checker(train(past, LR), past)
    assert not check(rows(1000)).drifted
    assert moved(check(rows(1000, new=0.25))) == {"vector"}


def with_weights(frame, **weights):
    return frame.assign(w=frame.y.map(weights))


def thinned(frame):
    """Keeps a tenth of the good loans, each of which then stands for ten."""
    return with_weights(frame[(frame.y == "bad") | (frame.index % 10 == 0)], bad=1, good=10)


def test_a_thinned_reference_stands_for_its_population():
    past = thinned(loans(30_000, 0))
    weighted = checker(train(past, LR, weight_column="w"), past)
    assert not any(is_alarm(weighted(each)) for each in (loans(10_000, 1), thinned(loans(30_000, 2))))
    assert weighted(loans(10_000, 3, odds=2.5)).worse_than_expected
    plain = past.drop(columns="w")
    corrected = checker(train(plain, NB, priors={"bad": 0.01, "good": 0.99}), plain)
    assert not is_alarm(corrected(loans(10_000, 1)))


def test_class_weights_neither_raise_an_alarm_nor_hide_a_wave():
    past = with_weights(payments(10_000, 0, distance=4), fraud=10, ok=1)
    check = checker(train(past, LR, weight_column="w"), past)
    same = payments(5000, 1, distance=4)
    assert not any(is_alarm(check(each)) for each in (same, with_weights(same, fraud=10, ok=1)))
    assert check(payments(5000, 2, share=0.09, distance=4).drop(columns="y")).drifted


def test_a_period_that_lacks_the_heavy_rows_by_chance_is_no_alarm():
    past = with_weights(loans(5000, 0), bad=10, good=1)
    few = loans(100, 1).assign(y="good", w=[1.0] * 99 + [1.01])
    assert not checker(train(past, LR, weight_column="w"), past)(few).worse_than_expected


def test_a_table_of_counts_is_as_large_as_its_counts():
    def counts(*cells):
        return pd.DataFrame({"kind": list("ppqq"), "y": list("abab"), "n": cells})

    past = counts(900, 100, 500, 500)
    check = checker(train(past, LR, weight_column="n"), past)
    assert not is_alarm(check(counts(890, 105, 510, 495)))
    assert check(counts(1620, 180, 100, 100)).drifted
    worse = check(counts(700, 300, 300, 700))
    assert (worse.drifted, worse.worse_than_expected, worse.classes[1].observed) == (False, True, 1000)
