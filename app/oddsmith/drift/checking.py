"""From a classifier, its reference and a table to the periods of a check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.drift.comparing import FALSE_ALARMS, Movement, compare_periods
from oddsmith.classifier.drift.reference import ReferenceSummary
from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import MAX_CLASSES, Labels, read_labels
from oddsmith.classifier.task.task import MAX_WEIGHT
from oddsmith.classifier.validation.test_set import unseen_label_warning
from oddsmith.classifier.validation.weighting import filled_column
from oddsmith.drift.performance import PerformanceMeter
from oddsmith.drift.periods import Periods
from oddsmith.drift.schemas import DriftPeriod, FeatureDrift
from oddsmith.engine.arrays import Floats, finite_or_none
from oddsmith.engine.progress import Progress
from oddsmith.errors import Notice, listed
from oddsmith.tabular.schema import find_name

FEW_ROWS = 50


def check_periods(
    classifier: Classifier,
    reference: ReferenceSummary,
    table: Table,
    periods: Periods,
    weights: Floats | None,
    progress: Progress,
) -> tuple[list[DriftPeriod], list[Notice]]:
    (labels, label_warnings), count = _labels(classifier, table), len(periods.starts)
    movements = compare_periods(classifier, reference, table, periods.codes, labels.codes >= 0, progress)
    meter = PerformanceMeter(classifier, movements.posteriors, labels, FALSE_ALARMS / (2 * count), weights)
    ends = np.cumsum(np.bincount(periods.codes + 1))
    found, shortfalls = [], []
    for at, rows in enumerate(np.split(np.argsort(periods.codes, kind="stable"), ends[:-1])[1:]):
        own = meter.measure(rows)
        features = [_feature(name, each, at) for name, each in movements.columns.items()]
        period = DriftPeriod(
            start=periods.starts[at],
            row_count=len(rows),
            labelled_rows=own.labelled_rows,
            drifted=movements.drifted[at],
            scores_drifted=movements.scores.moved[at],
            score_psi=movements.scores.psi[at],
            log_odds_shift=_shift(movements.scores, at),
            features=sorted(features, key=lambda each: (-abs(each.log_odds_shift or 0), -each.psi)),
            expected=own.expected,
            metrics=own.metrics,
            worse_than_expected=own.shortfall is not None,
        )
        found.append(period)
        shortfalls += [] if own.shortfall is None else [(period.start, own.shortfall)]
    warnings = [*_shortfall_warnings(shortfalls, count), *_size_warnings(reference, found), *periods.warnings]
    warnings += label_warnings
    absent = [each for each in reference.warnings if each.code == "missing_feature"]
    warnings += (replace(each, message=f"In the reference: {each.message}") for each in absent)
    return found, warnings + movements.warnings


def find_weights(classifier: Classifier, table: Table) -> tuple[str | None, Floats | None]:
    """Return the model's column of weights and its cells, as shares of the largest, if every row has one.

    Weights that are all equal are none: recorded traffic gives 1 to each row that was sent without one.
    """
    column = filled_column(table, classifier.recipe.weight_column or None)
    if column is None or column.type != "number":
        return None, None
    weights = read_numbers(table, column)
    if not 0 <= weights.min() < weights.max() <= MAX_WEIGHT:
        return None, None
    return column.name, weights / weights.max()


def _labels(classifier: Classifier, table: Table) -> tuple[Labels, list[Notice]]:
    """Read the rows' labels. If none is a class they say nothing of the model, and so count as missing."""
    table = aligned(table, classifier, needs_target=True)
    target, classes = classifier.target, classifier.classes
    unlabelled = Labels(target, list(classes), np.full(sum(table.partition_sizes), -1, np.int8))
    if find_name(target.name, [column.name for column in table.columns]) is None:
        return unlabelled, []
    labels = read_labels(table, target.name, classes, target, most=len(classes) + MAX_CLASSES)
    if not (unseen := labels.classes[len(classes) :]):
        return labels, []
    if ((labels.codes >= 0) & (labels.codes < len(classes))).any():
        return labels, [unseen_label_warning(unseen, labels.column)]
    message = (
        f"The labels {listed(unseen)} are none of the model's classes, {listed(classes)}, so there are no "
        "metrics. Label the rows as its training rows were."
    )
    return unlabelled, [Notice("unseen_label", message, labels.column.name)]


def _feature(name: str, movement: Movement, at: int) -> FeatureDrift:
    return FeatureDrift(
        name=name,
        psi=movement.psi[at],
        log_odds_shift=_shift(movement, at),
        drifted=movement.moved[at],
        matters=movement.matters[at],
    )


def _shift(movement: Movement, at: int) -> float | None:
    return None if movement.shift is None else finite_or_none(movement.shift[at])


def _shortfall_warnings(shortfalls: Sequence[tuple[str | None, str]], periods: int) -> Iterator[Notice]:
    if shortfalls:
        start, shortfall = shortfalls[-1]
        where = (
            f" in {len(shortfalls):,} of {periods:,} periods, last in the one from {start}"
            if periods > 1
            else ""
        )
        message = (
            f"The model did worse than expected{where}: {shortfall}. Either the labels no longer follow the "
            "features as they did, or it was never calibrated. Retrain it on recent rows."
        )
        yield Notice("worse_than_expected", message)


def _size_warnings(reference: ReferenceSummary, periods: Sequence[DriftPeriod]) -> Iterator[Notice]:
    outcome = "so only a very large change can be told from chance"
    if reference.row_count < FEW_ROWS:
        yield Notice(
            "few_rows", f"The reference has fewer than {FEW_ROWS} rows, {outcome}. Name a larger one."
        )
    if small := sum(each.row_count < FEW_ROWS for each in periods):
        if len(periods) == 1:
            yield Notice("few_rows", f"There are fewer than {FEW_ROWS} rows to check, {outcome}.")
        else:
            message = (
                f"{small:,} of {len(periods):,} periods have fewer than {FEW_ROWS} rows, {outcome} there."
            )
            yield Notice("few_rows", f'{message} A longer "period" would see more.')
