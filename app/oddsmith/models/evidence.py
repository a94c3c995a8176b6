"""Measures on rows how a new version differs from an earlier one, for `promotion.decide` to judge."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from oddsmith.classifier.inference.shares import ShareChange, flagged_in_rows, flagged_in_table
from oddsmith.classifier.inspection.sampling import sample
from oddsmith.classifier.leakage.overlap import HashedTable
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import MinConfidenceRule, ThresholdRule
from oddsmith.classifier.selection.signal import lacks_signal
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.task import open_task
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.engine.arrays import Ints
from oddsmith.errors import InvalidInputError, NotFoundError, TooLargeError
from oddsmith.jobs.attempt import Attempt
from oddsmith.models.promotion import Evidence
from oddsmith.models.store import load_classifier
from oddsmith.models.versions import NO_CORRECTIONS, Corrections, TrainedOn, Version

_ROWS_DRAWN = 400
# An update of fewer rows than this share mostly leaves much the same fit.
_ANOTHER_FIT = 0.1


def of_training(
    attempt: Attempt,
    new: Classifier,
    dataset_id: str,
    table: Table,
    live: Version | None,
    rule_from: Version | None,
) -> Evidence:
    """Compare a classifier of `table` with the live version, and with the one whose rule it took over."""
    kept, flagged, live_lacks_signal = NO_CORRECTIONS, None, False
    # An earlier version may be deleted meanwhile, or be unable to read this table.
    if live is not None and live.corrections and dataset_id != live.trained_on.id:
        with suppress(NotFoundError, InvalidInputError):
            kept = _corrections_in(attempt, table, live)
    if rule_from is not None and _has_a_cut(new):
        with suppress(NotFoundError):
            flagged = _flagged_shares(attempt, new, dataset_id, table, rule_from)
    if live is not None and any(warning.code == "no_signal" for warning in new.warnings):
        with suppress(NotFoundError, InvalidInputError), training_table(attempt, live.trained_on) as own:
            old = load_classifier(attempt.database, live.id)
            live_lacks_signal = own is not None and lacks_signal(
                open_task(own, old.recipe, encoder=old.encoder), old
            )
    return Evidence(kept, rule_from is not None, flagged, live_lacks_signal)


def of_update(
    before: Classifier, after: Classifier, parent: Version, rows: int, *, inherits_rule: bool
) -> Evidence:
    """Compare an update with its parent, on rows drawn from the parent. `rows` is the update's size."""
    if not (inherits_rule and _has_a_cut(after)):
        return Evidence(parent.corrections)
    is_another_fit, flagged = rows > _ANOTHER_FIT * before.row_count, None
    # Each class gets as many rows, so that a rare one shows.
    count, label = max(_ROWS_DRAWN // len(before.classes), 1), parent.flagged_class
    with suppress(TooLargeError, InvalidInputError):  # its rows are too large to draw, or it has no features
        drawn = [row for each in before.classes for row in sample(before, count, each, seed=0)]
        old, new = (flagged_in_rows(each, drawn, label) for each in (before, after))
        flagged = ShareChange.of(old, new, np.repeat(before.class_counts, count))
    return Evidence(parent.corrections, is_another_fit, flagged)


def _has_a_cut(classifier: Classifier) -> bool:
    return isinstance(classifier.recipe.decision, ThresholdRule | MinConfidenceRule)


def _corrections_in(attempt: Attempt, table: Table, live: Version) -> Corrections:
    """Return those of the live version's corrections that the table has too."""
    classifier = load_classifier(attempt.database, live.id)
    learned, forgotten = live.corrections.learned, live.corrections.forgotten
    rows = HashedTable.of(table, classifier).labelled
    is_back = np.isin(forgotten, rows)
    if is_back.any():  # a table may rightly have the copies of a row that were not forgotten
        with training_table(attempt, live.trained_on) as own:
            if own is not None:
                before = _copies(forgotten, HashedTable.of(own, classifier).labelled)
                is_back &= _copies(forgotten, rows) > before - _copies(forgotten, forgotten)
    return Corrections(learned[np.isin(learned, rows)], forgotten[~is_back])


def _copies(hashes: Ints, rows: Ints) -> Ints:
    """Count the rows that have each hash."""
    found = np.sort(rows[np.isin(rows, hashes)])
    return found.searchsorted(hashes, "right") - found.searchsorted(hashes)


def _flagged_shares(
    attempt: Attempt, new: Classifier, dataset_id: str, table: Table, earlier: Version
) -> ShareChange | None:
    """Compare the two models on the new one's training rows, and if they differ much, on the earlier one's.

    A model is surer of the rows that it has learned, so a change counts only if both tables show it.
    """
    old, label = load_classifier(attempt.database, earlier.id), earlier.flagged_class
    before, after = (flagged_in_table(each, table, label) for each in (old, new))
    change = None if before is None or after is None else ShareChange.of(before, after)
    if after is None or dataset_id == earlier.trained_on.id or (change and not change.is_twofold):
        return change
    with training_table(attempt, earlier.trained_on) as own:
        if own is None or (before := flagged_in_table(old, own, label)) is None:
            return change
        if (on_its_rows := flagged_in_table(new, own, label)) is None:
            return change or ShareChange.between(before, after)
    other = ShareChange.of(before, on_its_rows)
    if change is None or not other.is_twofold:
        return other
    if (change.after > change.before) == (other.after > other.before):
        return change
    # Each model flags more of its own rows, or each fewer, so each is judged on its own.
    return ShareChange.between(before, after)


@contextmanager
def training_table(attempt: Attempt, source: TrainedOn) -> Iterator[Table | None]:
    """Open the dataset that a model was trained on, or give None if that is gone."""
    with ExitStack() as stack:
        table = None
        if source.id is not None:
            with suppress(NotFoundError):
                dataset = open_dataset(attempt.database, source.id)
                table = stack.enter_context(open_table(dataset, attempt.settings))
        yield table
