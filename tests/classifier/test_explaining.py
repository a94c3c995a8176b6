"""Explanations that agree with their posteriors, and that are made of words."""

import math

import numpy as np
import pytest
from pytest import approx

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.readers.tokens import summed_into_words
from tests.classifier.tables import LR, NB, mixed, predict, records, train


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("classes", [2, 4])
def test_calibrated_log_odds_are_those_of_the_posteriors(calibration, classes):
    table = mixed(rows=120, classes=classes)
    for each in predict(train(table, NB, calibration=calibration), *records(table), explain=0):
        why, posteriors = each["explanation"], each["posteriors"]
        own, rival = posteriors.pop(why["for"]), posteriors[why["against"]]
        assert rival == max(posteriors.values())
        assert why["calibrated_log_odds"] == (approx(math.log(own / rival)) if own and rival else None)
        assert classes == 2 or (why["for"] == each["label"] and own >= rival)


def test_a_cell_that_gives_no_evidence_is_no_reason():
    model = train(mixed(rows=120, gaps=0).drop(columns="text"), LR)
    for each in predict(model, *({"size": size} for size in range(-30, 60, 5)), reasons=9):
        assert {reason["feature"] for reason in each["reasons"]} <= {"size"}


def test_an_ngram_is_shared_by_its_letters_and_its_occurrences():
    scores = np.array([[3.0], [10], [200], [1000]])
    words, found = summed_into_words("Card  HAS a", ["rd h", "s a", " ", "a"], scores)
    assert words == ["card", "has", "a"]
    assert found[:, 0] == approx([2 + 100 + 1000 / 3, 1 + 5 + 100 + 1000 / 3, 5 + 1000 / 3])


@pytest.mark.parametrize(
    ("algorithm", "family"),
    [
        (NB, {"family": "multinomial"}),
        (NB, {"family": "bernoulli"}),
        (LR, {"family": "multinomial", "weighting": "tfidf"}),
    ],
)
def test_characters_are_explained_by_words_and_still_add_up(algorithm, family):
    table = mixed(rows=40, gaps=0)[["text", "y"]]
    model = train(table, algorithm, families={"text": family | {"tokens": "characters", "ngrams": [1, 4]}})
    rows = [*records(table[["text"]]), {"text": " W1\tw2  w1! "}, {"text": " "}]
    for row, each in zip(rows, predict(model, *rows, explain=100), strict=True):
        why = each["explanation"]
        assert {term["value"] for term in why["contributions"]} <= set(row["text"].lower().split())
        total = sum(term["log_odds"] for term in why["contributions"])
        feature, inputs = model.features[0], Predictor(model).score([row]).inputs
        by_class = feature.effect.by_column(feature.transform(inputs))[0, :, 0]
        favoured, rival = (model.classes.index(why[side]) for side in ("for", "against"))
        assert total == approx(by_class[favoured] - by_class[rival])


def test_a_script_with_no_spaces_keeps_its_ngrams():
    words, found = summed_into_words("退款 ok", ["退款", "ok"], np.array([[1.0], [2]]))
    assert {word: size for word, (size,) in zip(words, found.tolist(), strict=True) if size} == {
        "退款": 1,
        "ok": 2,
    }
