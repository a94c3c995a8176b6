"""A request gets the very same reply, whichever others it is scored with."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.errors import InvalidInputError
from oddsmith.service.models.served import Served
from oddsmith.service.predictions.reading import RawRequest
from oddsmith.service.predictions.routes import NO_OPTIONS
from oddsmith.service.predictions.schemas import PredictOptions
from oddsmith.service.predictions.service import predict
from oddsmith.tabular.schema import Column
from tests.classifier.tables import LR, NB, mixed, records, train

TABLE = mixed(rows=90)
ROWS = records(TABLE.drop(columns="y"))
BAD = ROWS[0] | {"size": "large"}
ASKED = [
    *({"rows": [row]} for row in ROWS[:20]),
    {"rows": []},
    {"rows": ROWS[20:25]},
    {"rows": [ROWS[1] | {"extra": 1}]},
    {"rows": [ROWS[2] | {"extra": 2}], "id_column": "extra"},
    {"rows": [{"SIZE": 1e9, "kind": "never seen"}]},
    *({"rows": [row], option: 2} for row in ROWS[:2] for option in ("top", "explain", "reasons")),
    {"rows": ROWS[:2], "decision": {"rule": "min_confidence", "confidence": 0.99}},
    {"rows": ROWS[:2], "on_error": "row"},
    {"rows": [ROWS[3], BAD, 7], "on_error": "row"},
]
TFIDF = {"text": {"family": "multinomial", "weighting": "tfidf", "tokens": "characters", "ngrams": [1, 3]}}


@pytest.mark.parametrize(
    ("algorithm", "recipe"),
    [
        (NB, {}),
        (LR, {"families": TFIDF, "calibration": "temperature"}),
        (LR, {"smooth": True, "interactions": [["size", "kind"]]}),
    ],
)
def test_each_call_gets_what_it_would_alone(algorithm, recipe):
    model = Served("mod_1", None, None, b"", Predictor(train(TABLE, algorithm, **recipe)))
    calls = [RawRequest(orjson.dumps(body), False, NO_OPTIONS) for body in ASKED]
    calls.append(RawRequest(b"size,kind\n1,k1\n2,k2,k3\n", True, PredictOptions(on_error="row")))
    calls = [calls[at] for at in np.random.default_rng(0).permutation(len(calls))]
    assert predict(model, calls) == [predict(model, [call])[0] for call in calls]


@pytest.mark.parametrize("cell", [True, "large", [1], 10**400, float("inf")])
def test_a_number_is_refused_among_many_as_it_is_alone(cell):
    predictor = Predictor(train(TABLE, LR))
    with pytest.raises(InvalidInputError, match='Row 9, column "size"'):
        predictor.predict([*ROWS[:8], ROWS[8] | {"size": cell}])


def test_side_by_side_over_http(api):
    api.post(
        "/models",
        name="batched",
        dataset=api.upload(TABLE, types="text:text")["id"],
        target="y",
        algorithm=LR,
    )

    def ask(body):
        reply = api.http.post("/models/batched/predict", json=body)
        return reply.status_code, reply.content

    bodies = [*ASKED, {"rows": [BAD]}, {"rows": [ROWS[0], {"nothing": 1}]}]
    alone = list(map(ask, bodies))
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(ask, bodies * 5)) == alone * 5
    assert [status for status, _ in alone] == [200] * len(ASKED) + [422, 422]


@given(
    st.lists(
        st.none() | st.integers(-(2**80), 2**80) | st.floats(allow_infinity=False), min_size=4, max_size=9
    )
)
def test_numbers_are_read_among_many_as_they_are_alone(cells):
    reader, rows = NumberReader((Column("x", "number"),)), [{"x": cell} for cell in cells]
    assert repr(reader.from_rows(rows)[0].tolist()) == repr([reader.from_rows([row]).item() for row in rows])
