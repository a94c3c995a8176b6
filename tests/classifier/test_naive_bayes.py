"""Naive Bayes against scikit-learn, scipy and worked examples."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats
from sklearn import datasets, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from oddsmith.errors import InvalidInputError
from tests.classifier.tables import NB, codes, mixed, posteriors, predict, train

FULL = mixed(gaps=0, rows=90)


def test_gaussian_agrees_with_scikit_learn():
    wine = datasets.load_wine(as_frame=True)
    peer = naive_bayes.GaussianNB(var_smoothing=0).fit(wine.data, wine.target)
    model = train(wine.data.assign(y=wine.target), NB)
    assert posteriors(model, wine.data) == approx(peer.predict_proba(wine.data), abs=1e-10)
    own = np.arange(len(wine.target)), wine.target
    assert model.fit_report.log_likelihood == approx(peer.predict_joint_log_proba(wine.data)[own].sum())
    assert model.fit_report.conditional_log_likelihood == approx(peer.predict_log_proba(wine.data)[own].sum())


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ({"family": "bernoulli", "threshold": 7}, naive_bayes.BernoulliNB(alpha=0.3, binarize=7)),
        ("multinomial", naive_bayes.MultinomialNB(alpha=0.3)),
    ],
)
def test_digits_agree_with_scikit_learn(family, peer):
    digits = datasets.load_digits(as_frame=True)
    model = train(digits.data.assign(y=digits.target), NB, number_family=family, alpha=0.3)
    expected = peer.fit(digits.data, digits.target).predict_proba(digits.data[:99])
    assert posteriors(model, digits.data[:99]) == approx(expected, abs=1e-10)


def test_categorical_agrees_with_scikit_learn():
    levels = FULL[["kind", "visits"]].apply(lambda column: pd.factorize(column)[0])
    peer = naive_bayes.CategoricalNB(alpha=2, class_prior=[0.7, 0.2, 0.1]).fit(levels, FULL.y)
    priors = {"c0": 0.7, "c1": 0.2, "c2": 0.1}
    model = train(FULL, NB, features=list(levels), number_family="categorical", alpha=2, priors=priors)
    assert posteriors(model, FULL) == approx(peer.predict_proba(levels))


@pytest.mark.parametrize(
    ("options", "vectoriser", "peer"),
    [
        ({}, CountVectorizer(), naive_bayes.MultinomialNB),
        ({"family": "bernoulli"}, CountVectorizer(), naive_bayes.BernoulliNB),
        (
            {"weighting": "binary", "ngrams": [2, 3]},
            CountVectorizer(binary=True, ngram_range=(2, 3)),
            naive_bayes.MultinomialNB,
        ),
        (
            {"weighting": "tfidf", "min_count": 2},
            TfidfVectorizer(sublinear_tf=True, min_df=2),
            naive_bayes.MultinomialNB,
        ),
        (
            {"tokens": "characters", "ngrams": [1, 4]},
            CountVectorizer(analyzer="char", ngram_range=(1, 4)),
            naive_bayes.MultinomialNB,
        ),
    ],
)
def test_text_agrees_with_scikit_learn(options, vectoriser, peer):
    model = train(FULL[:60], NB, features=["text"], families={"text": {"family": "multinomial"} | options})
    fitted = peer().fit(vectoriser.fit_transform(FULL.text[:60]), FULL.y[:60])
    assert posteriors(model, FULL) == approx(fitted.predict_proba(vectoriser.transform(FULL.text)))


def test_a_poisson_class_of_zeros_gets_half_a_count():
    model = train({"n": [0, 0, 0, 0, 2, 4], "y": list("aaaabb")}, NB, families={"n": "poisson"})
    joint = stats.poisson.pmf(2, [0.5 / 4, 3]) * [4, 2]
    assert posteriors(model, {"n": [2]})[0] == approx(joint / joint.sum())


@pytest.mark.parametrize("count", [-1, 2.5])
def test_a_poisson_cell_must_be_a_count(count):
    with pytest.raises(InvalidInputError, match='Row 3, column "n"'):
        train({"n": [0, 2, count, 3], "y": list("aabb")}, NB, families={"n": "poisson"})


def test_the_variance_floor_is_a_share_of_the_columns_own():
    x = np.array([1, 1, 1, 2, 3, 4])
    model = train(
        {"x": x, "y": list("aaabbb")}, NB, families={"x": {"family": "gaussian", "variance_floor": 0.1}}
    )
    joint = stats.norm.logpdf(1.5, [1, 3], np.sqrt([0.1 * x.var(), 2 / 3]))
    assert posteriors(model, {"x": [1.5]})[0] == approx(special.softmax(joint))


def test_a_gap_is_skipped_unless_it_is_a_level():
    table = {"f": ["u", None, None, "u", "v"], "y": list("aaabb")}
    assert posteriors(train(table, NB), {"f": [None]})[0] == approx([0.6, 0.4])
    joint = np.array([0.6 * 3 / 6, 0.4 * 1 / 5])
    assert posteriors(train(table, NB, missing="level"), {"f": [None]})[0] == approx(joint / joint.sum())


def test_a_dominant_value_has_a_bin_of_its_own():
    amounts = [0] * 80 + list(range(1, 21))
    model = train({"x": amounts, "y": list("ab") * 50}, NB, families={"x": {"family": "binned", "bins": 5}})
    (bins,) = model.features[0].bins
    assert (bins.low.tolist(), bins.high.tolist()) == ([0, 1, 6, 11, 16], [0, 5, 10, 15, 20])


def test_a_constant_column_is_left_out_but_may_still_be_sent():
    model = train({"x": [1, 3, 5, 7], "same": [0.1] * 4, "y": list("aabb")}, NB)
    assert list(model.used_columns) == ["x"]
    assert "constant_column" in codes(model.warnings)
    (prediction,) = predict(model, {"x": 3, "same": 9})
    assert prediction == {"label": "a", "posteriors": approx({"a": special.expit(4), "b": special.expit(-4)})}


def test_a_prior_of_zero_rules_its_class_out():
    model = train({"f": list("uuvw"), "y": list("aabc")}, NB, alpha=0, priors={"a": 0, "b": 0.5, "c": 0.5})
    assert posteriors(model, {"f": ["u", "v"]}) == approx(np.array([[0, 0.5, 0.5], [0, 1, 0]]))
