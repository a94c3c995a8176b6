"""This module compares a new version's predictions with an earlier one's, for `promotion.decide`."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

import numpy as np

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inference.shares import ShareChange, flagged, flagged_in_table
from oddsmith.classifier.inspection.generative import sample
from oddsmith.classifier.leakage.overlap import HashedTable
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.recipe.rules import MinConfidenceRule, ThresholdRule
from oddsmith.classifier.selection.signal import gain_over_frequencies, lacks_signal
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.opening import open_task
from oddsmith.classifier.task.recency import recency_in_table
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.engine.arrays import Ints, count_copies
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.catalogue import AUC
from oddsmith.engine.metrics.experiment import Experiment, Outcomes
from oddsmith.errors import InvalidInputError, NotFoundError, TooLargeError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.schemas import UpdateRequest
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import NO_CORRECTIONS, Corrections, TrainedOn, Version
from oddsmith.tabular.column_types.registry import type_of

_ROWS_DRAWN = 400
# An update changes a model as much as a new fit does if it has more than this share of the model's rows.
_ANOTHER_FIT = 0.1
# A fit is not in doubt if its gain in log loss over the class frequencies is this share of the earlier fit's.
_SOUND_SHARE_OF_GAIN = 0.75


def of_training(
    attempt: Attempt,
    new: Classifier,
    source: TrainedOn,
    table: Table,
    live: Version | None,
    rule_from: Version | None,
) -> PromotionEvidence:
    """Compare a newly trained model with `live`, and with `rule_from`, whose decision rule it inherited."""
    kept, shares, live_lacks_signal, aucs = NO_CORRECTIONS, None, False, None
    # An earlier version may be deleted meanwhile, or be unable to read this table.
    if live is not None and live.corrections and not source.has_rows_of(live.trained_on):
        with suppress(NotFoundError, InvalidInputError):
            kept = _corrections_in(attempt, table, live)
    if rule_from is not None and _has_a_cut_off(new):
        with suppress(NotFoundError):
            shares = _flagged_shares(attempt, new, source, table, rule_from)
    if live is not None:
        with suppress(NotFoundError, InvalidInputError):
            old = load_classifier(attempt.database, live.id)
            live_lacks_signal = _both_lack_signal(attempt, old, live.trained_on, new)
            aucs = _aucs_if_in_doubt(old, new, table)
    return PromotionEvidence(kept, rule_from is not None, shares, live_lacks_signal, aucs)


def of_update(
    before: Classifier, after: Classifier, parent: Version, request: UpdateRequest
) -> PromotionEvidence:
    """Compare an updated model with its parent, on rows that are sampled from the parent."""
    inherits_cut = "decision" not in request.model_fields_set and _has_a_cut_off(after)
    has_outlier = _has_an_outlier(before, request.learn)
    is_another_fit = len(request.learn) + len(request.forget) > _ANOTHER_FIT * before.row_count
    found = PromotionEvidence(parent.corrections, inherits_cut and is_another_fit)
    if not (inherits_cut or has_outlier):
        return found
    # Every class gets the same number of rows, so that a change in a rare one shows.
    count = max(_ROWS_DRAWN // len(before.classes), 1)
    with suppress(TooLargeError, InvalidInputError):  # its rows are too large to draw, or it has no features
        drawn = [row for each in before.classes for row in sample(before, count, each, seed=0)]
        old, new = (Predictor(each).score(drawn, ()).log_posteriors for each in (before, after))
        if inherits_cut:
            marked = flagged(before, old, parent.flagged_class), flagged(after, new, parent.flagged_class)
            found = replace(found, flagged=ShareChange.of(*marked, np.repeat(before.class_counts, count)))
        if has_outlier and after.classes == before.classes:
            actual = np.repeat(np.arange(len(before.classes)), count)
            rows = np.arange(len(actual))
            tested = [Outcomes(rows=rows, actual=actual, log_posteriors=each) for each in (old, new)]
            found = replace(found, aucs=_aucs(zip((before, after), tested, strict=True)))
    return found


def _both_lack_signal(attempt: Attempt, old: Classifier, source: TrainedOn, new: Classifier) -> bool:
    """Say whether the new model has the warning "no_signal", and the old one fails that test too."""
    if any(warning.code == "no_signal" for warning in new.warnings):
        with suppress(NotFoundError, InvalidInputError), training_table(attempt, source) as own:
            return own is not None and lacks_signal(open_task(own, old.recipe, encoder=old.encoder), old)
    return False


def _has_an_outlier(classifier: Classifier, rows: Rows) -> bool:
    if rows and any(type_of(each).is_numeric for each in classifier.columns.values()):
        warnings = Predictor(classifier).score(rows, ()).row_warnings.values()
        return any(each.code == "out_of_range" for own in warnings for each in own)
    return False


def _aucs_if_in_doubt(old: Classifier, new: Classifier, table: Table) -> tuple[float, float] | None:
    """Return the old and the new model's AUC on `table`, or None if the new fits about as well as the old.

    A model that was given another algorithm or fewer columns is meant to differ, and is not compared.
    """
    if old.algorithm != new.algorithm or not old.columns.keys() <= new.columns.keys():
        return None
    before, after = map(gain_over_frequencies, (old, new))
    if before and after and new.weight is None and after > _SOUND_SHARE_OF_GAIN * before > 0:
        return None
    tests = [apply_to_test_set(each, table, weighted=False).outcomes for each in (old, new)]
    labels = np.full(sum(table.partition_sizes), -1)
    labels[tests[1].rows] = tests[1].actual
    if (recency := recency_in_table(table, new.recipe, labels)) is not None:  # it may forget the old rows
        tests = [replace(each, weights=recency[each.rows]) for each in tests]
    return _aucs(zip((old, new), tests, strict=True))


def _aucs(tests: Iterable[tuple[Classifier, Outcomes]]) -> tuple[float, float] | None:
    """Return the AUCs of an old and a new model from their predictions, or None if either is undefined."""
    found = []
    for classifier, outcomes in tests:
        classes, labels = len(classifier.classes), int(outcomes.actual.max()) + 1
        experiment = Experiment(outcomes, classes, max(classes, labels), classifier.positive)
        found.append(assess(experiment, classifier.rule(None)).metrics[AUC.name].value)
    before, after = found
    return None if before is None or after is None else (before, after)


def _has_a_cut_off(classifier: Classifier) -> bool:
    return isinstance(classifier.recipe.decision, ThresholdRule | MinConfidenceRule)


def _corrections_in(attempt: Attempt, table: Table, live: Version) -> Corrections:
    """Return the live version's learned rows that the table has, and its forgotten rows that it lacks."""
    classifier = load_classifier(attempt.database, live.id)
    learned, forgotten = live.corrections.learned, live.corrections.forgotten
    rows = HashedTable.of(table, classifier).labelled
    is_back = np.isin(forgotten, rows)
    if is_back.any():  # other copies of a forgotten row may rightly be in the table
        with training_table(attempt, live.trained_on) as own:
            if own is not None:
                before = _copies(forgotten, HashedTable.of(own, classifier).labelled)
                is_back &= _copies(forgotten, rows) > before - _copies(forgotten, forgotten)
    return Corrections(learned[np.isin(learned, rows)], forgotten[~is_back])


