"""Runs a model's SQL and its ONNX on a data frame, in the real databases and runtime."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from psycopg import sql
from pytest import approx

from oddsmith.classifier.portable.onnx_graph import to_onnx
from oddsmith.classifier.portable.sql_query import to_sql
from tests.classifier.tables import predict, records
from tests.conftest import POSTGRES_URL

DIALECTS = [
    "sqlite",
    "duckdb",
    *([pytest.param("postgres", marks=pytest.mark.postgres)] if POSTGRES_URL else []),
]
ENGINES = [*DIALECTS, "onnx"]
_POSTGRES_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp"}


def run_sql(query, dialect, frame, table="rows"):
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            frame.to_sql(table, database, index=False)
            return pd.read_sql(query, database)
    if dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as database:
            return database.register(table, pa.Table.from_pandas(frame, preserve_index=False)).sql(query).df()
    with psycopg.connect(POSTGRES_URL) as database:
        columns = (
            sql.Identifier(name) + sql.SQL(" " + _POSTGRES_TYPES.get(cells.dtype.kind, "text"))
            for name, cells in frame.items()
        )
        database.execute(
            sql.SQL("CREATE TEMP TABLE {} ({})").format(sql.Identifier(table), sql.SQL(", ").join(columns))
        )
        with database.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(table))) as copy:
            for row in records(frame):
                copy.write_row(list(row.values()))
        found = database.execute(query)
        return pd.DataFrame(found.fetchall(), columns=[each.name for each in found.description])


def run_onnx(graph, frame):
    """The labels and the probabilities."""
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    return session.run(["label", "probabilities"], onnx_inputs(session, frame))


def onnx_inputs(session, frame):
    inputs = {}
    for each in session.get_inputs():
        cells, width = (
            frame[each.name if each.name in frame else each.name.removesuffix("_input")],
            each.shape[1],
        )
        if each.type == "tensor(string)":
            cells = cells.astype(object).where(cells.notna(), "").astype(str).to_numpy(object)
        elif cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        elif cells.dtype.kind == "O":
            cells = np.array([own if isinstance(own, list) else [np.nan] * width for own in cells], float)
        inputs[each.name] = np.reshape(
            np.asarray(cells, object if "string" in each.type else float), (-1, width)
        )
    return inputs


def answers(classifier, frame, engine):
    """The labels and the (rows, classes) posteriors."""
    if engine == "onnx":
        return run_onnx(to_onnx(classifier), frame)
    found = run_sql(to_sql(classifier, "rows", engine), engine, frame)
    assert list(found) == [*frame, "predicted_label", *(f"p_{each}" for each in classifier.classes)]
    return found.predicted_label, found.iloc[:, -len(classifier.classes) :].to_numpy()


def assert_same_answers(classifier, frame, engine):
    as_json = frame.assign(
        **{name: cells.map(str, "ignore") for name, cells in frame.items() if cells.dtype.kind == "M"}
    )
    expected = predict(classifier, *records(as_json))
    labels, posteriors = answers(classifier, frame, engine)
    assert posteriors == approx(np.array([list(each["posteriors"].values()) for each in expected]), abs=1e-10)
    assert list(labels) == [each["label"] for each in expected]
