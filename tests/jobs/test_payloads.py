"""A job that a release queued is read as it was meant, and is written in the same words today."""

import json

import pytest

from oddsmith.service.worker import JOB_KINDS

DATASET, MODEL, TARGET = {"dataset": "d"}, {"model": "m"}, {"target": "y"}
RELEASED = {
    "upload": ({"name": "d", "delimiter": ";"}, DATASET),
    "append": ({"ref": "d", "options": {"key": "id"}}, DATASET),
    "select": ({"ref": "d", "request": {"where": {"x": {"in": [1, "a"]}}}}, DATASET),
    "train": ({"name": "m", "default_encoder": None} | DATASET | TARGET, DATASET | MODEL | TARGET),
    "update": ({"ref": "m", "request": {"decision": None}}, MODEL),
    "retrain": ({"ref": "m", "request": {"dataset": "d", "add": [{"y": "a"}]}}, DATASET | MODEL),
    "import": ({"name": "m", "promote": False}, MODEL),
    "score": ({"ref": "m", "request": DATASET}, DATASET | MODEL),
    "cross-validation": ({"default_encoder": "mini"} | DATASET | TARGET, DATASET | TARGET),
    "test": ({"live": "mod_1"} | DATASET | MODEL, DATASET | MODEL),
    "predictions": ({"predicted": "p"} | DATASET | TARGET, DATASET | TARGET),
    "traffic": ({"model": "m", "request": {"labelled": True}}, MODEL),
    "drift_check": (DATASET | MODEL, DATASET | MODEL),
    "monitor": ({"name": "m"}, MODEL),
}


@pytest.mark.parametrize("kind", JOB_KINDS, ids=lambda kind: kind.name)
def test_a_released_payload_keeps_its_fields_and_its_subject(kind):
    stored, subject = RELEASED[kind.name]
    payload = kind.payload_type.model_validate_json(json.dumps(stored))
    assert json.loads(payload.model_dump_json(exclude_unset=True, by_alias=True)) == stored
    found = kind.subject(payload)
    assert found.pop("recipe", {}).keys() <= {"target", "decision", "predicted"}
    assert found == subject
