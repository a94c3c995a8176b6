"""Vectors, a user's own or an encoder's, and characters beside words. The laws hold for them too."""

import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from pytest import approx
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from oddsmith.classifier import training
from oddsmith.classifier.drift.comparing import compare_periods
from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.persistence.document import from_document, to_document
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task import task
from oddsmith.engine.progress import no_progress
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import (
    LR,
    NB,
    Synonyms,
    cross_validate,
    held_out,
    mixed,
    posteriors,
    predict,
    table,
    train,
)

TFIDF = {"family": "multinomial", "weighting": "tfidf"}


def cloud(seed=0, rows=90, classes=3):
    """Correlated dimensions, of very different spreads."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % classes
    vectors = (random.normal(size=(rows, 5)) + random.normal(labels)[:, None]) * [1, 5, 0.01, 2, 1] + 7
    return vectors, labels


def framed(vectors, labels):
    return pd.DataFrame(
        {"vector": list(map(json.dumps, vectors.tolist())), "y": [f"c{each}" for each in labels]}
    )


def fitted(design, labels):
    return LogisticRegression(tol=1e-10, max_iter=5000).fit(design, labels).predict_proba(design)


def paraphrases(rows=60, seed=0):
    """Only the first two letters of a word tell its class, and no word comes twice."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % 3
    stems = np.array([["ab", "cd"], ["ba", "dc"], ["ad", "cb"]])

    def word(label):
        return random.choice(stems[label]) + "".join(random.choice(list("abcd"), 12))

    return pd.DataFrame({"text": [f"{word(each)} {word(each)}" for each in labels], "y": labels})


@pytest.mark.parametrize("classes", [2, 3])
def test_in_a_regression_the_dimensions_share_one_scale(classes):
    vectors, labels = cloud(classes=classes)
    expected = fitted(vectors / np.sqrt(vectors.var(axis=0).mean()), labels)
    for frame in (framed(vectors, labels), framed(vectors * 1e-30, labels)):
        assert posteriors(train(frame, LR), frame) == approx(expected, abs=1e-5)


def test_naive_bayes_gives_each_dimension_a_normal_distribution():
    vectors, labels = cloud()
    frame, expected = (
        framed(vectors, labels),
        GaussianNB(var_smoothing=0).fit(vectors, labels).predict_proba(vectors),
    )
    assert posteriors(train(frame, NB), frame) == approx(expected)


