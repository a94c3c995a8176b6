"""Which columns are used, which class is positive, and what the user is told about both."""

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, codes, cross_validate, mixed, posteriors, table, train

FRAME = mixed(gaps=0, rows=90)[["size", "kind", "y"]]


def test_dates_and_identifiers_are_left_out_unless_named():
    frame = FRAME.assign(id=range(90), day=pd.date_range("2024-01-01", periods=90))
    model = train(frame, NB)
    assert (list(model.columns), codes(model.warnings)) == (
        ["size", "kind"],
        {"identifier_column", "date_column"},
    )
    assert list(train(frame, NB, features=["day", "ID"]).columns) == ["day", "id"]


@pytest.mark.parametrize("algorithm", ["auto", LR])
def test_a_text_that_only_groups_the_rows_is_nothing_for_an_encoder_to_read(algorithm):
    with pytest.raises(InvalidInputError, match="no feature is a text"):
        train(mixed()[["size", "text", "y"]], algorithm, group_column="text", encoder="synonyms")


def test_with_nothing_left_a_model_predicts_the_priors():
    model = train(FRAME[["y"]].assign(id=range(90)), NB, priors={"c0": 0.5, "c1": 0.3, "c2": 0.2})
    assert posteriors(model, {"id": [3]})[0] == pytest.approx([0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ([1, 1, 0], "1"),
        (["Yes", "Yes", "no"], "Yes"),
        ([True, True, False], "True"),
        (list("abb"), "a"),
        (list("aabb"), "b"),
    ],
)
def test_the_default_positive_class(labels, positive):
    assert train({"x": range(len(labels)), "y": labels}, NB).positive_class.lower() == positive.lower()


def test_number_labels_sort_by_value_and_rows_without_one_are_left_out():
    model = train({"x": range(4), "y": [10, 2.0, None, 2.5]}, NB)
    assert (model.classes, model.row_count, codes(model.warnings)) == (
        ("2", "2.5", "10"),
        3,
        {"missing_target"},
    )


def test_one_class_is_refused():
    with pytest.raises(InvalidInputError, match="two classes"):
        train({"x": [1, 2, 3], "y": list("aab"), "w": [1, 1, 0]}, NB, weight_column="w")


def test_only_a_column_that_gives_the_answer_away_is_called_a_leak():
    number = FRAME.y.str[1].astype(int)
    frame = FRAME.assign(
        code="is " + FRAME.y,
        grade=number + np.linspace(0, 0.9, 90),
        pair=[f"p{row // 2}" for row in range(90)],
    )
    assert [warning.column for warning in train(frame, NB).warnings] == ["code", "grade"]


def test_rows_alike_by_chance_are_not_copies_and_copies_are_not_a_leak():
    random = np.random.default_rng(0)
    assert not cross_validate(
        {"age": random.integers(18, 80, 200), "y": random.integers(2, size=200)}, NB
    ).warnings
    copied = pd.concat([mixed(classes=2, rows=100, gaps=0)[["size", "y"]]] * 12)
    assert codes(cross_validate(copied, NB).warnings) == {"duplicates_found"}


@pytest.mark.parametrize(
    ("frame", "recipe", "code"),
    [
        (FRAME.assign(y=np.arange(90) / 7), {}, "many_classes"),
        (FRAME.assign(w=(FRAME.y != "c2") * 1), {"weight_column": "w"}, "weightless_class"),
        (FRAME.assign(empty=None), {}, "constant_column"),
        (FRAME.assign(kind=list("pqrst") * 18), {"families": {"kind": "multinomial"}}, "no_words"),
        (FRAME.assign(size=["2 lb", *(f"{n % 30} kg" for n in range(89))]), {}, "mostly_numbers"),
    ],
)
def test_a_doubtful_column_is_pointed_out(frame, recipe, code):
    assert codes(train(frame, NB, **recipe).warnings) == {code}


def test_a_class_too_rare_for_every_split_is_pointed_out():
    assert "absent_class" in codes(cross_validate(FRAME.assign(y=["rare", *FRAME.y[1:]]), NB).warnings)


def test_a_test_set_is_warned_about_as_its_rows_would_be():
    model = train(FRAME, NB)
    found = apply_to_test_set(model, table(FRAME.assign(size=1e6, kind=["new", *FRAME.kind[1:]]))).warnings
    assert [(each.code, each.message[:16]) for each in found] == [
        ("out_of_range", "In 90 of 90 rows"),
        ("unseen_level", "In 1 of 90 rows,"),
    ]
