"""Hold the filled entries of a block of sparse cells, on which numpy and Arrow then work all at once."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

SPARSE = pa.map_(pa.string(), pa.float64())

_FEW_STRINGS = 1000
_SLOTS_A_STRING = 32
# These are the least numbers that are written with 1 to 9 digits.
_LEAST = np.array([0, *10 ** np.arange(1, 9)], np.int32)
_WORD_BYTES = 8
_MASKS = np.array([256**size - 1 for size in range(_WORD_BYTES + 1)], np.uint64)


class Entries(NamedTuple):
    """Entries are the names and values of some cells, laid out as the rows of a CSR matrix are.

    Row i has the entries from `bounds[i]` up to `bounds[i + 1]`. A missing cell has none.
    """

    names: pa.StringArray
    values: NDArray[np.float64]
    bounds: NDArray[Any]
    is_missing: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, cells: pa.MapArray) -> Self:
        """View an array of the type `SPARSE`, which may be a slice. A null value becomes NaN."""
        bounds = cells.offsets.to_numpy() if len(cells) else np.zeros(1, np.int32)
        own = slice(bounds[0], bounds[-1])
        is_missing = cells.is_null().to_numpy(zero_copy_only=False) if cells.null_count else None
        values = cells.items[own].to_numpy(zero_copy_only=False)
        return cls(cells.keys[own], values, bounds - bounds[0], is_missing)

    @classmethod
    def of_objects(cls, cells: Sequence[Mapping[str, float] | None]) -> Self:
        present = [cell or {} for cell in cells]
        bounds = np.cumsum([0, *map(len, present)])
        values = np.fromiter(chain.from_iterable(cell.values() for cell in present), np.float64, bounds[-1])
        names = pa.array(list(chain.from_iterable(present)), pa.string())
        return cls(names, values, bounds, np.array([cell is None for cell in cells], bool))

    @classmethod
    def of_columns(cls, names: Sequence[str], columns: Sequence[NDArray[np.float64]], rows: int) -> Self:
        """Gather the numbers that are not 0 from some dense columns, each of which is (rows,)."""
        filled = [np.flatnonzero(column) for column in columns]
        row = np.concatenate([np.zeros(0, np.intp), *filled])
        order = np.argsort(row, kind="stable")
        codes = np.repeat(np.arange(len(names)), [len(each) for each in filled])
        values = np.concatenate([np.zeros(0), *map(np.take, columns, filled)])
        bounds = row[order].searchsorted(np.arange(rows + 1))
        return cls(pa.array(names, pa.string()).take(codes[order]), values[order], bounds)

    def to_array(self) -> pa.MapArray:
        mask = None if self.is_missing is None or not self.is_missing.any() else pa.array(self.is_missing)
        bounds = pa.array(self.bounds, pa.int32())
        return pa.MapArray.from_arrays(bounds, self.names, pa.array(self.values), SPARSE, mask=mask)

    def to_columns(self, names: Sequence[str]) -> list[pa.Array]:
        """Return a dense column for each of these distinct names. The other names are left out."""
        codes = pc.index_in(self.names, pa.array(names, pa.string())).fill_null(-1).to_numpy()
        dense = np.zeros((len(names) + 1, len(self.bounds) - 1))
        dense[codes, self.rows()] = self.values
        if self.is_missing is not None:
            dense[:, self.is_missing] = np.nan
        return [pa.array(column, from_pandas=True) for column in dense[:-1]]

    def rows(self) -> NDArray[np.int32]:
        """Return each entry's row."""
        return np.arange(len(self.bounds) - 1, dtype=np.int32).repeat(np.diff(self.bounds))

    def row_of(self, entry: int) -> int:
        return int(self.bounds.searchsorted(entry, side="right")) - 1

    def without_zeros(self) -> Self:
        if (kept := self.values != 0).all():
            return self
        bounds = np.flatnonzero(kept).searchsorted(self.bounds)
        return self._replace(names=self.names.filter(kept), values=self.values[kept], bounds=bounds)

    def first_repeat(self) -> int | None:
        """Return the first entry whose name occurs earlier in its row, if there is one."""
        rows = self.rows()
        keys = hash_names(self.names) + rows.view(np.uint32)
        ordered = np.sort(keys)
        if not (is_repeat := ordered[1:] == ordered[:-1]).any():
            return None
        seen = set()
        # Different names may have one hash, so the few suspects are compared as they are spelt.
        for entry in np.flatnonzero(np.isin(keys, ordered[1:][is_repeat])).tolist():
            if (pair := (rows[entry], self.names[entry].as_py())) in seen:
                return int(entry)
            seen.add(pair)
        return None

    def hashes(self, names: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Hash each row, whatever its entries' order. Models store these, so they must not change.

        `names` holds `hash_names` of the entries' names.
        """
        return _sums(_scrambled(_scrambled(names + self.values.view(np.uint64))), self.bounds)


def dictionary_encoded(strings: pa.StringArray) -> pa.DictionaryArray:
    """Return `strings.dictionary_encode()`, for strings of which none is null.

    Whole numbers, such as LIBSVM's indices, are looked up by their value. That is several times quicker than
    a hash table that has outgrown the processor's cache.
    """
    count = len(strings)
    if count < _FEW_STRINGS or any(pc.ascii_is_decimal(each).false_count for each in (strings[:9], strings)):
        return strings.dictionary_encode()
    lengths = pc.binary_length(strings).to_numpy()
    if lengths.max() > len(_LEAST):
        return strings.dictionary_encode()
    numbers = strings.cast(pa.int32()).to_numpy()
    has_leading_zeros = (numbers < _LEAST.take(lengths - 1)).any()
    if has_leading_zeros or numbers.max() > _SLOTS_A_STRING * count:
        return strings.dictionary_encode()
    places, table = np.arange(count, dtype=np.int32), np.full(numbers.max() + 1, count, np.int32)
    np.minimum.at(table, numbers, places)
    firsts = np.flatnonzero(table.take(numbers) == places)
    table[numbers.take(firsts)] = places[: len(firsts)]
    return pa.DictionaryArray.from_arrays(table.take(numbers), strings.take(firsts), safe=False)


def hash_names(names: pa.StringArray) -> NDArray[np.uint64]:
    """Hash each name as the sum of its scrambled words of eight bytes, each mixed with the bytes left."""
    if not len(names):
        return np.zeros(0, np.uint64)
    _, offsets, content = names.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(names) + 1, 4 * names.offset)
    padded = b"".join([memoryview(content or b"")[bounds[0] : bounds[-1]], bytes(_WORD_BYTES)])
    word_at: NDArray[np.uint64] = np.ndarray(len(padded) - _WORD_BYTES + 1, "<u8", padded, strides=(1,))
    starts, left = bounds[:-1] - bounds[0], np.diff(bounds)
    if is_long := left.max() > _WORD_BYTES:
        counts = np.maximum(-(-left // _WORD_BYTES), 1)
        bounds = np.concatenate([[0], np.cumsum(counts)])
        skipped = _WORD_BYTES * (np.arange(bounds[-1]) - bounds[:-1].repeat(counts))
        starts, left = starts.repeat(counts) + skipped, left.repeat(counts) - skipped
    words = word_at[starts] & _MASKS.take(left, mode="clip")
    hashes = _scrambled(_scrambled(words) + left.astype(np.uint64))
    return _sums(hashes, bounds) if is_long else hashes


def _scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix each value's bits in place, by shifts and a multiplier of SplitMix64."""
    values ^= values >> 32
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> 29
    return values


def _sums(values: NDArray[np.uint64], bounds: NDArray[Any]) -> NDArray[np.uint64]:
    running = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values, out=running[1:])
    sums: NDArray[np.uint64] = np.diff(running[bounds])
    return sums
