import numpy as np
import pytest


@pytest.fixture(scope="package")
def cars(api):
    """Trains versions 1 and 2 of `v2-cars`, of a number and a category, and `v2-numbers`, of two numbers."""
    chance = np.random.default_rng(0)
    is_good = np.arange(60) % 2
    table = {
        "weight": (chance.normal(3200, 600, 60) - 600 * is_good).round().tolist(),
        "litres": chance.choice([1.1, 1.6, 2.3], 60).tolist(),
        "maker": chance.choice(["asia", "america", "größe"], 60).tolist(),
        "mpg": np.array(["bad", "gööd"])[is_good].tolist(),
    }
    recipe = {"dataset": api.upload(table)["id"], "target": "mpg", "algorithm": "naive_bayes"}
    api.post("/models", **recipe, name="v2-cars", features=["weight", "maker"])
    api.post("/models", **recipe, name="v2-cars", features=["weight", "maker"], alpha=50, promote=False)
    api.post(
        "/models",
        **recipe,
        name="v2-numbers",
        features=["weight", "litres"],
        families={"litres": "categorical"},
    )
    return api


@pytest.fixture
def expected(cars):
    """What /predict says of these columns, as the protocol's two outputs."""

    def outputs(ref, **columns):
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        predictions = cars.post(f"/models/{ref}/predict", rows=rows)["predictions"]
        return {
            "predict": [prediction["label"] for prediction in predictions],
            "predict_proba": [list(prediction["posteriors"].values()) for prediction in predictions],
        }

    return outputs
