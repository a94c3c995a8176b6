"""Which columns are used, which class is positive, and what the user is told about both."""

import numpy as np
import pandas as pd
import pytest

from oddsmith.errors import InvalidInputError
from tests.classifier.tables import NB, codes, cross_validate, mixed, posteriors, train

FRAME = mixed(gaps=0, rows=90)[["size", "kind", "y"]]


def test_dates_and_identifiers_are_left_out_unless_named():
    frame = FRAME.assign(id=range(90), day=pd.date_range("2024-01-01", periods=90))
    model = train(frame, NB)
    assert (list(model.columns), codes(model.warnings)) == (
        ["size", "kind"],
        {"identifier_column", "date_column"},
    )
    assert list(train(frame, NB, features=["day", "ID"]).columns) == ["day", "id"]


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


def test_copies_across_folds_are_reported_unless_they_are_grouped():
    twice = pd.concat([FRAME.assign(person=range(90))] * 2)
    assert "duplicate_rows" in codes(cross_validate(twice, NB, exclude=["person"]).warnings)
    assert not codes(cross_validate(twice, NB, group_column="person").warnings)
    assert not codes(cross_validate(FRAME, NB).warnings)
