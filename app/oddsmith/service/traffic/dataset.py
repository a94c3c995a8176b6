"""This job makes a dataset of recorded predictions and their outcomes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.engine.arrays import Bools
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, listed, quoted
from oddsmith.service.datasets.writing import DatasetBuilder, DatasetDraft
from oddsmith.service.db.catalog import MODELS, WriteConflictError
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.store import load_classifier
from oddsmith.service.traffic.batches import count_cut
from oddsmith.service.traffic.ids import join_keys
from oddsmith.service.traffic.joining import OutcomeJoin
from oddsmith.service.traffic.layout import PREDICTION_ID, TrafficLayout, training_columns
from oddsmith.service.traffic.recordings import require_setting
from oddsmith.service.traffic.schemas import TimeWindow, TrafficPayload
from oddsmith.service.traffic.snapshot import RecordingSnapshot
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.options import Limits
from oddsmith.tabular.schema import Column, row_width
from oddsmith.tabular.values.arrays import map_distinct

ABOUT_TRAFFIC = ("other_features", "unmatched_outcomes", "cell_cut")
"""Warnings with these codes say what a traffic dataset lacks. A drift check repeats them."""
_HARDLY_ANY = 0.2
# If this many outcomes are expected, the chance that none comes is under 1%.
_FEWEST_EXPECTED = 5


class TrafficDraft(NamedTuple):
    """A TrafficDraft is a dataset of traffic that is not yet visible, with counts of what it lacks."""

    draft: DatasetDraft
    unmatched_outcomes: int
    has_outcome: Bools
    """`has_outcome` has a flag for each of the window's predictions, even one that `labelled` left out."""


def draft_traffic(
    attempt: Attempt,
    name: str,
    window: TimeWindow,
    progress: Progress,
    *,
    labelled: bool | None = None,
    to_score: Collection[Column] | None = None,
) -> TrafficDraft:
    """Draft a dataset of a name's predictions and outcomes, oldest first.

    A caller that will score the rows again gives its model's features as `to_score`. The dataset then has
    only the rows that were recorded with those features, and its ids are normalised. Its warnings then quote
    no id, since they may outlive the recording.
    """
    database = attempt.database
    whole = RecordingSnapshot.take(database, name, window)
    snapshot = whole if to_score is None else whole.having(to_score)
    if not snapshot.served:
        raise _lacking_features(whole, to_score or ()) if whole.served else _no_traffic(name, "")
    versions = [snapshot.versions[number] for number in sorted({each.version for each in snapshot.served})]
    # A drift check needs neither the ids' own column nor the posteriors, and has a finer test of outcomes.
    is_for_drift = to_score is not None and labelled is None
    layout = TrafficLayout(
        versions,
        training_columns(database, name),
        None if is_for_drift else snapshot.setting.id_column,
        with_posteriors=not is_for_drift,
    )
    with ExitStack() as files:
        join = OutcomeJoin(files, snapshot.outcome_blocks(database))
        target = _target_for(join.labels(), layout.target)
        columns, warnings = layout.columns(target)
        if labelled is None:
            _limit_cells(snapshot.row_count, row_width(columns))
        builder, done, cut = DatasetBuilder(attempt, columns), 0, Counter[str]()
        balance, has_outcome = _OutcomeBalance(), list[Bools]()
        predictions = snapshot.prediction_blocks(database, layout)
        for cells, labels in join.labelled(predictions, snapshot.other_ids(database)):
            ids = cells[0] if to_score is None else join_keys(cells[0])
            has_outcome.append(labels.is_valid().to_numpy(zero_copy_only=False))
            block = pa.record_batch([ids, *cells[1:], _as_target(labels, target)], [""] * len(columns))
            if not is_for_drift and labelled is not False:
                balance.add(labels, layout.posterior_sums(cells))
            if labelled is not None:
                block = block.filter(labels.is_valid() if labelled else labels.is_null())
            _limit_cells(builder.row_count + len(block), row_width(columns))
            builder.add(block.columns)
            cut += {column.name: count_cut(own) for column, own in zip(columns, block.columns, strict=True)}
            done += len(labels)
            progress(done / snapshot.row_count)
    with database.read() as connection:
        if require_setting(connection, name).id != snapshot.setting.id:  # its rows are being erased
            raise WriteConflictError
    shows_id = to_score is None and builder.row_count > 0
    unmatched = [_unmatched(join, shows_id=shows_id)] if join.unmatched else []
    if not builder.row_count:
        lack = "" if not done else "have an outcome" if labelled else "lack an outcome"
        raise _no_traffic(name, lack, unmatched if done and labelled else [])
    if left_out := whole.row_count - snapshot.row_count:
        message = (
            f"{left_out:,} predictions were left out, as they were recorded without features of this model."
        )
        warnings.append(DataWarning("other_features", message))
    warnings += balance.warnings(database, name)
    if cut:
        where = f"{cut.total():,} in {listed(cut)}"
        message = f"Cells that were too long to record have only their start and their digest: {where}."
        warnings.append(DataWarning("cell_cut", message))
    draft = builder.draft({"format": "traffic", "model": name}, [*unmatched, *warnings])
    return TrafficDraft(draft, join.unmatched, np.concatenate(has_outcome))


