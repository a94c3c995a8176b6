"""This module writes a retraining's new rows, from its request or from traffic, into its dataset.

A row from traffic keeps its id in a column that is added to the dataset, by which it is known the next time.
"""

import io
import json
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import find_column
from oddsmith.classifier.task.hashing import cell_keys
from oddsmith.classifier.task.targets import read_labels
from oddsmith.classifier.updating import require_labels
from oddsmith.engine.arrays import Floats
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, quoted, within
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.appending import ParentDataset, appended, read_new_rows
from oddsmith.service.datasets.matching import reshaping_of
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import DatasetBuilder, DatasetDraft
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.drift.jobs import draft_check
from oddsmith.service.drift.schemas import DriftRequest
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.versions import TrainedOn, Version
from oddsmith.service.retraining.schemas import RetrainRequest
from oddsmith.service.traffic.ids import join_keys
from oddsmith.service.traffic.labelled import (
    LabelledTraffic,
    labelled_traffic,
    partial_outcomes_error,
    recorded_name,
)
from oddsmith.service.traffic.layout import PREDICTION_ID
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.sparse import FEATURES
from oddsmith.tabular.names import find_name
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, Profile
from oddsmith.tabular.values.cells import find_cell

_MOST_UNKNOWN_KEYS = 1000
_FEWEST_OF_NEW_CLASS = 5


@dataclass(frozen=True)
class NewRows:
    """NewRows holds the dataset that a retraining starts from, and its next version if any rows were new."""

    base: ParentDataset
    grown: DatasetDraft | None
    traffic: LabelledTraffic | None
    warnings: list[DataWarning]

    @classmethod
    def gather(
        cls,
        attempt: Attempt,
        model: Version,
        classifier: Classifier,
        ref: str,
        request: RetrainRequest,
        progress: Progress,
    ) -> Self:
        """Append the request's `add` and then its `traffic` to the dataset `ref`, if it has either."""
        database, grown, traffic, warnings = attempt.database, None, None, list[DataWarning]()
        if not request.adds_rows:
            entry = DATASETS.get(database, ref)
            return cls(ParentDataset(entry, StoredDataset.of(database, entry)), None, None, [])
        base = ParentDataset.find(database, ref)
        _require_same_shape(base.dataset, classifier)
        if request.add:
            grown = _with_added_rows(attempt, base, classifier, request)
            warnings += grown.table.warnings
        if request.traffic is not None:
            name = recorded_name(database, model, 'Leave out "traffic"')
            traffic = labelled_traffic(attempt, name, request.traffic, [classifier], progress)
            _require_fair_outcomes(attempt, model, traffic, base.dataset.id)
            if request.gate is not None:
                traffic = _without_stray_labels(attempt, traffic, classifier)
            so_far = replace(base, dataset=grown.dataset) if grown else base
            joined = _with_traffic(attempt, so_far, classifier, traffic)
            warnings += [*traffic.warnings, *(joined.table.warnings if joined else ())]
            grown = joined or grown
        return cls(base, grown, traffic, warnings)

    @property
    def dataset(self) -> StoredDataset:
        return (self.grown or self.base).dataset

    def trained_on(self, parent: Version, tested: int) -> TrainedOn:
        """Describe the rows of a version that learns this dataset, of which a gate tests `tested` rows."""
        source = TrainedOn(self.dataset.id, self.base.entry.name, None, parent.trained_on.traffic_before)
        if self.traffic is not None:
            until = self.traffic.start_of_newest(tested).timestamp()
            source = source._replace(traffic_before=max(until, source.traffic_before or 0))
        return source

    def add(self, connection: Connection) -> None:
        if self.grown is not None:
            self.base.add_child(connection, self.grown)


def _require_same_shape(dataset: StoredDataset, classifier: Classifier) -> None:
    """Refuse a dataset that could not hold the model's rows, since only one of the two is sparse."""
    if (reshaping := reshaping_of(dataset, classifier.columns.values())) is None:
        return
    name = next(iter(reshaping.gathered), FEATURES)
    option = f"types={name}:sparse" if reshaping.gathered else "sparse=false"
    raise InvalidInputError(
        "column_read_differently",
        f"Only one of the model and the dataset has the sparse column {quoted(name)}, so the model's rows "
        f"cannot join the dataset. Upload it again with {option}, or train a new model on it.",
    )


