"""A `monotone` direction that the rows clearly contradict is refused or pointed out."""

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier.retraining import retrain
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, codes, cross_validate, table, train

RISING = {"monotone": {"x": "increasing"}}


def loans(slope=2.0, common="bad", rare="good"):
    """x raises the odds of the commoner class."""
    random = np.random.default_rng(0)
    x, other = random.normal(size=(2, 1000))
    is_common = random.logistic(size=1000) < 0.8 + slope * x + other
    return pd.DataFrame({"x": x, "other": other, "y": np.where(is_common, common, rare)})


@pytest.mark.parametrize("run", [train, cross_validate])
@pytest.mark.parametrize(
    "recipe", [{"algorithm": LR}, {"algorithm": LR, "smooth": True}, {"algorithm": "auto"}]
)
def test_it_is_refused_if_the_positive_class_was_a_guess(run, recipe):
    frame = loans()
    with pytest.raises(InvalidInputError, match=r'"x" "increasing".*"good".*"positive_class"'):
        run(table(frame.assign(x=frame.x.mask(frame.index < 50)), rows_each=300), **recipe, **RISING)


def test_it_is_a_warning_if_the_class_was_given_inherited_or_says_yes():
    given = train(loans(), LR, positive_class="good", **RISING)
    for model in (given, retrain(given, table(loans()), None), train(loans(2, "no", "yes"), LR, **RISING)):
        assert [(each.code, each.column) for each in model.warnings] == [("opposite_effect", "x")]


def test_a_direction_that_the_rows_allow_draws_nothing():
    assert not train(loans(), LR, positive_class="bad", **RISING).warnings
    assert not train(loans(), LR, monotone={"x": "decreasing"}).warnings
    assert not train(loans(slope=0), LR, **RISING).warnings


def test_a_correlation_that_another_column_explains_is_no_opposite_effect():
    frame = loans(slope=-0.5)
    frame = frame.assign(x=frame.x + 2 * frame.other)
    assert frame.x.corr(frame.y == "good") < -0.1
    assert not train(frame, LR, **RISING).warnings


def test_counts_are_evidence_and_the_size_of_other_weights_is_not():
    cells = {"x": [0, 0, 1, 1], "y": ["good", "bad"] * 2, "n": [400, 600, 200, 800]}
    assert "opposite_effect" in codes(
        train(cells, LR, weight_column="n", positive_class="good", **RISING).warnings
    )
    assert not train(loans(slope=0.05).assign(w=1000), LR, weight_column="w", **RISING).warnings
