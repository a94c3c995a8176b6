"""From a classifier, its reference and a table to the periods of a check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.classifier.drift.baseline import Baseline
from oddsmith.classifier.drift.comparing import VariableDrift, compare_periods
from oddsmith.classifier.drift.labelling import WeightedSides, find_labels, find_weights
from oddsmith.classifier.drift.reference import ReferenceSummary
from oddsmith.classifier.drift.thresholds import LEAST_CLASS_SHIFT, SignificanceLevels
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import Labels
from oddsmith.classifier.validation.weighting import filled_column
from oddsmith.engine.arrays import Floats, finite_or_none
from oddsmith.engine.drift import compare_shares
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, quoted
from oddsmith.service.drift.performance import Performance, PerformanceMeter
from oddsmith.service.drift.periods import Periods
from oddsmith.service.drift.schemas import DriftPeriod, FeatureDrift

FEW_ROWS = 50


@dataclass(frozen=True)
class CheckedRows:
    """Holds the table to check, with its labels and any (2, rows) weights."""

    table: Table
    labels: Labels
    warnings: list[DataWarning]
    weighted_sides: WeightedSides
    weights: Floats | None = None
    weight_column: str | None = None

    @classmethod
    def of(cls, classifier: Classifier, table: Table, *, weighted: bool = True) -> Self:
        labels, warnings = find_labels(classifier, table)
        if not weighted:
            return cls(table, labels, warnings, "neither")
        column = filled_column(table, classifier.recipe.weight_column or None)
        if column is None or (weights := find_weights(classifier, table, labels.codes)) is None:
            return cls(table, labels, warnings, "reference")
        message = (
            f"The rows are weighted by {quoted(column.name)}, in the metrics and in all that is compared. "
            'To count each row once, send "weighted": false.'
        )
        warnings.append(DataWarning("weighted_metrics", message, column.name))
        return cls(table, labels, warnings, "both", weights, column.name)


def check_periods(
    classifier: Classifier,
    reference: ReferenceSummary,
    rows: CheckedRows,
    periods: Periods,
    progress: Progress,
) -> tuple[list[DriftPeriod], list[DataWarning]]:
    is_labelled = rows.labels.codes >= 0
    movements = compare_periods(
        classifier, reference, rows.table, periods.codes, is_labelled, progress, rows.weights
    )
    meter = PerformanceMeter(classifier, movements, rows.labels, rows.weights)
    ends = np.cumsum(np.bincount(periods.codes + 1))
    found, measured = [], []
    for at, members in enumerate(np.split(np.argsort(periods.codes, kind="stable"), ends[:-1])[1:]):
        own = meter.measure(at, members)
        features = [_feature(name, each, at) for name, each in movements.columns.items()]
        period = DriftPeriod(
            start=periods.starts[at],
            row_count=len(members),
            labelled_rows=own.labelled_rows,
            drifted=movements.drifted[at] or any(each.drifted for each in own.classes),
            scores_drifted=movements.scores.moved[at],
            score_psi=movements.scores.psi[at],
            log_odds_shift=_shift(movements.scores, at),
            features=sorted(features, key=lambda each: (-abs(each.log_odds_shift or 0), -each.psi)),
            classes=own.classes,
            expected=own.expected,
            metrics=own.metrics,
            partial_outcomes=own.is_partial,
            worse_than_expected=own.fault is not None,
        )
        found.append(period)
        measured.append(own)
    absent = (each for each in reference.warnings if each.code == "missing_feature")
    return found, [
        *_outcome_warnings(periods.starts, measured, movements.baseline),
        *(_calibration_warnings(classifier, movements.baseline) if is_labelled.any() else ()),
        *_size_warnings(reference, found),
        *periods.warnings,
        *rows.warnings,
        *(replace(each, message=f"In the reference: {each.message}") for each in absent),
        *map(_without_cells, movements.warnings),
    ]


def _feature(name: str, movement: VariableDrift, at: int) -> FeatureDrift:
    return FeatureDrift(
        name=name,
        psi=movement.psi[at],
        log_odds_shift=_shift(movement, at),
        drifted=movement.moved[at],
        matters=movement.matters[at],
    )


def _shift(movement: VariableDrift, at: int) -> float | None:
    return None if movement.shift is None else finite_or_none(movement.shift[at])


def _outcome_warnings(
    starts: Sequence[str | None], measured: Sequence[Performance], baseline: Baseline
) -> Iterator[DataWarning]:
    def where(marked: Sequence[int]) -> str:
        last = f"last in the one from {starts[marked[-1]]}"
        return f" in {len(marked):,} of {len(starts):,} periods, {last}" if len(starts) > 1 else ""

    if worse := [at for at, each in enumerate(measured) if each.fault]:
        doubt = "" if baseline.rows else ", or it was never calibrated, which only a labelled reference shows"
        message = (
            f"The model did worse than expected{where(worse)}: {measured[worse[-1]].fault}. The labels no "
            f"longer follow the features as they did{doubt}. Retrain it on recent rows."
        )
        yield DataWarning("worse_than_expected", message)
    if partial := [at for at, each in enumerate(measured) if each.is_partial]:
        message = (
            f"The outcomes so far lean to some classes{where(partial)}, as when one kind is reported first. "
            "So the metrics may mislead, and only more of a class than all the rows' posteriors allow counts "
            "as worse than expected. Check again when the other outcomes are in."
        )
        yield DataWarning("partial_outcomes", message)


def _calibration_warnings(classifier: Classifier, baseline: Baseline) -> Iterator[DataWarning]:
    """Say so if the posteriors were already off on the reference, since that raises no alarm."""
    level = SignificanceLevels(1, len(classifier.classes)).of_a_class
    change = compare_shares(baseline.shares[None], baseline.sizes, baseline.frequencies, baseline.sizes)
    if baseline.is_of_reference and (is_off := change.exceeds(LEAST_CLASS_SHIFT, level)).any():
        at = min(np.flatnonzero(is_off), key=baseline.frequencies.__getitem__)
        message = (
            f"In the reference, {quoted(classifier.classes[at])} has {baseline.frequencies[at]:.2%} of the "
            f"outcomes but a mean posterior of {baseline.shares[at]:.2%}. Priors, weights or the lack of a "
            '"calibration" can do that. The same gap in later rows does not count as worse than expected.'
        )
        yield DataWarning("miscalibrated", message)


def _without_cells(warning: DataWarning) -> DataWarning:
    """Reword a warning that quotes cells, since a check outlives the rows that it read."""
    if warning.code not in ("mostly_numbers", "mostly_dates"):
        return warning
    message = f"In column {quoted(warning.column)}, words that training never had were read as missing."
    return replace(warning, message=message)


def _size_warnings(reference: ReferenceSummary, periods: Sequence[DriftPeriod]) -> Iterator[DataWarning]:
    outcome = "so only a very large change can be told from chance"
    if reference.row_count < FEW_ROWS:
        yield DataWarning(
            "few_rows", f"The reference has fewer than {FEW_ROWS} rows, {outcome}. Name a larger one."
        )
    if small := sum(each.row_count < FEW_ROWS for each in periods):
        if len(periods) == 1:
            yield DataWarning("few_rows", f"There are fewer than {FEW_ROWS} rows to check, {outcome}.")
        else:
            message = (
                f"{small:,} of {len(periods):,} periods have fewer than {FEW_ROWS} rows, {outcome} there."
            )
            yield DataWarning("few_rows", f'{message} A longer "period" would see more.')
