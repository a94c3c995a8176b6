"""A document with a right checksum may still be forged, and must then be refused or work."""

import contextlib

import numpy as np
import pytest

from oddsmith.classifier.persistence import serialising
from oddsmith.classifier.persistence.document import Document
from oddsmith.classifier.persistence.writing import to_document
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, mixed, posteriors, train

FAMILIES = {"weight": "binned", "text": {"family": "multinomial", "weighting": "tfidf"}}
RECIPES = [
    {"algorithm": NB},
    {"algorithm": LR},
    {"algorithm": LR, "smooth": ["size"], "interactions": [["size", "kind"]], "penalty": "learned"},
]


def forged(monkeypatch, model, document):
    monkeypatch.setattr(serialising, "FORMAT_VERSION", document.version)
    monkeypatch.setattr(serialising, "to_document", lambda _: document)
    return serialising.read_export(serialising.export(model))


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_array_is_checked(monkeypatch, recipe):
    model = train(mixed(), **recipe, families=FAMILIES, calibration="sigmoid")
    document = to_document(model)
    for name, array in document.arrays.items():
        others = {key: each for key, each in document.arrays.items() if key != name}
        impossible = array + 10**6 if array.dtype.kind == "i" else array * np.nan
        for arrays in (others, others | {name: array[1:]}, others | {name: impossible}):
            with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
                forged(monkeypatch, model, Document(document.header, arrays))


@pytest.mark.parametrize(
    "value", [None, [], [[]], {}, -1, "x", ["x", "x"], True, "auto", [["size", "size"]], ["kind"]]
)
@pytest.mark.parametrize("recipe", RECIPES[::2])
@pytest.mark.parametrize("version", [2, 3])
def test_no_header_field_can_break_prediction(monkeypatch, value, recipe, version):
    model = train(mixed(), **recipe, families=FAMILIES)
    document = to_document(model)
    header, recipe = document.header, document.header["recipe"]
    changes = [{field: value} for field in header] + [{"recipe": recipe | {field: value}} for field in recipe]
    for change in changes:
        with contextlib.suppress(InvalidInputError):
            copy = forged(monkeypatch, model, Document(header | change, document.arrays, version))
            assert posteriors(copy, mixed()[:3]).sum(axis=1) == pytest.approx(1)


def test_a_model_lists_its_features():
    listed = to_document(train(mixed()[["weight", "text", "y"]], LR, families=FAMILIES)).header["features"]
    assert [tuple(each.values()) for each in listed] == [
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
    document = to_document(model)
    first, *others = document.header["features"]
    for manifest in ([first | change, *others], others, [first, first, *others]):
        with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
            forged(monkeypatch, model, Document(document.header | {"features": manifest}, document.arrays))
