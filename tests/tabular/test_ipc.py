import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.tabular.ipc import from_ipc, narrowed, to_ipc, widened

DECIMALS = st.builds(
    lambda whole, places: whole / 10**places, st.integers(-(2**32), 2**32), st.integers(0, 10)
)
SHORT = st.integers(-300, 300).map(lambda whole: whole / 10)
COLUMNS = st.one_of(
    st.lists(cells | st.none(), min_size=12, max_size=12)
    for cells in (SHORT, SHORT | DECIMALS, SHORT | st.floats())
)


def stored(*columns):
    return from_ipc(to_ipc(narrowed(pa.RecordBatch.from_arrays(list(columns), [""] * len(columns)))))


@given(st.lists(COLUMNS, min_size=1, max_size=3), st.integers(0, 12))
def test_numbers_come_back_bit_for_bit(columns, start):
    batch = stored(*(pa.array(cells, pa.float64())[start:] for cells in columns))
    for position, cells in enumerate(columns):
        assert repr(widened(batch, position).to_pylist()) == repr(cells[start:])


@pytest.mark.parametrize(
    ("last", "bits"),
    [
        (127, 8),
        (-128, 8),
        (128, 16),
        (12.8, 16),
        (327.68, 32),
        (2**31 - 1, 32),
        (2**31, 64),
        (-0.0, 64),
        (1 / 3, 64),
    ],
)
def test_a_column_takes_the_width_that_its_last_cell_needs(last, bits):
    cells = [1.0] * 20 + [float(last)]
    batch = stored(pa.array(cells))
    assert batch.column(0).type.bit_width == bits
    assert repr(widened(batch, 0).to_pylist()) == repr(cells)


@pytest.mark.parametrize(("levels", "bits"), [(128, 8), (129, 16), (2**15 + 1, 32)])
def test_levels_take_the_narrowest_indices(levels, bits):
    cells = pa.array([None, *np.arange(levels).astype(str)]).dictionary_encode()
    batch = stored(cells)
    assert batch.column(0).type.index_type.bit_width == bits
    assert widened(batch, 0).equals(cells)
