"""`segment_by` splits an evaluation's predictions into segments, by their rows' values in a column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.table import HasColumns, Table, find_column
from oddsmith.classifier.task.targets import read_labels
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.evaluations.schemas import SegmentLabel
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.column_types.number import json_number
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import number_label

_MOST_LEVELS = 50
_MOST_NUMBERS = 20


class Segmentation(NamedTuple):
    """A Segmentation has a label for each segment of one column, and puts each prediction in one of them."""

    labels: list[SegmentLabel]
    parts: Breakdown


def segment_columns(dataset: HasColumns, names: Sequence[str] | None) -> list[Column]:
    found = (find_column(dataset, name, "by") for name in names or ())
    columns = {column.name: column for column in found}.values()
    require_date_order(*columns)
    return list(columns)


def segment_by(table: Table, column: Column, rows: Ints) -> Segmentation:
    """Segment the predictions by a column's level, month, number or quartile. Missing values come last.

    `rows` has each prediction's row in the table.
    """
    if type_of(column).is_string:
        found = read_labels(table, column.name, most=None)
        return _by_level(column.name, found.classes, found.codes.take(rows))
    numbers = read_numbers(table, column).take(rows)
    if column.type == "date":
        return _by_month(column.name, numbers)
    has_few = column.profile is not None and column.profile.distinct <= _MOST_NUMBERS
    return (_by_value if has_few else _by_quartile)(column.name, numbers)


def _by_level(
    name: str, values: Sequence[str | float | None], codes: Ints, *, keep_latest: bool = False
) -> Segmentation:
    """Give a segment to each of the 50 commonest values (the last 50 with `keep_latest`). Pool the rest.

    `codes` are indices into `values`, with -1 for a missing value.
    """
    codes = np.add(codes, 1, dtype=np.intp)
    counts = np.bincount(codes, minlength=len(values) + 1)
    present = np.flatnonzero(counts[1:]) + 1
    ranked = present[::-1] if keep_latest else present[np.argsort(-counts[present], kind="stable")]
    kept = np.sort(ranked[:_MOST_LEVELS])
    labels = [SegmentLabel(column=name, value=values[code - 1]) for code in kept.tolist()]
    if len(kept) < len(present):
        taken = {label.value for label in labels}
        free = "(other)"
        while free in taken:
            free = f"({free})"
        labels.append(SegmentLabel(column=name, value=free, pooled_values=len(present) - len(kept)))
    renumbering = np.full(len(counts), len(kept), np.int8)
    renumbering[kept], renumbering[0] = range(len(kept)), len(labels)
    return _segmentation(name, labels, renumbering.take(codes), has_missing=bool(counts[0]))


def _segmentation(name: str, labels: list[SegmentLabel], codes: Ints, *, has_missing: bool) -> Segmentation:
    """Add a segment for missing values if there are any. Their code must be `len(labels)`."""
    labels = [*labels, SegmentLabel(column=name, value=None)] if has_missing else labels
    return Segmentation(labels, Breakdown(codes, len(labels)))


def _by_month(name: str, seconds: Floats) -> Segmentation:
    """Segment dates by month. Months are looked up by day, since converting every row would be slow."""
    is_dated = ~np.isnan(seconds)
    days = np.floor(seconds[is_dated] / SECONDS_A_DAY).astype(np.int64)
    codes = np.full(len(seconds), -1, np.int32)
    if not len(days):
        return _by_level(name, [], codes, keep_latest=True)
    first = days.min()
    in_range = np.arange(first, days.max() + 1).astype("datetime64[D]").astype("datetime64[M]")
    months, month_of_day = np.unique(in_range, return_inverse=True)
    codes[is_dated] = month_of_day[days - first]
    return _by_level(name, np.datetime_as_string(months).tolist(), codes, keep_latest=True)


def _by_value(name: str, numbers: Floats) -> Segmentation:
    found = pa.array(numbers + 0.0, from_pandas=True).dictionary_encode()  # adding 0 makes -0 into 0
    values, places = np.unique(found.dictionary.to_numpy(), return_inverse=True)
    codes = np.append(places, -1).astype(np.int8)[found.indices.fill_null(-1).to_numpy()]
    return _by_level(name, [*map(json_number, values.tolist())], codes)


def _by_quartile(name: str, numbers: Floats) -> Segmentation:
    """Segment numbers by quartile. Each includes its upper end, so that equal numbers stay together."""
    is_missing = np.isnan(numbers)
    present = numbers[~is_missing]
    if not len(present):
        return _by_value(name, numbers)
    ranks = np.arange(5) * (len(present) - 1) // 4
    present.partition(ranks)
    tops, ends = np.unique(present[ranks[1:]], return_index=True)
    # After the partition, every number above a quartile's top stands behind that top's rank.
    after = [(present[rank:], top) for rank, top in zip(ranks[1:][ends], tops[:-1], strict=False)]
    bottoms = [present[0], *(rest[rest > top].min() for rest, top in after)]
    labels = [_quartile(name, float(lower), float(upper)) for lower, upper in zip(bottoms, tops, strict=True)]
    codes = np.zeros(len(numbers), np.int8)
    for top in tops[:-1]:
        codes += numbers > top
    codes[is_missing] = len(labels)
    return _segmentation(name, labels, codes, has_missing=len(present) < len(numbers))


def _quartile(name: str, lower: float, upper: float) -> SegmentLabel:
    ends = " to ".join(map(number_label, sorted({lower, upper})))
    return SegmentLabel(column=name, value=ends, lower=lower, upper=upper)
