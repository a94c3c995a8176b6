"""A document with a right checksum may still be forged, and must then be refused or work."""

import contextlib

import numpy as np
import pytest

from oddsmith.classifier import serialising
from oddsmith.classifier.document import Document, to_document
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
