"""Logistic regression against scikit-learn and statsmodels."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import special
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from oddsmith.classifier.inspection.coefficients import coefficients
from oddsmith.classifier.learners import shared_design
from oddsmith.classifier.learners.logistic import LogisticFitter
from oddsmith.classifier.retraining import retrain
from oddsmith.engine.logistic import directions, loss
from oddsmith.engine.logistic.blocks import NumberBlock
from oddsmith.engine.logistic.low_rank import LargestParts
from tests.classifier.tables import LR, codes, cross_validate, held_out, mixed, posteriors, table, train

COSTS = {"rule": "min_loss", "loss": {"c0": {"c1": 1}, "c1": {"c0": 5}}}


def peer(design, labels, l2=1.0, **options):
    return LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-13, **options).fit(design, labels)


def weights(model):
    found = coefficients(model)
    return {(item["class"], item["feature"], item["level"]): item for item in found.items(range(len(found)))}


@pytest.fixture(params=["factored", "conjugate gradients"])
def solver(request, monkeypatch):
    if request.param != "factored":
        monkeypatch.setattr(directions, "MOST_FACTORED_WEIGHTS", 0)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
@pytest.mark.parametrize("l2", [0.01, 30])
def test_it_reaches_scikit_learns_optimum(solver, load, l2):
    data = load(as_frame=True)
    design = StandardScaler().fit_transform(data.data)
    model = train(data.data.assign(y=data.target), LR, l2=l2)
    expected = peer(design, data.target, l2).predict_proba(design)
    assert posteriors(model, data.data) == approx(expected, abs=1e-6)
    assert model.fit_report.conditional_log_likelihood == approx(
        np.log(expected[np.arange(len(design)), data.target]).sum()
    )
    assert "not_converged" not in codes(model.warnings)


@pytest.mark.parametrize("classes", [2, 4])
def test_numbers_levels_words_and_gaps_in_one_design(solver, classes):
    frame = mixed(rows=200, classes=classes)
    size, flag = frame["size"], frame.flag
    design = np.column_stack(
        [
            ((size - size.mean()) / size.std(ddof=0)).fillna(0),
            flag.fillna(flag.mean()),
            frame[["size", "flag", "text"]].isna(),
            pd.get_dummies(frame.kind, dummy_na=True),
            TfidfVectorizer(sublinear_tf=True).fit_transform(frame.text.fillna("")).toarray(),
        ]
    ).astype(float)
    families = {"text": {"family": "multinomial", "weighting": "tfidf"}}
    model = train(frame, LR, features=["size", "flag", "kind", "text"], families=families)
    assert posteriors(model, frame) == approx(peer(design, frame.y).predict_proba(design), abs=1e-6)


def test_starting_from_a_sample_does_not_move_the_optimum(monkeypatch):
    monkeypatch.setattr("oddsmith.engine.logistic.solver._SAMPLE_ROWS", 100)
    monkeypatch.setattr("oddsmith.engine.logistic.solver._ROWS_A_WEIGHT", 10)
    frame = mixed(rows=4000, classes=2, gaps=0)[["size", "kind", "y"]]
    frame.loc[1:5:2, "kind"] = "rare"
    design = np.column_stack([StandardScaler().fit_transform(frame[["size"]]), pd.get_dummies(frame.kind)])
    expected = peer(design, frame.y, 0.01).predict_proba(design)
    assert posteriors(train(table(frame, rows_each=100), LR, l2=0.01), frame) == approx(expected, abs=1e-6)


def test_coefficients_and_their_errors_agree_with_statsmodels():
    frame = mixed(rows=300, classes=2, gaps=0).assign(
        kind=lambda f: f.kind.where(f.kind < "k3", "k3").replace("k1", "k3")
    )
    design = sm.add_constant(frame[["size", "flag"]].assign(k3=(frame.kind == "k3") * 1.0))
    expected = sm.Logit(frame.y == "c0", design).fit(disp=0)
    found = weights(train(frame, LR, features=["size", "flag", "kind"], l2=0, positive_class="c0"))
    assert list(found) == [
        ("c0", None, None),
        ("c0", "size", None),
        ("c0", "flag", None),
        ("c0", "kind", "k3"),
    ]
    for field, values in (
        ("weight", expected.params),
        ("standard_error", expected.bse),
        ("p_value", expected.pvalues),
    ):
        assert [item[field] for item in found.values()] == approx(list(values), rel=1e-6)


def test_softmax_coefficients_sum_to_zero_and_have_errors():
    frame = mixed(rows=300, gaps=0)
    expected = sm.MNLogit(frame.y, sm.add_constant(frame["size"])).fit(disp=0)
    centring = (np.eye(3) - 1 / 3)[:, 1:]
    covariance = centring @ np.asarray(expected.cov_params())[1::2, 1::2] @ centring.T
    found = weights(train(frame, LR, features=["size"], l2=0))
    slopes = [found[label, "size", None] for label in ("c0", "c1", "c2")]
    assert [item["weight"] for item in slopes] == approx(centring @ expected.params.loc["size"], abs=1e-8)
    assert [item["standard_error"] for item in slopes] == approx(np.sqrt(np.diag(covariance)))


def test_a_penalised_fit_claims_no_errors():
    assert not any("p_value" in item for item in weights(train(mixed(), LR)).values())


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"x": [1, 2, 3, 4, 5, 6, 7, 8]}, {"separation"}),
        ({"x": [1, 2, 4, 4, 4, 4, 7, 8]}, {"separation"}),
        ({"x": list("pqqqqqrq")}, {"separation"}),
        ({"x": [1, 5, 2, 6, 3, 7, 4, 8], "twice": [2, 10, 4, 12, 6, 14, 8, 16]}, {"collinear"}),
        ({"x": [1, 5, 2, 6, 3, 7, 4, 8]}, set()),
    ],
)
def test_an_unpenalised_fit_says_what_is_wrong_with_its_data(columns, expected):
    model = train(columns | {"y": list("aaaabbbb")}, LR, l2=0)
    assert codes(model.warnings) == expected
    assert posteriors(model, columns).sum(axis=1) == approx(1)


def test_separation_is_found_when_the_hessian_is_too_large_to_hold(monkeypatch):
    monkeypatch.setattr(directions, "MOST_FACTORED_WEIGHTS_UNPENALISED", 0)
    assert "separation" in codes(train(mixed(gaps=0), LR, features=["text"], l2=0).warnings)
    assert not codes(train(mixed(gaps=0), LR, features=["size"], l2=0).warnings)


def test_collinear_columns_predict_as_one_would():
    frame = mixed(gaps=0)[["size", "y"]]
    doubled = frame.assign(again=frame["size"] * 3 + 1)
    assert posteriors(train(doubled, LR, l2=0), doubled) == approx(
        posteriors(train(frame, LR, l2=0), frame), abs=1e-6
    )


def test_fitting_to_the_loss_counts_costs_once():
    frame = mixed(rows=200, classes=2, gaps=0)[["size", "y"]]
    design = StandardScaler().fit_transform(frame[["size"]])
    weighted = peer(design, frame.y, class_weight={"c0": 1 / 3, "c1": 5 / 3})
    model = train(frame, LR, decision=COSTS, fit_to_loss=True)
    assert posteriors(model, frame)[:, 1] == approx(
        special.expit(weighted.decision_function(design) - np.log(5))
    )


def test_an_outlier_in_the_test_fold_does_not_touch_the_fit():
    frame = mixed(gaps=0)[["size", "y"]].assign(fold=np.arange(60) % 2)
    frame.loc[1, "size"] = 1e14
    trial = cross_validate(frame, LR, {"method": "column", "column": "fold"})
    expected = posteriors(train(frame[::2], LR, features=["size"]), frame[1::2])
    assert held_out(trial)[1::2] == approx(expected, abs=1e-6)


def test_a_fold_that_lacks_a_class_is_fitted_without_it():
    frame = mixed(gaps=0)[["size", "y"]].assign(fold=lambda f: np.where(f.y == "c1", 0, np.arange(60) % 2))
    found = held_out(cross_validate(frame, LR, {"method": "column", "column": "fold"}))[frame.fold == 0]
    expected = posteriors(train(frame[frame.fold == 1], LR, features=["size"]), frame[frame.fold == 0])
    assert found == approx(np.insert(expected, 1, 0, axis=1), abs=1e-6)


def test_folds_share_one_design_and_its_hessian_beside_a_binned_column(monkeypatch):
    counts = Counter()

    def counted(name, function, size):
        def call(*arguments):
            counts[name] += size(*arguments)
            return function(*arguments)

        return call

    monkeypatch.setattr(NumberBlock, "expand", counted("numbers", NumberBlock.expand, lambda *_: 1))
    monkeypatch.setattr(loss, "hessian", counted("hessians", loss.hessian, lambda weights, *_: len(weights)))
    frame = mixed(rows=5000, classes=2, gaps=0)[["size", "y"]]
    cross_validate(frame, LR, {"method": "kfold", "folds": 10}, families={"size": "binned"})
    assert counts["numbers"] == 1
    assert counts["hessians"] < 20


@pytest.mark.parametrize("classes", [2, 3])
def test_a_retraining_on_the_same_rows_starts_at_the_optimum(monkeypatch, classes):
    frame, starts = mixed(classes=classes), []
    parent = train(frame, LR, families={"weight": "binned"})
    minimise = shared_design.minimise

    def spy(objective, start, *rest):
        starts.append(objective.evaluate(start)[1])
        return minimise(objective, start, *rest)

    monkeypatch.setattr(shared_design, "minimise", spy)
    retrain(parent, table(frame), None)
    assert np.abs(starts[0]).max() < 1e-4


def texts_of_very_unequal_lengths(classes):
    random = np.random.default_rng(0)
    labels, lengths = np.arange(240) % classes, random.lognormal(2, 1.8, 240).astype(int) + 1
    texts = [
        " ".join(
            f"w{word}" for word in (random.zipf(1.4, length) + label * (random.random(length) < 0.3)) % 150
        )
        for label, length in zip(labels, lengths, strict=True)
    ]
    return pd.DataFrame({"text": texts, "y": labels})


@pytest.mark.parametrize("rows_each", [240, 70])
@pytest.mark.parametrize("classes", [2, 3])
def test_raw_counts_of_very_unequal_texts(monkeypatch, classes, rows_each):
    monkeypatch.setattr(directions, "MOST_FACTORED_WEIGHTS", 0)
    made, preconditioner = [], LargestParts.preconditioner
    monkeypatch.setattr(
        LargestParts, "preconditioner", lambda *given: made.append(1) or preconditioner(*given)
    )
    frame = texts_of_very_unequal_lengths(classes)
    model = train(table(frame, rows_each=rows_each, threads=3), LR)
    counts = CountVectorizer().fit_transform(frame.text).toarray()
    assert posteriors(model, frame) == approx(peer(counts, frame.y).predict_proba(counts), abs=1e-5)
    assert made
    assert "not_converged" not in codes(model.warnings)


def test_folds_that_are_fitted_side_by_side_are_those_fitted_in_turn(solver):
    frame, families = mixed(rows=150), {"text": {"family": "multinomial", "weighting": "tfidf"}}
    one, three = (
        held_out(cross_validate(table(frame, threads=each), LR, families=families)) for each in (1, 3)
    )
    assert np.array_equal(one, three)


def test_a_calibration_keeps_nothing_of_the_fit_that_its_folds_start_from(solver, monkeypatch):
    recipe = {"calibration": "temperature", "l2": 0.01}
    warm = train(mixed(rows=150), LR, **recipe).calibration.factor
    monkeypatch.setattr(LogisticFitter, "_start", lambda *_: None)
    assert warm == approx(train(mixed(rows=150), LR, **recipe).calibration.factor, rel=1e-5)


def test_under_a_faint_penalty_held_out_rows_leave_no_trace(solver):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"text": [f"only{row} w{row % 7}" for row in range(80)], "y": random.integers(2, size=80)}
    )
    assert "no_signal" in codes(train(frame, LR, l2=1e-20, calibration="sigmoid").warnings)
    frame = pd.DataFrame(random.normal(size=(40, 60))).add_prefix("x").assign(y=[0, 1] * 20)
    assert (held_out(cross_validate(frame, LR, l2=1e-20)).argmax(axis=1) == frame.y).mean() < 0.75
