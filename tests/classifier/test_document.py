"""A document with a right checksum may still be forged, and must then be refused or work."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.persistence import serialising
from oddsmith.classifier.persistence.document import Document, from_document, to_document
from oddsmith.classifier.recipe import resolving
from oddsmith.classifier.terms.family import Family
from oddsmith.classifier.terms.words import WordFamily
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, mixed, posteriors, predict, train

FAMILIES = {"weight": "binned", "text": {"family": "multinomial", "weighting": "tfidf"}}
RECIPES = [
    {"algorithm": NB, "missing": "level"},
    {"algorithm": LR},
    {"algorithm": LR, "smooth": ["size"], "interactions": [["size", "kind"]], "penalty": "learned"},
]
VALUES = [None, [], [[]], {}, -1, 3, "x", ["x", "x"], True, "auto", [["size", "size"]], ["kind"], ["text"]]
RELEASED = Path(__file__).parent.parent / "released"


def released_document(folder, name):
    exported = serialising.ExportedModel.model_validate_json(
        (RELEASED / folder / f"{name}.model.json").read_text()
    )
    arrays = {key: serialising._decode(key, array) for key, array in exported.arrays.items()}
    rows = json.loads((RELEASED / folder / "expected.json").read_text())["rows"][name]
    return Document(exported.model, arrays, exported.format_version), rows[:2]


def count_accepted(document, changes, rows):
    """Load each changed header. One that is not refused must predict, explain and give its effects."""
    accepted = 0
    for change in changes:
        try:
            model = from_document(Document(document.header | change, document.arrays, document.version))
        except InvalidInputError:
            continue
        accepted += 1
        for prediction in predict(model, *rows, explain=3):
            assert sum(prediction["posteriors"].values()) == approx(1)
        assert partial_effects(model)
    return accepted


def header_changes(header):
    recipe = header["recipe"]
    for value in VALUES:
        yield from ({field: value} for field in header)
        yield from ({"recipe": recipe | {field: value}} for field in recipe)


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_array_is_checked(recipe):
    document = to_document(train(mixed(), **recipe, families=FAMILIES, calibration="sigmoid"))
    for name, array in document.arrays.items():
        others = {key: each for key, each in document.arrays.items() if key != name}
        impossible = array + 10**6 if array.dtype.kind == "i" else array * np.nan
        for arrays in (others, others | {name: array[1:]}, others | {name: impossible}):
            with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
                from_document(Document(document.header, arrays))


@pytest.mark.parametrize("recipe", RECIPES[::2])
def test_no_field_of_a_header_or_a_term_can_break_prediction(recipe):
    document = to_document(train(mixed(), **recipe, families=FAMILIES))
    rows, terms = [{"size": 1.5, "kind": "a", "text": "red"}], document.header["terms"]
    of_terms = [
        {"terms": [*terms[:at], term | {field: value}, *terms[at + 1 :]]}
        for at, term in enumerate(terms)
        for field in term
        for value in (*VALUES, *(each.get(field) for each in terms))
    ]
    for changes in (list(header_changes(document.header)), of_terms):
        assert 0 < count_accepted(document, changes, rows) < len(changes) / 2


@pytest.mark.parametrize(("folder", "name"), [("format-1", "bayes"), ("format-2", "curves")])
def test_no_field_of_a_released_header_can_break_prediction(folder, name):
    document, rows = released_document(folder, name)
    changes = list(header_changes(document.header))
    assert 0 < count_accepted(document, changes, rows) < len(changes) / 2


def test_a_model_stores_each_term_with_its_options():
    frame = mixed()[["size", "weight", "kind", "text", "y"]]
    model = train(frame, LR, families=FAMILIES, smooth=["size"], interactions=[["kind", "size"]])
    words = {"tokens": "words", "ngrams": [1, 1], "weighting": "tfidf", "min_count": 1}
    words |= {"kind": "multinomial", "columns": ["text"]}
    assert to_document(model).header["terms"] == [
        {"kind": "gaussian", "columns": ["weight"], "variance_floor": 0.001},
        {"kind": "binned", "columns": ["weight"], "missing_is_level": False, "bins": 10},
        {"kind": "categorical", "columns": ["kind"], "missing_is_level": True},
        words,
        {"kind": "missing", "columns": ["text"], "of": words},
        {"kind": "spline", "columns": ["size"]},
        {"kind": "interaction", "columns": ["size", "kind"], "numbers": 1, "pairs": [["kind", "size"]]},
    ]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_stored_model_does_not_depend_on_how_recipes_are_resolved(monkeypatch, recipe):
    model = train(mixed(), **recipe, families=FAMILIES)
    exported = serialising.export(model)
    monkeypatch.setattr(resolving, "resolve", None)
    for family in (*Family.__subclasses__(), *WordFamily.__subclasses__()):
        monkeypatch.setattr(family, "for_column", None)
        monkeypatch.setattr(family, "terms", None)
    assert posteriors(serialising.read_export(exported), mixed()) == approx(posteriors(model, mixed()))


def test_an_indicator_cannot_bring_a_term_that_the_model_lacks():
    document = to_document(train(mixed()[["size", "y"]], NB, missing="level"))
    line, indicator = document.header["terms"]
    forged = indicator | {"of": {"kind": "poisson", "columns": ["size"]}}
    header = document.header | {"terms": [line, forged], "lexicons": [[], []]}
    with pytest.raises(InvalidInputError, match="not of one of its terms"):
        from_document(Document(header, document.arrays))


def test_a_list_of_terms_is_checked():
    document = to_document(train(mixed(), NB, families=FAMILIES, missing="level"))
    first, indicator, *others = document.header["terms"]
    nested = indicator | {"of": indicator}
    spline = {"kind": "spline", "columns": first["columns"]}
    for terms in (
        [],
        others,
        [indicator, first, *others],
        [first, nested, *others],
        [spline, indicator, *others],
    ):
        with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
            from_document(Document(document.header | {"terms": terms}, document.arrays))


@pytest.mark.parametrize("change", [{"kind": "poisson"}, {"columns": ["nowhere"]}, {"position": 99}])
def test_the_manifest_of_format_2_is_checked(change):
    document, _ = released_document("format-2", "curves")
    first, *others = document.header["features"]
    for manifest in ([first | change, *others], others, [first, first, *others]):
        with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
            from_document(Document(document.header | {"features": manifest}, document.arrays, 2))
