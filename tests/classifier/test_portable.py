"""A model's SQL and ONNX give the service's answers. `test_laws.py` holds every family to that too."""

import sqlite3
from functools import cache

import numpy as np
import onnx
import pandas as pd
import pytest
import sqlglot
from scipy.special import softmax

from oddsmith.classifier.portable.onnx_graph import to_onnx
from oddsmith.classifier.portable.sql_query import to_sql
from oddsmith.classifier.updating import with_decision
from oddsmith.errors import InvalidInputError
from oddsmith.service.models.exporting import Dialect
from tests.classifier import tables
from tests.classifier.engines import DIALECTS, ENGINES, answers, assert_same_answers, run_sql
from tests.classifier.tables import LR, NB, posteriors, train

every_engine = pytest.mark.parametrize("engine", ENGINES)
slow = pytest.mark.slow


def people(rows, classes=2, seed=0):
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 80, rows).astype(float), random.lognormal(3, 0.5, rows).round(2)
    kind = random.choice(["a", "b", "c"], rows).astype(object)
    scores = np.array([np.zeros(rows), np.sin(age / 8) + (kind == "b") * (age - 50) / 15, income / 10 - 2])[
        :classes
    ]
    labels = (softmax(scores, axis=0).cumsum(axis=0) < random.random(rows)).sum(axis=0)
    age[::11], kind[::13] = np.nan, None
    return pd.DataFrame(
        {"age": age, "income": income, "kind": kind, "y": np.array(["no", "yes", "zero"])[labels]}
    )


def strays():
    """Rows with missing cells, an unseen level, a code for missing and far numbers."""
    rows = people(60, seed=1).drop(columns="y")
    rows.loc[1:7, "income"] = [np.nan, -999, -3, 1e6, -1e12, 1e60, 1e300]
    rows.loc[8:9, "age"], rows.loc[10:11, "kind"] = [500, 0], ["never seen", ""]
    return rows


@cache
def trained(algorithm, classes, calibration="none"):
    options = (
        {"priors": "uniform"} if algorithm == NB else {"smooth": ["age"], "interactions": [["age", "kind"]]}
    )
    return train(people(400, classes), algorithm, calibration=calibration, **options)


@slow
@every_engine
@pytest.mark.parametrize("calibration", ["none", "sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", [NB, LR])
def test_each_calibration(algorithm, classes, calibration, engine):
    assert_same_answers(trained(algorithm, classes, calibration), strays(), engine)


@every_engine
@pytest.mark.parametrize(
    ("classes", "rule"),
    [
        (3, {"rule": "max_likelihood"}),
        (3, {"rule": "min_confidence", "confidence": 0.5}),
        (3, {"rule": "min_loss", "loss": {"zero": {"ask": 0.1}}, "default_loss": 1, "actions": ["ask"]}),
        (2, {"rule": "threshold", "threshold": 0.3}),
        (2, {"rule": "threshold", "threshold": 0}),
        (2, {"rule": "threshold", "log_odds": -0.2}),
    ],
)
def test_each_decision_rule(classes, rule, engine):
    positive = {"positive_class": "no"} if "log_odds" in rule else {}
    assert_same_answers(train(people(200, classes), NB, decision=rule, **positive), strays(), engine)


@slow
@every_engine
def test_a_threshold_at_the_very_posterior_of_many_rows_takes_them_all(engine):
    model, rows = trained(LR, 2, "isotonic"), people(200, seed=2).drop(columns="y")
    values, counts = np.unique(posteriors(model, rows)[:, model.positive], return_counts=True)
    for cut in values[counts > 3]:
        rule = model.recipe.changed(decision={"rule": "threshold", "threshold": cut}).decision
        assert_same_answers(with_decision(model, rule), rows, engine)


@every_engine
@pytest.mark.parametrize(
    "options", [{}, {"priors": {"x": 0.5, "y": 0.5, "z": 0}}, {"calibration": "temperature"}]
)
def test_a_row_that_no_class_can_produce_gets_the_priors(options, engine):
    frame = pd.DataFrame({"a": list("ppqr"), "b": list("ssut"), "y": list("xxyz")})
    model = train(pd.concat([frame] * 10), NB, alpha=0, duplicates="independent", **options)
    rows = pd.DataFrame([(a, b) for a in "pqr?" for b in "stu?"], columns=["a", "b"])
    assert_same_answers(model, rows, engine)


@every_engine
def test_classes_of_one_variance_are_told_apart_however_far_a_number_is(engine):
    model = train({"x": [0, 2, 3, 5, 7, 9, 4, 4.5], "y": list("aabbccdd")}, NB)
    assert_same_answers(model, pd.DataFrame({"x": [4.2, 1e9, -1e9, 1e30, -1e200, np.nan]}), engine)


@every_engine
def test_typed_cells_are_read_as_the_service_reads_them(engine):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 10**7, 90), "s"),
            "month": pd.to_datetime(random.choice(["2024-01-01", "2024-02-01", None], 90)),
            "zip": random.choice([1234, 90210, 10001], 90),
            "member": random.random(90) < 0.5,
            "visits": random.integers(0, 4, 90),
            "y": random.choice(["a", "b"], 90),
        }
    )
    spelt = frame.assign(zip=frame.zip.map("{:05d}".format), member=np.where(frame.member, "Yes", "No"))
    families = {"day": "gaussian", "month": "categorical", "visits": "categorical"}
    rows = frame.drop(columns="y").assign(visits=frame.visits + 1)
    for options in ({}, {"smooth": ["day"], "interactions": [["day", "zip"], ["visits", "member"]]}):
        assert_same_answers(train(spelt, LR, families=families, features=list(rows), **options), rows, engine)