def _copies(hashes: Ints, rows: Ints) -> Ints:
    """Return, for each of `hashes`, how often it occurs among the row hashes `rows`."""
    return count_copies(hashes, np.sort(rows[np.isin(rows, hashes)]))


def _flagged_shares(
    attempt: Attempt, new: Classifier, source: TrainedOn, table: Table, earlier: Version
) -> ShareChange | None:
    """Return the shares of rows that the earlier and the new model flag or hand off, or None if unknown.

    The shares are measured on the new model's training rows, and if they differ much, on the earlier one's
    too. A model is surer of the rows that it has learned, so a change counts only if both tables show it.
    """
    old, label = load_classifier(attempt.database, earlier.id), earlier.flagged_class
    before, after = (flagged_in_table(each, table, label) for each in (old, new))
    change = None if before is None or after is None else ShareChange.of(before, after)
    if after is None or source.has_rows_of(earlier.trained_on) or (change and not change.is_twofold):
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
    # The two tables disagree on the direction, so each model is judged on its own training rows.
    return ShareChange.between(before, after)


def training_table(attempt: Attempt, source: TrainedOn) -> AbstractContextManager[Table | None]:
    """Open the rows that a model was trained on, or give None if their dataset is gone."""
    dataset = source.open(attempt.database)
    return nullcontext() if dataset is None else open_table(dataset, attempt.settings)
