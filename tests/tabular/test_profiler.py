import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column, TopLevel
from tests.tabular.tables import read


def profile_of(column, *chunks):
    profiler = Profiler([column])
    for chunk in chunks:
        profiler.add(pa.record_batch({column.name: chunk}))
    return profiler.columns()[0].profile


def test_numbers_merge_over_chunks():
    values = 1.7e9 + np.random.default_rng(0).normal(size=1000)
    profile = profile_of(Column("x", "number"), values[:10], pa.array([None], pa.float64()), values[10:])
    assert (profile.missing, profile.minimum, profile.maximum) == (1, values.min(), values.max())
    assert (profile.mean, profile.std) == (
        approx(values.mean(), abs=1e-5),
        approx(values.std(ddof=1), rel=1e-6),
    )


def test_huge_numbers_leave_no_infinity():
    assert profile_of(Column("x", "number"), np.array([1e308, -1e308])).std is None


def test_many_distinct_values_are_estimated_closely():
    values = np.random.default_rng(0).integers(0, 300_000, 600_000).astype(float)
    assert profile_of(Column("x", "number"), *np.split(values, 6)).distinct == approx(
        len(set(values)), rel=0.02
    )


def test_levels_and_flags():
    table = read("a,b,c\n1,x,0.5\n0,y,1\n1,y,0\n")
    a, b, c = (column.profile for column in table.summary.columns)
    assert (a.binary, c.binary, a.distinct) == (True, False, 2)
    assert b.top_levels == (TopLevel("y", 2), TopLevel("x", 1))


SPREAD = [str(1000 + 37 * row * row) for row in range(60)]
BELL = np.random.default_rng(0).normal(500_000, 50_000, 60).astype(int).astype(str)
MEASUREMENTS = ["bean number", "lines_of_code", "NO", "number", "key rate", "price_index", "id_score"]


@pytest.mark.parametrize(
    ("name", "cells", "identifier"),
    [
        ("n", [str(row) for row in range(60)], True),
        ("CustomerId", SPREAD, True),
        ("ref", [f"A-{row}" for row in range(60)], True),
        ("account_number", SPREAD, True),
        ("userid", SPREAD, True),
        ("Kunden_Nr", [str(5 + 37 * row) for row in range(60)], True),
        ("key", [str(100_000 + row * 7919 % 60 * 991) for row in range(60)], True),
        *[(name, BELL, False) for name in MEASUREMENTS],
        ("Reynolds number", SPREAD, False),
        ("income", SPREAD, False),
        ("income", [*SPREAD, "unknown"], False),
        ("paid", SPREAD, False),
        ("t", [str(1_700_000_000 + row) for row in range(60)], False),
        ("store_id", [str(row % 7) for row in range(60)], False),
        ("note", [f"this is note {row}" for row in range(60)], False),
    ],
)
def test_identifiers(name, cells, identifier):
    table = read(f"{name},y\n" + "".join(f"{cell},a\n" for cell in cells))
    assert table.column(name).profile.identifier is identifier


def test_a_column_that_another_unit_kept_from_being_numbers_is_marked():
    table = read("x,y\n" + "".join(f"{row}.5 kg,a\n" for row in range(60)) + "3 lb,b\n")
    assert [column.profile.mostly_numbers for column in table.summary.columns] == [True, False]
    assert not table.column("x").profile.identifier
