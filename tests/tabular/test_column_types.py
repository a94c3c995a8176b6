"""Every column type must keep these laws. A new type adds one line to `CELLS`."""

import json
from dataclasses import replace

import pyarrow as pa
import pytest

from oddsmith.errors import InvalidInputError
from oddsmith.tabular.column_types.registry import COLUMN_TYPES, type_of, type_of_cells
from oddsmith.tabular.conform import as_cells, as_levels
from oddsmith.tabular.export import csv_stream, to_rows
from oddsmith.tabular.ingest.table import read_in_memory
from oddsmith.tabular.ipc import from_ipc, narrowed, to_ipc, widened
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.values.arrays import decoded

# Each type has two different cells, as a JSON reply spells them.
CELLS = {
    "number": (1.5, -20),
    "category": ("red", "grün"),
    "text": ("Call me, please", 'She said "no"'),
    "date": ("2024-01-31", "1969-07-20T20:17:40"),
    "vector": ([0.5, -1.0], [2.0, 1e-9]),
    "sparse": ({"Tea": 2, "grüner Tee mit Milch": -0.5}, {}),
}


def upload(content, name):
    table, (batch,) = read_in_memory(content, ReadOptions(types=f"x:{name}"), Limits())
    return table, batch


@pytest.fixture(params=COLUMN_TYPES)
def name(request):
    return request.param


@pytest.fixture
def rows(name):
    first, second = CELLS[name]
    return [{"x": cell, "n": at} for at, cell in enumerate([first, None, second, first])]


@pytest.fixture
def uploaded(name, rows):
    return upload(json.dumps(rows).encode(), name)


def test_an_upload_is_stored_as_its_type_and_exported_as_it_was_sent(name, rows, uploaded):
    table, batch = uploaded
    assert table.columns[0].type == name and not table.warnings
    assert type_of_cells(batch["x"]) is COLUMN_TYPES[name]
    assert widened(from_ipc(to_ipc(narrowed(batch))), 0).equals(batch["x"])
    assert to_rows(batch) == rows


def test_a_csv_export_reads_back(name, rows, uploaded):
    table, batch = uploaded
    assert to_rows(upload(b"".join(csv_stream(table.columns, [batch])), name)[1]) == rows


def test_a_profile_counts_the_cells_and_goes_on_from_its_saved_state(uploaded):
    table, batch = uploaded
    assert (table.columns[0].profile.missing, table.columns[0].profile.distinct) == (1, 2)
    restored = Profiler.restored(table.columns, table.profiler.state())
    restored.add(batch)
    profile = restored.columns()[0].profile
    assert (profile.missing, profile.distinct) == (2, 2)


def test_a_request_is_read_as_a_file_is(rows, uploaded):
    table, batch = uploaded
    column, kind = table.columns[0], type_of(table.columns[0])
    assert kind.read_json(column, [row["x"] for row in rows]).equals(decoded(batch["x"]))
    assert kind.read_cell(column, None) is None
    assert (kind.read_cell(column, kind.example) is None) == (kind.example is None)


def test_equal_cells_and_no_others_have_equal_keys(uploaded):
    table, batch = uploaded
    first, missing, second, again = type_of(table.columns[0]).keys(table.columns[0], batch["x"]).to_pylist()
    assert first == again != second and missing is None


def test_a_column_that_was_uploaded_as_text_conforms_to_the_type(uploaded):
    table, batch = uploaded
    wanted = table.columns[0]
    texts, as_text = upload(b"".join(csv_stream(table.columns, [batch])), "text")
    assert as_cells(as_text["x"], texts.columns[0], wanted, 0).equals(decoded(batch["x"]))
    assert as_cells(batch["x"], wanted, wanted, 0).equals(decoded(batch["x"]))


def test_only_a_scalar_column_can_be_read_as_levels(uploaded):
    table, batch = uploaded
    stored, kind = table.columns[0], type_of(table.columns[0])
    wanted = replace(stored, type="category")
    if kind.is_scalar:
        assert as_levels(batch["x"], stored, wanted, 0).cast(pa.string()).equals(kind.to_strings(batch["x"]))
    else:
        with pytest.raises(InvalidInputError, match=f"holds {kind.plural}, and here each cell must be one"):
            as_levels(batch["x"], stored, wanted, 0)