def test_folds_of_complete_vectors_share_a_design_and_equal_training_afresh():
    frame = framed(*cloud()).assign(fold=np.arange(90) // 30)
    found = held_out(cross_validate(frame, LR, {"method": "column", "column": "fold"}))
    assert found[:30] == approx(posteriors(train(frame[30:], LR, exclude=["fold"]), frame[:30]), abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_vectors_strength_is_the_deviation_of_its_scores(classes):
    frame = framed(*cloud(classes=classes))
    model = train(frame, LR)
    logs = np.log(posteriors(model, frame))
    (effect,) = partial_effects(model, 1)
    assert effect.strength == approx((logs[:, 1] - logs.mean(axis=1)).std() * (2 if classes == 2 else 1))
    assert (effect.shape.is_exact, effect.points()) == (False, [])


@pytest.mark.parametrize("recipe", [{"algorithm": LR}, {"algorithm": NB, "missing": "level"}])
def test_a_vector_is_one_contribution_and_one_reason_with_no_value(recipe):
    frame = framed(*cloud())
    frame.loc[:6:3, "vector"] = None
    (found,) = predict(train(frame, **recipe), {"vector": [11, 27, 7.04, 15, 11]}, explain=9, reasons=9)
    (term,), (reason,) = found["explanation"]["contributions"], found["reasons"]
    assert term == {
        "feature": "vector",
        "value": None,
        "vector": True,
        "log_odds": approx(reason["log_odds"]),
    }
    assert reason["value"] is None


def test_auto_gives_a_vector_no_curve_pair_or_bins():
    frame = mixed(rows=90).assign(vector=framed(*cloud()).vector)
    recipe = train(frame, "auto").recipe
    assert recipe.families["vector"].family == "gaussian" and "vector" not in dict(recipe.term_columns)


@pytest.mark.parametrize(
    "recipe",
    [
        {"families": {"vector": "categorical"}},
        {"families": {"vector": "multinomial"}},
        {"smooth": ["vector"]},
        {"interactions": [["vector", "size"]]},
        {"target": "vector"},
        {"group_column": "vector"},
        {"weight_column": "vector"},
    ],
)
def test_a_vector_is_refused_where_one_value_is_needed(recipe):
    with pytest.raises(InvalidInputError, match=r'"vector".* vector'):
        train(framed(*cloud()).assign(size=np.arange(90) / 7), LR, **recipe)


@pytest.mark.parametrize("keep_words", [True, False])
def test_beside_tfidf_an_encoders_vector_has_a_total_variance_of_two(keep_words):
    frame = mixed(gaps=0)[["text", "y"]]
    vectors = Synonyms().encode(None, frame.text, 0).vectors.astype(float)
    design = vectors * np.sqrt(2 / vectors.var(axis=0).sum())
    if keep_words:
        design = np.hstack([design, TfidfVectorizer(sublinear_tf=True).fit_transform(frame.text).toarray()])
    model = train(frame, LR, encoder="synonyms", keep_words=keep_words, families={"text": TFIDF})
    assert posteriors(model, frame) == approx(fitted(design, frame.y), abs=1e-5)
    terms = predict(model, {"text": "w1 w2"}, explain=9)[0]["explanation"]["contributions"]
    assert {term["value"] for term in terms} == ({None, "w1", "w2"} if keep_words else {None})


def test_characters_beside_words_are_a_second_tfidf():
    frame = mixed(gaps=0)[["text", "y"]]
    bags = (
        TfidfVectorizer(sublinear_tf=True, **each)
        for each in ({}, {"analyzer": "char", "ngram_range": (2, 4)})
    )
    expected = fitted(sparse.hstack([bag.fit_transform(frame.text) for bag in bags]), frame.y)
    model = train(frame, LR, families={"text": TFIDF | {"character_ngrams": [2, 4]}})
    assert posteriors(model, frame) == approx(expected, abs=1e-5)


def test_auto_compares_words_vectors_and_both_and_its_recipe_gives_the_same_model():
    frame = paraphrases()
    model = train(table(frame, default_encoder="synonyms"), "auto")
    tried = {each.features for each in model.candidates}
    assert {
        "tf-idf of words",
        "the encoder's vectors in place of words",
        "tf-idf of words, the encoder's vectors beside them",
    } <= tried
    assert model.recipe.encoder == "synonyms"
    again = train(frame, **model.recipe.model_dump(exclude_none=True))
    assert np.array_equal(posteriors(again, frame), posteriors(model, frame))


def test_auto_leaves_out_vectors_that_add_nothing():
    frame = mixed(rows=150, gaps=0)[["text", "y"]]
    frame["text"] = frame.text.str.replace("w", "zz")
    model = train(table(frame, default_encoder="synonyms"), "auto")
    assert any("encoder" in each.features for each in model.candidates)
    assert model.encoder is None and "encoder" not in model.recipe.model_dump()


@pytest.mark.parametrize(
    ("asked", "never"),
    [({"encoder": False}, "encoder"), ({"keep_words": True}, "in place"), ({"keep_words": False}, "tf-idf")],
)
def test_what_is_asked_binds_auto(asked, never):
    model = train(table(paraphrases(), default_encoder="synonyms"), "auto", **asked)
    assert not any(never in each.features for each in model.candidates)
    assert model.recipe.keep_words == asked.get("keep_words")


def test_a_named_encoder_is_in_every_candidate():
    assert all("encoder" in each.features for each in train(mixed(), "auto", encoder="synonyms").candidates)


def test_auto_says_when_there_is_too_much_text_to_try_an_encoder_on(monkeypatch):
    monkeypatch.setattr(task, "_MOST_TOKENS_TRIED", 10)
    model = train(table(paraphrases(), default_encoder="synonyms"), "auto")
    assert model.encoder is None and any("encoder" in each.features for each in model.skipped)


def test_a_named_algorithm_uses_no_encoder_unasked():
    assert train(table(paraphrases(), default_encoder="synonyms"), LR).encoder is None


def test_an_encoder_reads_phrases_that_were_typed_as_levels():
    frame = pd.DataFrame(
        {"subject": [f"ab{at % 2 * 'x'} order number{at % 24}" for at in range(60)], "y": np.arange(60) % 2}
    )
    source = table(frame)
    assert source.columns[0].type == "category"
    assert train(source, LR, encoder="synonyms").spec.terms[-1].kind == "embedding"
    with pytest.raises(InvalidInputError, match="no feature is a text"):
        train(mixed().drop(columns="text"), LR, encoder="synonyms")


@pytest.mark.parametrize(
    ("algorithm", "recipe", "fault"),
    [
        (NB, {"encoder": "synonyms"}, "does not use it"),
        (LR, {"keep_words": False}, "Name one"),
        ("auto", {"encoder": False, "keep_words": False}, "Name one"),
        (LR, {"encoder": True}, "GET /encoders"),
        (
            LR,
            {"families": {"text": TFIDF | {"tokens": "characters", "character_ngrams": [1, 2]}}},
            "beside words",
        ),
    ],
)
def test_a_recipe_that_contradicts_itself_is_refused(algorithm, recipe, fault):
    with pytest.raises(ValidationError, match=fault):
        train(mixed(), algorithm, **recipe)


def test_a_drift_check_sees_a_new_topic_that_leaves_the_scores_alone():
    random = np.random.default_rng(0)

    def rows(count, new=0.0):
        labels, vectors = np.arange(count) % 2, random.normal(size=(count, 30))
        vectors[:, 0] += 4 * labels
        vectors[random.random(count) < new, 1:] *= 1.4
        return framed(vectors.round(3), labels)

    before = rows(1000)
    model = train(before, LR, l2=100)
    reference = describe_reference(model, table(before), no_progress, cross_fit=True)
    after = table(pd.concat([rows(8000), rows(200, new=0.3)]))
    moved = compare_periods(model, reference, after, np.arange(8200) // 200, np.zeros(8200, bool))
    assert np.flatnonzero(moved.drifted).tolist() == [40]
    assert not moved.scores.moved[40]


def test_auto_tries_characters_before_it_keeps_vectors():
    """The vectors see half of the code that tells the class, and words none of it."""
    random, labels = np.random.default_rng(0), np.arange(200) % 4
    codes = [("abx", "aby", "cdx", "cdy")[each] + str(random.integers(10**6)) for each in labels]
    model = train(
        table({"text": [f"see {code}" for code in codes], "y": labels}, default_encoder="synonyms"), "auto"
    )
    assert model.encoder is None and any(
        "characters" in each.features and each.algorithm == LR for each in model.candidates
    )


def test_under_auto_a_named_encoder_reads_repeated_sentences_and_shows_progress():
    random = np.random.default_rng(0)
    sentences = [" ".join(random.choice(["ab", "cd", "ef", "gh", "ij"], 6)) for _ in range(30)]
    frame, shares = pd.DataFrame({"subject": sentences * 8, "y": list(random.integers(2, size=30)) * 8}), []
    model = training.train(
        table(frame), Recipe(target="y", encoder="synonyms", keep_words=True), shares.append
    )
    assert model.encoder is not None
    assert shares[1] == approx(0.475)


def test_an_unpenalised_fit_takes_missing_vectors():
    vectors, labels = cloud(classes=2)
    frame = framed(vectors, labels)
    frame.loc[:9, "vector"] = None
    vectors[:10] = vectors[10:].mean(axis=0)
    design = np.column_stack([(vectors - 7) / vectors.std(axis=0), np.arange(90) < 10])
    expected = (
        LogisticRegression(C=np.inf, tol=1e-10, max_iter=5000).fit(design, labels).predict_proba(design)
    )
    assert posteriors(train(frame, LR, l2=0), frame) == approx(expected, abs=1e-5)
    assert held_out(cross_validate(frame, LR, l2=0)).sum(axis=1) == approx(1)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["columns"][0].update(dimensions=None),
        lambda header: header["columns"][1].update(dimensions=-5),
        lambda header: header["columns"][2].update(type="vector", dimensions=3),
        lambda header: header["target"].update(type="vector", dimensions=3),
        lambda header: header["recipe"].update(encoder=None),
        lambda header: header["terms"][-1]["encoder"].update(dimensions=9),
    ],
)
def test_a_document_whose_vectors_make_no_sense_is_refused(change):
    frame = mixed(rows=90).assign(vector=framed(*cloud()).vector)
    document = to_document(train(frame, LR, features=["vector", "size", "text"], encoder="synonyms"))
    change(document.header)
    with pytest.raises(InvalidInputError, match="not a whole Oddsmith model"):
        from_document(document)
