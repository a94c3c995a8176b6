"""The lasso and the elastic net against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from oddsmith.classifier.inspection.coefficients import coefficients
from oddsmith.classifier.persistence.serialising import pack, unpack
from tests.classifier.tables import LR, codes, mixed, posteriors, predict, train


def peer(design, labels, l1, l2):
    options = {"solver": "saga", "tol": 1e-9, "max_iter": 100_000, "random_state": 0}
    return LogisticRegression(C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), **options).fit(design, labels)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("l1", "l2"), [(8, 0), (1, 0), (3, 2)])
def test_numbers_and_levels(classes, l1, l2):
    frame = mixed(rows=300, classes=classes, gaps=0)[["size", "weight", "visits", "clicks", "kind", "y"]]
    design = np.hstack([scale(frame.iloc[:, :4]), pd.get_dummies(frame.kind)])
    model, expected = train(frame, LR, l1=l1, l2=l2), peer(design, frame.y, l1, l2)
    assert posteriors(model, frame) == approx(expected.predict_proba(design), abs=1e-5)
    assert not codes(model.warnings)
    table = coefficients(model)
    assert np.array_equal(table.weights[1:5] == 0, expected.coef_.T[:4] == 0)
    assert (table.errors, len(table.names)) == (None, 1 + design.shape[1])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("weighting", "vectoriser"),
    [("counts", CountVectorizer()), ("tfidf", TfidfVectorizer(sublinear_tf=True))],
)
def test_text_keeps_only_the_words_that_count(classes, weighting, vectoriser):
    frame = mixed(rows=200, classes=classes, gaps=0)[["text", "y"]]
    families = {"text": {"family": "multinomial", "weighting": weighting}}
    design = vectoriser.fit_transform(frame.text)
    model, expected = (
        train(frame, LR, families=families, l1=1, l2=0.1),
        peer(design.toarray(), frame.y, 1, 0.1),
    )
    stored = unpack(pack(model))
    assert posteriors(stored, frame) == approx(expected.predict_proba(design), abs=1e-5)
    kept = vectoriser.get_feature_names_out()[expected.coef_.any(axis=0)]
    assert {term.level for term in coefficients(stored).names[1:]} == set(kept)
    assert len(pack(model)) < len(pack(train(frame, LR, families=families)))
    assert "warnings" not in predict(stored, {"text": min(set(vectoriser.vocabulary_) - set(kept))})[0]


def test_a_lasso_on_a_curve_bends_it_in_few_places():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 2000)
    model = train({"x": x, "y": random.logistic(size=2000) < 4 * (x > 0.5) - 2}, LR, smooth=True, l1=10, l2=0)
    table = coefficients(model)
    steps = np.diff(table.weights[1:, 0])
    slopes = steps / np.diff([term.at[0] for term in table.names[1:]])
    assert np.mean(abs(slopes - np.median(slopes)) < 1e-9) > 0.7
    assert steps.sum() == approx(4, abs=0.6)


def test_auto_chooses_l1_and_drops_noise():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 40))).add_prefix("x")
    model = train(frame.assign(y=random.logistic(size=200) < 2 * frame.x0), LR, l1="auto")
    assert len({each.l1 for each in model.candidates}) > 2
    assert np.count_nonzero(coefficients(model).weights[1:]) < 20
