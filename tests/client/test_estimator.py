"""The estimator's model is the one that the service makes of the client's upload, and predicts the same."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

from oddsmith.sklearn import OddsmithClassifier
from tests.classifier.tables import LR, NB, mixed
from tests.client.test_columns import COLUMNS, LABELS, in_pandas, in_polars
from tests.client.test_tables import TWO_CELLS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::oddsmith.sklearn.OddsmithWarning"),
    pytest.mark.sqlite_only,
]

VECTORS = np.array([[0.1, 0.2], [0.3, 0.1]], np.float32)
MIDNIGHTS = pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Paris")
FRAMES = {
    **{kind: frame for kind, (frame, _) in COLUMNS.items() if kind != "a record batch"},
    **{kind: pd.DataFrame({"x": two}).iloc[[0, 1] * 10].assign(y=LABELS) for kind, two in TWO_CELLS.items()},
    "booleans": in_pandas(True, False),
    "digits": in_pandas("1", "2"),
    "numbers as levels": in_pandas(0.5, 2, "category"),
    "percentages": in_pandas("5%", "45%"),
    "an infinity": in_pandas(1.5, 2.5, float).fillna(np.inf),
    "midnights": in_pandas(*MIDNIGHTS, MIDNIGHTS.dtype),
    "zoned times": in_pandas(*MIDNIGHTS + pd.Timedelta("90min"), MIDNIGHTS.dtype),
    "dates as text": in_pandas("31/01/2024", "01/02/2024"),
    "vectors": in_pandas(*VECTORS),
    "vectors in polars": in_polars(*VECTORS.tolist(), pl.Array(pl.Float32, 2)),
    "an enum": in_polars("1", "2", pl.Enum(["2", "1"])),
    "objects in polars": in_polars(1, "b", pl.Object),
}


def posteriors(client, model, frame):
    predicted = client.predict(model, frame)
    return np.transpose([np.array(predicted[f"p_{each}"]) for each in model.classes])


def imported(client, estimator, folder):
    estimator.export(folder / "model.json")
    return client.import_model(folder / "model.json")


@pytest.mark.parametrize("kind", FRAMES)
def test_a_column_of_any_kind_is_learned_and_predicted_as_by_the_service(client, kind, tmp_path):
    frame = FRAMES[kind]
    dataset, inputs = (
        client.upload(frame),
        frame.select(["x"]) if isinstance(frame, pa.Table) else frame[["x"]],
    )
    recipe = {"algorithm": LR, "features": [dataset.columns[0].name]}
    ours = OddsmithClassifier(**recipe).fit(inputs, LABELS)
    found = ours.predict_proba(inputs)
    for model in (client.train(dataset, "y", **recipe), imported(client, ours, tmp_path)):
        assert found == approx(posteriors(client, model, frame), abs=1e-9)
    assert found[0, 0] > 0.5 > found[1, 0]
    assert (ours.predict_proba(inputs[:1]) == found[:1]).all()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("algorithm", [NB, LR, "auto"])
def test_a_whole_table_gives_the_services_recipe_effects_and_answers(client, algorithm, library, tmp_path):
    table = mixed(rows=300).assign(day=pd.date_range("2024", periods=300), member=np.arange(300) % 3 == 0)
    inputs = table.drop(columns="y")
    ours = OddsmithClassifier(algorithm).fit(library(inputs), table.y)
    theirs = client.train(client.upload(library(table)), "y", algorithm=algorithm)
    assert ours.recipe_ == theirs.recipe
    strays = inputs.assign(kind="K1 ", text="N/A", visits=-999, flag=True, size=inputs["size"].astype(str))
    # Two fits agree only as far as the solver goes, while one model agrees with itself to the last digits.
    for model, gap in ((theirs, 1e-6), (imported(client, ours, tmp_path), 1e-12)):
        for rows in (inputs, strays):
            assert ours.predict_proba(library(rows)) == approx(posteriors(client, model, rows), abs=gap)
    for effect, served in zip(ours.effects(), client.effects(model), strict=True):
        assert effect == served | {"points": [{"rows": None} | point for point in served["points"]]}
