"""A recipe of any kind can be checked for a signal, though the check's sample leaves a partition empty."""

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier import training
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection import signal
from tests.classifier.tables import LR, NB, codes, table

ROWS = 4001
COSTS = {"rule": "min_loss", "loss": {"a": {"b": 5}, "b": {"a": 1}}}


def loans(strength):
    random = np.random.default_rng(0)
    x, level = random.normal(size=ROWS), random.choice(list("pqr"), ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "level": level,
            "note": [" ".join(f"w{n}" for n in each) for each in random.integers(200, size=(ROWS, 6))],
            "count": random.integers(1, 50, ROWS),
            "branch": [f"b{n}" for n in random.integers(100, size=ROWS)],
            "y": np.where(random.logistic(size=ROWS) < strength * x, "a", "b"),
        }
    )


@pytest.mark.parametrize(
    ("algorithm", "recipe"),
    [
        (NB, {}),
        (NB, {"families": {"x": "binned"}, "priors": "uniform"}),
        (NB, {"features": ["x", "level"], "weight_column": "count"}),
        (LR, {"group_column": "branch"}),
        (LR, {"ordered": True}),
        (LR, {"encoder": "synonyms"}),
        (LR, {"l1": 1.0}),
        (LR, {"monotone": {"x": "increasing"}, "positive_class": "a"}),
        (LR, {"decision": COSTS, "fit_to_loss": True}),
        (
            LR,
            {
                "features": ["x", "level"],
                "smooth": ["x"],
                "interactions": [["x", "level"]],
                "penalty": "learned",
            },
        ),
    ],
)
@pytest.mark.parametrize("strength", [0, 2])
def test_only_noise_has_no_signal(monkeypatch, algorithm, recipe, strength):
    monkeypatch.setattr(signal, "_fits_beyond_chance", lambda _: False)
    recipe = Recipe.model_validate(
        {"target": "y", "algorithm": algorithm, "features": ["x", "level", "note"]} | recipe
    )
    model = training.train(table(loans(strength), rows_each=2000), recipe, check_signal=True)
    assert ("no_signal" in codes(model.warnings)) == (not strength)