def _require_fair_outcomes(
    attempt: Attempt, model: Version, traffic: LabelledTraffic, fallback_id: str
) -> None:
    """Refuse traffic in which a row's class decides whether it has an outcome, as a drift check shows."""
    if traffic.is_complete:
        return
    reference = None if model.trained_on.open(attempt.database) else fallback_id
    request = DriftRequest(
        model=model.id, reference=reference, **traffic.settled_span.model_dump(by_alias=True)
    )
    if traffic.is_one_sided or draft_check(attempt, request).summary.periods[0].awaits_a_class:
        raise partial_outcomes_error()


def _without_stray_labels(
    attempt: Attempt, traffic: LabelledTraffic, classifier: Classifier
) -> LabelledTraffic:
    """Leave out each new label that is too rare for a gate to judge, since it would become a served class."""
    target, classes = classifier.target, classifier.classes
    with open_table(traffic.dataset, attempt.settings) as table:
        codes = read_labels(table, table.columns[-1].name, classes, target, most=None).codes
    is_stray = (codes >= len(classes)) & (np.bincount(codes + 1)[codes + 1] < _FEWEST_OF_NEW_CLASS)
    if not is_stray.any() or is_stray.all():
        return traffic
    message = (
        f"Outcomes that name no class were left out, {is_stray.sum():,} in all. Send them again if they are "
        f"slips. A new class is learned once it has {_FEWEST_OF_NEW_CLASS} outcomes."
    )
    warnings = [*traffic.warnings, DataWarning("stray_outcomes", message)]
    return replace(traffic, dataset=traffic.dataset.only(~is_stray), warnings=warnings)


def _with_added_rows(
    attempt: Attempt, base: ParentDataset, classifier: Classifier, request: RetrainRequest
) -> DatasetDraft:
    """Check the rows of `request.add`, and write them into an unpublished next version of the dataset."""
    rows, weight, target = request.add, classifier.weight and classifier.weight.name, classifier.target.name
    lacks_weight = [find_name(weight, row) is None for row in rows] if weight else []
    if weight:
        rows = [row | {weight: 1} if lacks else row for row, lacks in zip(rows, lacks_weight, strict=True)]
    with within("add"):
        # Each unknown key would become a whole column.
        if (unknown := len(set().union(*rows)) - len(base.dataset.columns)) > _MOST_UNKNOWN_KEYS:
            detail = f"The rows have at least {unknown:,} keys that the dataset lacks. Leave those out."
            raise TooLargeError("too_many_columns", f"{detail} The limit is {_MOST_UNKNOWN_KEYS:,}.")
        if request.key is None:
            require_labels(classifier, RowMatcher(classifier, [target])(rows).rows)
        else:  # a correction may leave out any cell, its label too
            labels = [{target: find_cell(row, target, classifier.classes[0])} for row in rows]
            require_labels(classifier, labels)
        file = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
        new = read_new_rows(attempt, base, file, ReadOptions(format="jsonl"), request.key)
        if weight and any(lacks_weight):  # so that a row which is replaced keeps its old weight
            new.table.absent[find_name(weight, new.dataset.names) or weight] = np.array(lacks_weight)
        return appended(attempt, base, new, request.key)