def _make_dataset(payload: TrafficPayload, attempt: Attempt) -> None:
    request = payload.request
    traffic = draft_traffic(attempt, payload.model, request, attempt.progress, labelled=request.labelled)
    traffic.draft.finish(attempt, request.name)


TRAFFIC = JobKind("traffic", _make_dataset, model="model")


def _unmatched(join: OutcomeJoin, *, shows_id: bool) -> DataWarning:
    example = f"the id {quoted(join.unmatched_example)}"
    if not shows_id:
        form = "".join(map(_masked, join.unmatched_example[:40]))
        example = f"an id of the form {quoted(form)} (a dataset of the traffic shows one)"
    count = "1 outcome matches" if join.unmatched == 1 else f"{join.unmatched:,} outcomes match"
    message = (
        f"{count} no recorded prediction, such as that with {example}. Send outcomes by the ids in the "
        f'traffic\'s "{PREDICTION_ID}". If they are right, the predictions have expired, were not '
        "recorded, or are yet to come."
    )
    return DataWarning("unmatched_outcomes", message)


def _masked(character: str) -> str:
    """Hide one character of an id: a digit becomes "9", and a letter "A" or "a". ASCII punctuation stays."""
    if character.isascii() and not character.isalnum():
        return character
    return "9" if character.isnumeric() else "A" if character.isupper() else "a"


def _lacking_features(snapshot: RecordingSnapshot, features: Collection[Column]) -> InvalidInputError:
    name, newest = snapshot.setting.name, snapshot.versions[snapshot.served[-1].version]
    lacking = listed({column.name: None for column in features if not newest.has([column])})
    return InvalidInputError(
        "no_rows",
        f"No predictions of {name} in this span of time were recorded with this model's features. The newest "
        f'lack {lacking}, or have another type. Add that to the recording\'s "columns".',
    )


def _no_traffic(name: str, lack: str, causes: Sequence[DataWarning] = ()) -> InvalidInputError:
    found = f"No recorded predictions of {name} {lack}" if lack else f"{name} has no recorded predictions"
    advice = 'One is stored within a second of its reply. Check "from" and "before" too.'
    return InvalidInputError(
        "no_rows", f"{found} in this span of time. {causes[0].message if causes else advice}"
    )


def _limit_cells(rows: int, columns: int) -> None:
    if rows * columns > (most := Limits().max_cells):
        detail = (
            f'The traffic has more than the limit of {most:,} cells. Take a part, with "from" and "before".'
        )
        raise TooLargeError("too_many_cells", detail)


def _target_for(labels: Iterable[pa.Array], target: Column) -> Column:
    """Return the target column, changed to a category if some labels cannot be read as its type."""
    try:
        for some in labels:
            _as_target(some, target)
    except InvalidInputError:
        return replace(target, type="category")
    return target


def _as_target(labels: pa.Array, target: Column) -> pa.Array:
    plain = Column(target.name, target.type)  # the target's own rules were applied on arrival
    kind = type_of(target)
    return map_distinct(labels, partial(kind.read_cell, plain), kind.plain_type, target.name, 0)


@dataclass
class _OutcomeBalance:
    """An _OutcomeBalance detects that nearly all the outcomes so far are of one class, as the rest are late.

    It counts each class's outcomes, and adds up the class's posteriors over all the predictions.
    """

    outcomes: Counter[str] = field(default_factory=Counter)
    posteriors: Counter[str] = field(default_factory=Counter)
    unlabelled: int = 0

    def add(self, labels: pa.Array, posterior_sums: Mapping[str, float]) -> None:
        counts = {each["values"]: each["counts"] for each in labels.value_counts().to_pylist()}
        self.outcomes.update({label: counts.get(label, 0) for label in posterior_sums})
        self.posteriors.update(posterior_sums)
        self.unlabelled += labels.null_count

    def warnings(self, database: Database, name: str) -> list[DataWarning]:
        """Warn if the rarer classes have under a fifth of their expected outcomes, and many are to come."""
        if not (labelled := self.outcomes.total()) or not self.unlabelled:
            return []
        ((label, count),) = self.outcomes.most_common(1)
        predicted, others = self.posteriors[label] / self.posteriors.total(), labelled - count

        def is_too_common(share: float) -> bool:
            expected = labelled * (1 - share)
            return (
                expected >= _FEWEST_EXPECTED
                and others < _HARDLY_ANY * expected
                and self.unlabelled >= expected / 2
            )

        if not is_too_common(predicted):
            return []
        # Priors and class weights shift the posteriors by design, so check the training shares too.
        with database.read() as connection:
            model = MODELS.find(connection, name)
        classifier = load_classifier(database, model.id)
        trained = dict(zip(classifier.classes, classifier.class_counts, strict=True))
        if not is_too_common(trained.get(label, 0) / classifier.class_counts.sum()):
            return []
        message = (
            f"{count:,} of {labelled:,} outcomes are {quoted(label)}, which has a mean posterior of "
            f"{predicted:.1%} in this traffic, and {self.unlabelled:,} predictions have no outcome yet. "
            "Do not train on these rows until the other outcomes are in."
        )
        return [DataWarning("partial_outcomes", message)]
