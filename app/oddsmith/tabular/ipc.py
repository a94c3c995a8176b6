"""Store a batch of rows as compact bytes, in Arrow's IPC stream format, and get the same bits back.

Most numbers in files are short decimals. If every number in a column is w / 10^d, for a whole w of at most 32
bits, `narrowed` keeps those w, with d in the field's metadata. It also gives a dictionary the smallest
indices that fit. `widened` undoes both.
"""

import numpy as np
import pyarrow as pa

from oddsmith.tabular.values.arrays import LEVELS

_DECIMALS = b"decimals"
_SCALES = 10.0 ** np.arange(10)
_NOT_DECIMAL = len(_SCALES)
_WIDTHS = (pa.int8(), pa.int16(), pa.int32())
_LIMITS = (2**7, 2**15, 2**31)
_SAMPLED_ROWS = 8


def to_ipc(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def from_ipc(content: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.py_buffer(content)).read_next_batch()


def narrowed(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch in the smallest Arrow types that lose nothing, and without its columns' names."""
    arrays, decimals = batch.columns, {}
    numbers = [at for at, kind in enumerate(batch.schema.types) if kind == pa.float64()]
    if numbers and len(batch):
        values = np.stack([_filled(arrays[at]) for at in numbers])
        wholes, found = _as_decimals(values)
        # ~w is -w - 1, so that -128 takes one byte, as 127 does.
        widths = np.searchsorted(_LIMITS, np.maximum(wholes.max(axis=1), ~wholes.min(axis=1)), side="right")
        for at, own, places, width in zip(numbers, wholes, found.tolist(), widths.tolist(), strict=True):
            if places != _NOT_DECIMAL:
                arrays[at] = _with_nulls_of(arrays[at], own.astype(f"i{2**width}", copy=False))
                decimals[at] = {_DECIMALS: b"%d" % places}
    for at, cells in enumerate(arrays):
        if cells.type == LEVELS:
            width = _WIDTHS[np.searchsorted(_LIMITS, len(cells.dictionary))]
            arrays[at] = pa.DictionaryArray.from_arrays(
                cells.indices.cast(width), cells.dictionary, safe=False
            )
    fields = [pa.field("", cells.type, metadata=decimals.get(at)) for at, cells in enumerate(arrays)]
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def widened(batch: pa.RecordBatch, position: int) -> pa.Array:
    """Return one column of a batch as it was before `narrowed`."""
    cells = batch.column(position)
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices.cast(pa.int32()), cells.dictionary, safe=False)
    if pa.types.is_integer(cells.type):
        return _with_nulls_of(cells, _filled(cells) / _SCALES[int(batch.field(position).metadata[_DECIMALS])])
    return cells


def _as_decimals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write (columns, rows) values as w / 10^d, for whole w. Return w (columns, rows) and d (columns,).

    A column that cannot be written so has `_NOT_DECIMAL` for its d.
    """
    decimals = _fewest_decimals(values[:, :_SAMPLED_ROWS]).max(axis=1)
    wholes, fits = _scaled(values, _SCALES[decimals % _NOT_DECIMAL, None])
    left = np.arange(len(values))
    while (is_left := ~fits.all(axis=1) & (decimals[left] != _NOT_DECIMAL)).any():
        left, misfits = left[is_left], fits[is_left].argmin(axis=1)
        needed = _fewest_decimals(values[left, misfits])
        # If a value failed though it had enough decimals, it is too large for 32 bits.
        decimals[left] = np.where(needed > decimals[left], needed, _NOT_DECIMAL)
        wholes[left], fits = _scaled(values[left], _SCALES[decimals[left] % _NOT_DECIMAL, None])
    return wholes, decimals


def _fewest_decimals(values: np.ndarray) -> np.ndarray:
    _, fits = _scaled(values[..., None], _SCALES)
    return np.where(fits.any(axis=-1), fits.argmax(axis=-1), _NOT_DECIMAL)


def _scaled(values: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scaled values as whole numbers, and a mask of those that give their value back exactly.

    Bits are compared, since -0.0 must not become 0.0.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = values * scales
        wholes = np.rint(scaled, out=scaled).astype(np.int32)
    restored = np.divide(wholes, scales, out=scaled)
    return wholes, restored.view(np.int64) == values.view(np.int64)


def _filled(cells: pa.Array) -> np.ndarray:
    values: np.ndarray = (cells.fill_null(0) if cells.null_count else cells).to_numpy()
    return values


def _with_nulls_of(cells: pa.Array, values: np.ndarray) -> pa.Array:
    is_valid = cells.is_valid().buffers()[1] if cells.null_count else None
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [is_valid, pa.py_buffer(values)], cells.null_count)
