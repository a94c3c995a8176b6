"""A document with a right checksum may still be forged, and must then be refused or work."""

import contextlib

import numpy as np
import pytest

from oddsmith.classifier.features.sets import build_features
from oddsmith.classifier.persistence import serialising, writing
from oddsmith.classifier.persistence.document import Document
from oddsmith.classifier.persistence.writing import to_document
from oddsmith.classifier.task import task
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, mixed, posteriors, train

FAMILIES = {"weight": "binned", "text": {"family": "multinomial", "weighting": "tfidf"}}


def forged(monkeypatch, model, document):
    monkeypatch.setattr(serialising, "to_document", lambda _: document)
    return serialising.read_export(serialising.export(model))


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_every_array_is_checked(monkeypatch, algorithm):
    model = train(mixed(), algorithm, families=FAMILIES, calibration="sigmoid")
    document = to_document(model)
    for name, array in document.arrays.items():
        others = {key: each for key, each in document.arrays.items() if key != name}
        impossible = array + 10**6 if array.dtype.kind == "i" else array * np.nan
        for arrays in (others, others | {name: array[1:]}, others | {name: impossible}):
            with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
                forged(monkeypatch, model, Document(document.header, arrays))


@pytest.mark.parametrize("value", [None, [], [[]], {}, -1, "x", ["x", "x"]])
def test_no_header_field_can_break_prediction(monkeypatch, value):
    model = train(mixed(), NB, families=FAMILIES)
    document = to_document(model)
    header, recipe = document.header, document.header["recipe"]
    changes = [{field: value} for field in header] + [{"recipe": recipe | {field: value}} for field in recipe]
    for change in changes:
        with contextlib.suppress(InvalidInputError):
            copy = forged(monkeypatch, model, Document(header | change, document.arrays))
            assert posteriors(copy, mixed()[:3]).sum(axis=1) == pytest.approx(1)


def with_manifest(monkeypatch, model):
    with monkeypatch.context() as patch:
        patch.setattr(writing, "implied_manifest", lambda *_: None)
        return to_document(model)


def test_only_a_model_that_format_1_cannot_hold_lists_its_features(monkeypatch):
    model = train(mixed()[["weight", "text", "y"]], LR, families=FAMILIES)
    plain, listed = to_document(model), with_manifest(monkeypatch, model)
    assert (plain.version, "features" in plain.header) == (1, False)
    assert listed.version == 2
    assert [tuple(each.values()) for each in listed.header["features"]] == [
        ("gaussian", ["weight"], 0, 0),
        ("binned", ["weight"], 1, 0),
        ("multinomial", ["text"], 2, 1),
        ("missing", ["text"], 3, 1),
    ]


@pytest.mark.parametrize(
    "change",
    [{"kind": "poisson"}, {"columns": ["nowhere"]}, {"position": 99}, {"lexicon": -1}, {"lexicon": 99}],
)
def test_a_manifest_is_checked(monkeypatch, change):
    model = train(mixed(), LR, families=FAMILIES)
    document = with_manifest(monkeypatch, model)
    first, *others = document.header["features"]
    for manifest in ([first | change, *others], others, [first, first, *others]):
        with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
            forged(monkeypatch, model, Document(document.header | {"features": manifest}, document.arrays))


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_format_1_is_written_alike_whatever_the_order_of_features(monkeypatch, algorithm):
    usual = to_document(train(mixed(), algorithm, families=FAMILIES))
    monkeypatch.setattr(task, "build_features", lambda *arguments: build_features(*arguments)[::-1])
    reordered = to_document(train(mixed(), algorithm, families=FAMILIES))
    assert reordered.header["lexicons"] == usual.header["lexicons"]
    assert list(reordered.arrays) == list(usual.arrays)
    for name, array in usual.arrays.items():
        assert reordered.arrays[name] == pytest.approx(array, abs=1e-7)
