import warnings

import pytest
from pydantic import ValidationError

from oddsmith.errors import InvalidInputError, TooLargeError
from oddsmith.service.datasets.schemas import SelectRequest
from oddsmith.service.evaluations.requests import CrossValidationRequest, Gate
from oddsmith.service.inference_protocol.schemas import InferenceRequest
from oddsmith.service.jobs.attempt import RefPayload
from oddsmith.service.models.schemas import UpdateRequest
from oddsmith.service.retraining.schemas import RetrainRequest
from oddsmith.service.web.bodies import MAX_CONTAINERS, parse_json
from oddsmith.service.web.validation import validated
from tests.service import problem

RECIPE = {"dataset": "messages", "target": "label"}


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"resampling": {"folds": 5}}, 'Field "resampling" has no "method". Give one of "kfold", "holdout",'),
        ({"decision": {"rule": "best"}}, 'has the "rule" "best". Give one of "max_posterior",'),
        ({"resampling": {"method": "kfold", "folds": 1e30}}, '"resampling.folds" is out of range'),
        ({"resampling": {"method": "kfold", "folds": "five"}}, '"resampling.folds" must be a whole number.'),
        ({"resampling": {"method": "kfold", "folds": 1}}, '"resampling.folds" must be at least 2.'),
        ({"decision": {"rule": "min_loss", "loss": {"a": {"b": 1e200}}}}, "must be at most 1e+100."),
        ({"algoritm": "auto"}, 'Field "algoritm" is not known here. Did you mean "algorithm"?'),
        ({"resampling": {"method": "kfold", "Fold": 5}}, 'Did you mean "folds"?'),
        ({"resampling": {"method": "holdout", "folds": 5}}, 'The fields are "'),
        ({"families": {"text": {"family": "multinomial", "ngram": [1, 2]}}}, 'Did you mean "ngrams"?'),
    ],
)
def test_a_fault_says_what_would_do(options, sentence):
    with pytest.raises(InvalidInputError) as raised:
        validated(CrossValidationRequest, RECIPE | options)
    assert sentence in raised.value.detail


def test_routes_suggest_fields_whoever_parses_the_body(api):
    assert 'Did you mean "promote"?' in api.refused("/models", **RECIPE, promot=False)
    assert 'Did you mean "explain"?' in api.refused("/models/spam-demo/predict", rows=[], explian=1)


@pytest.mark.parametrize(
    ("body", "is_hinted"), [("text\nhello\n", True), ('"text"\n"hi"\n', True), ('{"rows": [', False)]
)
def test_unlabelled_csv_gets_a_hint(api, body, is_hinted):
    detail = problem(api.http.post("/models/spam-demo/predict", content=body))["detail"]
    assert ("Content-Type: text/csv" in detail) == is_hinted


def test_cells_pass_through_a_jobs_payload_exactly_and_quietly():
    row = {"whole": 3, "long": 2**63 + 1, "real": 3.0, "text": "3", "yes": True, "gap": None, "list": [1]}
    payload = validated(RefPayload[UpdateRequest], {"ref": "m", "request": {"learn": [row]}})
    with warnings.catch_warnings(action="error"):
        stored = payload.model_dump_json(exclude_unset=True)
    assert repr(RefPayload[UpdateRequest].model_validate_json(stored).request.learn) == repr([row])


WRONG_ITEMS, WRONG_ENTRIES = [None] * 5000, {str(n): [] for n in range(5000)}


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (CrossValidationRequest, RECIPE | {"features": WRONG_ITEMS, "interactions": WRONG_ITEMS}),
        (CrossValidationRequest, RECIPE | {"families": WRONG_ENTRIES, "priors": WRONG_ENTRIES}),
        (CrossValidationRequest, RECIPE | {"decision": {"rule": "min_loss", "loss": {"a": WRONG_ENTRIES}}}),
        (CrossValidationRequest, RECIPE | {"decision": {"rule": "threshold", **WRONG_ENTRIES}}),
        (CrossValidationRequest, RECIPE | WRONG_ENTRIES),
        (Gate, {"min": WRONG_ENTRIES}),
        (SelectRequest, {"where": WRONG_ENTRIES, "columns": WRONG_ITEMS}),
        (InferenceRequest, {"inputs": WRONG_ITEMS}),
        (RetrainRequest, {"add": WRONG_ITEMS}),
    ],
)
def test_a_body_is_given_up_within_a_hundred_faults(schema, body):
    with pytest.raises(ValidationError) as raised:
        schema.model_validate(body)
    assert raised.value.error_count() <= 100


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (RetrainRequest, {"add": [1] * 10_001}),
        (UpdateRequest, {"learn": [1] * 6000, "forget": [1] * 6000}),
        (SelectRequest, {"where": dict.fromkeys(map(str, range(100_001)), 1)}),
    ],
)
def test_a_body_is_counted_before_it_is_validated(schema, body):
    with pytest.raises(TooLargeError, match="limit is"):
        validated(schema, body)


def test_a_cell_of_very_many_lists_is_refused():
    with pytest.raises(TooLargeError, match="lists and objects"):
        parse_json(b'{"rows": [{"x": [%s[]]}]}' % (b"[]," * MAX_CONTAINERS))
