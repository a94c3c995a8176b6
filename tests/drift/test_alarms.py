"""When a period is called drifted. `python -m benchmarks.drift` runs a larger simulation."""

from functools import partial

import pytest

from tests.classifier.tables import LR, NB, train
from tests.drift.populations import checker, customers, messages


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [NB, LR])
@pytest.mark.parametrize(
    "population", [customers, messages, partial(messages, topics=12)], ids=["table", "text", "topics"]
)
def test_more_of_the_same_seldom_raises_an_alarm_however_few_or_many(population, algorithm):
    past = population(1500, 0)
    check = checker(train(past, algorithm), past)
    assert sum(check(population(50, seed)).drifted[0] for seed in range(1, 41)) <= 2
    assert not check(population(10_000, 99)).drifted[0]
    assert not check(past[:1000]).drifted[0]


@pytest.fixture(scope="module")
def check():
    past = customers(3000, 0)
    return checker(train(past, LR), past)


def moved(found):
    return {name for name, each in found.columns.items() if each.moved[0]}


def test_half_a_deviation_in_a_strong_feature_is_caught_at_500_rows(check):
    found = [check(customers(500, seed, shift=0.5)) for seed in range(1, 11)]
    assert all(each.drifted[0] and moved(each) == {"strong"} for each in found)


def test_a_column_that_does_nothing_moves_without_an_alarm(check):
    found = check(customers(2000, 1).assign(idle=lambda frame: frame.idle + 1))
    assert (moved(found), found.drifted[0]) == ({"idle"}, False)


@pytest.mark.parametrize(("column", "cell"), [("lumpy", None), ("plan", "gold"), ("strong", 50.0)])
def test_gaps_unseen_levels_and_numbers_out_of_range_count(check, column, cell):
    frame = customers(1000, 1)
    found = check(frame.assign(**{column: frame[column].mask(frame.index % 10 == 0, cell)}))
    assert (moved(found), found.drifted[0]) == ({column}, True)


def test_unknown_words_count():
    past = messages(3000, 0)
    assert moved(checker(train(past, NB), past)(messages(500, 1, new_words=0.15))) == {"text"}
