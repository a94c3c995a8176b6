"""This module renames, reshapes and fills in the columns of headerless and sparse files, to fit a model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import getitem

import pyarrow as pa

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table, TableView
from oddsmith.engine.partitions import Partitions
from oddsmith.tabular.column_types.sparse import FEATURES
from oddsmith.tabular.reshaping import Reshaping
from oddsmith.tabular.schema import Column, Place

_UNNAMED = re.compile(r"column_([1-9][0-9]{0,8})")


def _renamed(table: Table, columns: Sequence[Column], sources: dict[str, str]) -> Table:
    """View a table under new names. `sources` has the old names, and a column with none is all 0."""

    def read(names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        stored = {name: sources[name] for name in names if name in sources}
        return table.read(list(stored.values())).map(partial(_completed, names, list(stored)))

    return TableView(table, columns, table.partition_sizes, read)


def _completed(names: Sequence[str], present: Sequence[str], batch: pa.RecordBatch) -> pa.RecordBatch:
    arrays, zeros = dict(zip(present, batch.columns, strict=True)), pa.repeat(0.0, len(batch))
    return pa.RecordBatch.from_arrays([arrays.get(name, zeros) for name in names], list(names))


def aligned(table: Table, classifier: Classifier, *, needs_target: bool) -> Table:
    """Return the table with its columns under the classifier's names. Aligning it again changes nothing."""
    own = [*classifier.columns.values(), classifier.target]
    table = _with_absent_indices(_reshaped(table, classifier), own)
    return _by_place(table, own, own if needs_target else own[:-1])


def _reshaping(table: Table, classifier: Classifier) -> Reshaping | None:
    parts = (table.read([FEATURES]).select([at]) for at in range(len(table.partition_sizes)))
    features = (batch.column(0) for part in parts for batch in part)
    return Reshaping.between(table.columns, classifier.columns.values(), features)


def in_pieces(table: Table, classifier: Classifier) -> Table:
    """Return the table in the partitions that `aligned` gives it. One that is made dense gets small ones."""
    reshaping = _reshaping(table, classifier)
    return table if reshaping is None else _cut(table, reshaping)


def _cut(table: Table, reshaping: Reshaping) -> Table:
    pieces = [(at, rows) for at, size in enumerate(table.partition_sizes) for rows in reshaping.pieces(size)]

    def read(names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return table.read(names).select([at for at, _ in pieces]).map(getitem, [rows for _, rows in pieces])

    return TableView(table, table.columns, [rows.stop - rows.start for _, rows in pieces], read)


def _reshaped(whole: Table, classifier: Classifier) -> Table:
    """Give a table's sparse data the shape that the classifier's have: one column, or one for each name."""
    if (reshaping := _reshaping(whole, classifier)) is None:
        return whole
    table = _cut(whole, reshaping)
    first_rows = [0, *accumulate(table.partition_sizes)][:-1]

    def read(names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return table.read(reshaping.sources(names)).map(partial(reshaping.apply, names), first_rows)

    return TableView(table, reshaping.columns, table.partition_sizes, read)


def _with_absent_indices(table: Table, own: Sequence[Column]) -> Table:
    """Add a column of zeros for each index that a LIBSVM file leaves out because it is 0 in every row."""
    if not any(column.sparse for column in table.columns):
        return table
    sources = {column.name: column.name for column in table.columns}
    zeros = [
        Column(each.name, "number") for each in own if each.name.isdecimal() and each.name not in sources
    ]
    return _renamed(table, [*table.columns, *zeros], sources) if zeros else table


def _by_place(table: Table, own: Sequence[Column], needed: Sequence[Column]) -> Table:
    """Match the columns of a file with no header by their positions.

    An upload names only the non-empty columns (`column_1` and so on), so an empty one shifts later names.
    """
    placed = {column.place.number: column for column in table.columns if column.place}
    names = {number: column.name for column in own if (number := _number(column))}
    trained = next((column.place for column in own if column.place), None)
    if not (placed and names) or _match_by_name(needed, trained, table.columns):
        return table
    # The others keep a name, since a recipe may know one as its group column.
    others = {number: f"column_{number}" for number in placed}
    taken = set(names.values())
    names = {number: name for number, name in others.items() if name not in taken} | names
    kept = {names[number]: column for number, column in placed.items() if number in names}
    kept |= {column.name: column for column in table.columns if not column.place}  # Scoring added these.
    columns = [replace(column, name=name, place=None) for name, column in kept.items()]
    return _renamed(table, columns, {name: column.name for name, column in kept.items()}) if kept else table


def _number(column: Column) -> int | None:
    """Return a column's position in its file. If none was stored, take it from a name like `column_3`."""
    if column.place:
        return column.place.number
    return int(found[1]) if (found := _UNNAMED.fullmatch(column.name)) else None


def _match_by_name(needed: Iterable[Column], trained: Place | None, columns: Sequence[Column]) -> bool:
    """Say whether the columns' names already fit the model's, so that their positions need not be used."""
    if trained is None:
        return {column.name for column in columns}.issuperset(each.name for each in needed if _number(each))
    # If the files have as many filled columns but differ in width, only their empty columns differ.
    tested = next(column.place for column in columns if column.place)
    return trained.filled == tested.filled and trained.width != tested.width