def _with_traffic(
    attempt: Attempt, base: ParentDataset, classifier: Classifier, traffic: LabelledTraffic
) -> DatasetDraft | None:
    """Write the traffic into an unpublished next version of the dataset, or return None if it has it all.

    A row replaces the one that has its id. The traffic is written from its first new, relabelled or misplaced
    row on, so that it stays in the order of serving. The earlier version shares the rows before that.
    """
    key, ids = _id_column(base.dataset), traffic.dataset.cells(traffic.dataset.names[0])
    known = _known_ids(base.dataset, key, traffic.id_column, ids)
    places = pc.index_in(ids, known).fill_null(-1).to_numpy()
    before, now = (_label_keys(each, classifier.target) for each in (base.dataset, traffic.dataset))
    is_changed = (places < 0) | (before[places] != now) | (places < np.maximum.accumulate(places))
    if not is_changed.any():
        return None
    had_ids = base.dataset.cells(key.name) if key.name in base.dataset.names else None
    if had_ids is None or not known.equals(had_ids):
        base = replace(base, dataset=_with_column(attempt, base.dataset, key, known))
    new = traffic.dataset.only(np.logical_or.accumulate(is_changed))
    new = replace(new, columns=(replace(new.columns[0], name=key.name), *new.columns[1:]))
    with within("traffic"):
        draft = appended(attempt, base, new, key.name)
    # Nobody expects the dataset to take the recorded posteriors and the like.
    warnings = [each for each in draft.table.warnings if each.code != "unused_column"]
    if taken := (len(known) if had_ids is None else had_ids.null_count) - known.null_count:
        message = (
            f"The traffic has the ids of {taken:,} of the dataset's own rows, and replaced those. If it is "
            "about other cases, give it ids of its own, and retrain on the dataset's earlier version."
        )
        warnings.append(DataWarning("ids_in_dataset", message))
    return replace(draft, table=replace(draft.table, warnings=warnings))


def _id_column(dataset: StoredDataset) -> Column:
    """Return the dataset's column of traffic ids, or a new one under a name that is free."""
    columns = {column.name: column for column in dataset.columns}
    added = {name for name, column in columns.items() if column.is_added}
    names = chain([PREDICTION_ID], (f"{PREDICTION_ID}_{number}" for number in count(2)))
    name = next(each for each in names if each in added or find_name(each, columns) is None)
    return columns.get(name) or Column(
        name, "category", case_sensitive=True, profile=Profile(0, 0, added=True)
    )


def _known_ids(
    dataset: StoredDataset, key: Column, id_column: str | None, ids: pa.ChunkedArray
) -> pa.ChunkedArray:
    """Return the traffic id of each of the dataset's rows, or null if it has none.

    An uploaded row counts as traffic if its cell in `id_column` is one of `ids`. An id on several rows
    does not count, since it names something like a customer, whose earlier rows must stay.
    """
    empty = pa.chunked_array([pa.nulls(dataset.row_count, pa.string())])
    known = dataset.cells(key.name) if key.name in dataset.names else empty
    name = find_name(id_column or PREDICTION_ID, dataset.names)
    if name in (None, key.name) or not (kind := type_of(find_column(dataset, name, "id_column"))).is_scalar:
        return known
    own = pa.chunked_array([join_keys(kind.to_strings(each)) for each in dataset.cells(name).chunks])
    found = pc.value_counts(own.filter(pc.is_in(own, ids)))
    alone = found.field("values").filter(pc.equal(found.field("counts"), 1))
    alone = alone.filter(pc.invert(pc.is_in(alone, known)))
    return pc.coalesce(known, pc.if_else(pc.is_in(own, alone), own, empty))


def _label_keys(dataset: StoredDataset, target: Column) -> Floats:
    """Return a number for each row, which is equal for rows that have the same label."""
    column = find_column(dataset, target.name, "target")
    as_level = replace(target, type="category")
    chunks = (dataset.load(at, [column.name]).column(0) for at in range(len(dataset.chunks)))
    return np.concatenate([cell_keys(each, column, as_level) for each in chunks])


def _with_column(
    attempt: Attempt, dataset: StoredDataset, column: Column, cells: pa.ChunkedArray
) -> StoredDataset:
    """Write a temporary copy of a dataset, in which this column has these cells."""
    columns = {each.name: each for each in (*dataset.columns, column)}
    builder = DatasetBuilder(attempt, list(columns.values()))
    for batch in dataset.batches():
        own = cells.slice(builder.row_count, len(batch)).combine_chunks()
        builder.add([own if name == column.name else batch[name] for name in columns])
    return builder.draft({}, []).dataset