@every_engine
@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (["true", "false"], ["True", "FALSE", "t", "No"]),
        (["rent", "own"], ["Rent", "OWN"]),
        (["250.00", "0.50"], [250.0, 0.5]),
    ],
)
def test_a_level_is_known_in_the_spellings_that_tables_give_it(levels, cells, engine):
    model = train({"a": levels * 10, "y": ["x", "y"] * 10}, NB, families={"a": "categorical"})
    assert abs(posteriors(model, pd.DataFrame({"a": cells})) - 0.5).min() > 0.4
    assert_same_answers(model, pd.DataFrame({"a": cells}), engine)


def test_in_sqlite_a_number_may_be_text_and_an_empty_one_is_missing():
    model, rows = trained(NB, 2), people(60).drop(columns="y")
    _, found = answers(model, rows.assign(age=rows.age.map(str, "ignore").fillna("")), "sqlite")
    assert found == pytest.approx(posteriors(model, rows))


@pytest.mark.parametrize("dialect", DIALECTS[1:])
def test_a_stored_nan_is_missing(dialect):
    model, rows = trained(NB, 2), strays()
    source = "(SELECT COALESCE(age, 'NaN') AS age, income, kind FROM rows)"
    found = run_sql(to_sql(model, "rows", dialect).replace('"rows"', source), dialect, rows)
    assert found.p_yes.to_numpy() == pytest.approx(posteriors(model, rows)[:, 1])


HOSTILE = [
    "it's",
    'a "b"; DROP TABLE rows; --',
    "back\\",
    "%s ? :x $1 {0}",
    "/* é日本",
    "cell",
    "t",
    "label",
    "value_0",
    "_h1",
]


@every_engine
def test_names_and_levels_stay_text(engine):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.choice([*HOSTILE, "line\nbreak"], 200) for name in [*HOSTILE, "y"]})
    model = train(frame, NB, families=dict.fromkeys(HOSTILE, "categorical"))
    assert_same_answers(model, frame.drop(columns="y"), engine)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("given", "name"), [('x"; --', 'x"; --'), ('"a.b"', "a.b"), ("t", "t"), ("scored", "scored")]
)
def test_a_tables_name_stays_text(given, name, dialect):
    assert len(run_sql(to_sql(trained(NB, 2), given, dialect), dialect, strays(), name)) == 60


def test_a_table_may_be_in_a_schema_and_must_have_the_columns():
    model = trained(NB, 2)
    assert len(run_sql(to_sql(model, "main.rows", "sqlite"), "sqlite", strays())) == 60
    with pytest.raises((pd.errors.DatabaseError, sqlite3.Error), match="no such column"):
        run_sql(to_sql(model, "rows", "sqlite"), "sqlite", strays().drop(columns="kind"))
    for name in ("", "a..b", '"open', "a\nb"):
        with pytest.raises(InvalidInputError, match="Give a name"):
            to_sql(model, name, "postgres")


@slow
@pytest.mark.parametrize("dialect", Dialect.__args__)
def test_sqlglot_parses_each_dialect_and_finds_every_level(dialect):
    frame = people(100).assign(kind=HOSTILE[:5] * 20, day=pd.date_range("2024-01-01", periods=100))
    model = train(frame, LR, families={"kind": "categorical", "day": "gaussian"}, smooth=["age"])
    (query,) = sqlglot.parse(to_sql(model, "a.b", dialect), dialect)
    assert set(HOSTILE[:5]) <= {each.this for each in query.find_all(sqlglot.exp.Literal)}


@slow
@every_engine
@pytest.mark.parametrize(("columns", "classes"), [(900, 2), (6, 100)])
def test_a_wide_model_and_one_of_many_classes_fit_each_databases_limits(columns, classes, engine):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, columns)).round(2)).add_prefix("x")
    model = train(frame.assign(y=[f"c{at % classes}" for at in range(600)]), LR, calibration="isotonic")
    assert_same_answers(model, frame[:20], engine)


@every_engine
def test_a_model_whose_scores_are_constant_answers_every_row(engine):
    labels, found = answers(train(people(100), LR, l1=1e6), strays(), engine)
    assert (len(set(labels)), found.shape, len(np.unique(found, axis=0))) == (1, (60, 2), 1)


def test_a_graph_has_standard_operators_and_an_input_for_each_feature():
    graph = onnx.load_from_string(to_onnx(trained(LR, 2)))
    assert {node.domain for node in graph.graph.node} == {"", "ai.onnx.ml"}
    assert [each.name for each in graph.graph.input] == ["age", "income", "kind"]
    assert {each.key: each.value for each in graph.metadata_props} == {"classes": '["no","yes"]'}


def test_what_cannot_be_exported_says_what_to_do():
    frame = tables.mixed(0, 60, 2, 0).assign(vector=[str([at, 1.5]) for at in range(60)])
    with pytest.raises(InvalidInputError, match=r'reads "text" as text.*"exclude"'):
        to_onnx(train(frame, NB))
    with pytest.raises(InvalidInputError, match=r'"vector" holds vectors.*ONNX'):
        to_sql(train(frame, NB, exclude=["text"]), "rows", "duckdb")
    with pytest.raises(InvalidInputError, match=r"over 100 classes.*ONNX"):
        to_sql(
            train({"x": range(202), "y": [f"c{at // 2}" for at in range(202)]}, NB, features=["x"]),
            "rows",
            "duckdb",
        )
