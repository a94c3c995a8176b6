"""This module compares each period's rows with the reference, and its labels with the model's posteriors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.classifier.drift.baseline import Baseline, LabelledRows
from oddsmith.classifier.drift.comparing import PeriodComparison, VariableDrift, compare_periods
from oddsmith.classifier.drift.labelling import WeightedSides, find_labels, find_weights, weights_of
from oddsmith.classifier.drift.outcomes import PeriodOutcomes, Shortfall
from oddsmith.classifier.drift.reference import ReferenceSummary
from oddsmith.classifier.drift.thresholds import LEAST_CLASS_SHIFT, SignificanceLevels
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import Labels
from oddsmith.classifier.validation.weighting import filled_column
from oddsmith.engine.arrays import Floats, Ints, finite_or_none
from oddsmith.engine.drift import SampleMean, compare_shares
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.engine.metrics.experiment import Experiment, Outcomes
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, quoted
from oddsmith.service.drift.periods import Periods
from oddsmith.service.drift.schemas import ClassDrift, DriftPeriod, FeatureDrift
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.schemas import Metric

_FEW_ROWS = 50


@dataclass(frozen=True)
class CheckedRows:
    """CheckedRows holds the table to check for drift, its labels, and any weights from `find_weights`."""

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

    @cached_property
    def labelled(self) -> Ints:
        """Return the numbers of the rows that have a label."""
        return np.flatnonzero(self.labels.codes >= 0)

    def weights_at(self, rows: Ints) -> Floats | None:
        return None if self.weights is None else self.weights[0, rows]


def check_periods(
    classifier: Classifier,
    reference: ReferenceSummary,
    rows: CheckedRows,
    periods: Periods,
    progress: Progress,
) -> tuple[list[DriftPeriod], list[DataWarning]]:
    """Return each period's drift and performance, as a reply has them, and the check's warnings."""
    is_labelled = rows.labels.codes >= 0
    compared = compare_periods(
        classifier, reference, rows.table, periods.codes, is_labelled, progress, rows.weights
    )
    ends = np.cumsum(np.bincount(periods.codes + 1))
    found, faults = [], []
    for at, members in enumerate(np.split(np.argsort(periods.codes, kind="stable"), ends[:-1])[1:]):
        found.append(_drift_of(classifier, compared, rows, at, members, periods.starts[at]))
        faults.append(_add_outcomes(classifier, compared, rows, at, members, found[at]))
    absent = (each for each in reference.warnings if each.code == "missing_feature")
    return found, [
        *_outcome_warnings(found, faults, compared.baseline),
        *(_calibration_warnings(classifier, compared.baseline) if is_labelled.any() else ()),
        *_size_warnings(reference, found),
        *periods.warnings,
        *rows.warnings,
        *(replace(each, message=f"In the reference: {each.message}") for each in absent),
        *map(_without_cells, compared.warnings),
    ]


def _drift_of(
    classifier: Classifier,
    compared: PeriodComparison,
    rows: CheckedRows,
    at: int,
    members: Ints,
    start: str | None,
) -> DriftPeriod:
    """Describe how the period `at` has drifted. `members` has its rows' numbers. No outcome is used yet."""
    features = [
        FeatureDrift(
            name=name,
            psi=each.psi[at],
            log_odds_shift=_shift(each, at),
            drifted=each.moved[at],
            matters=each.matters[at],
        )
        for name, each in compared.columns.items()
    ]
    classes = [
        ClassDrift(
            label=label,
            reference_share=compared.classes.reference[index],
            share=compared.classes.own.mean[index, at],
            expected=None,
            observed=None,
            drifted=compared.classes.moved[index, at],
            worse_than_expected=False,
        )
        for index, label in enumerate(classifier.classes)
    ]
    return DriftPeriod(
        start=start,
        row_count=len(members),
        labelled_rows=np.count_nonzero(rows.labels.codes[members] >= 0),
        drifted=compared.drifted[at] or any(each.drifted for each in classes),
        scores_drifted=compared.scores.moved[at],
        score_psi=compared.scores.psi[at],
        log_odds_shift=_shift(compared.scores, at),
        features=sorted(features, key=lambda each: (-abs(each.log_odds_shift or 0), -each.psi)),
        classes=classes,
        expected=compared.posteriors.expectations(members, rows.weights_at(members)),
        metrics=None,
        worse_than_expected=False,
    )


def _shift(drift: VariableDrift, at: int) -> float | None:
    return None if drift.shift is None else finite_or_none(drift.shift[at])


def _add_outcomes(
    classifier: Classifier,
    compared: PeriodComparison,
    rows: CheckedRows,
    at: int,
    members: Ints,
    period: DriftPeriod,
) -> str | None:
    """Fill in a period's class counts, metrics and alarms from its labelled rows, using any weights.

    Return a phrase that says how the model did worse than expected, or None if it did not.
    """
    labelled = members[rows.labels.codes[members] >= 0]
    actual = rows.labels.codes[labelled]
    log_posteriors = compared.posteriors.labelled[:, rows.labelled.searchsorted(labelled)]
    baseline, shares, classes = compared.baseline, compared.classes, len(classifier.classes)
    own = LabelledRows.of(
        classifier, log_posteriors, actual, weights_of(rows.weights, labelled), baseline.rows
    )
    if not own.total:
        return None
    total = len(members) if rows.weights is None else rows.weights[0, members].sum()
    share = SampleMean(*(each[:, at] for each in shares.own))
    outcomes = PeriodOutcomes(own, share, total, baseline, compared.levels)
    weights = rows.weights_at(labelled)
    counts = np.bincount(actual, weights, classes)[:classes].tolist()
    alarms = outcomes.class_alarms(shares.changed[:, at])
    for each, logs, count, worse, moved in zip(period.classes, log_posteriors, counts, *alarms, strict=True):
        each.expected = float(np.exp(logs) @ (np.ones(len(logs)) if weights is None else weights))
        each.observed, each.worse_than_expected = count, bool(worse)
        each.drifted |= bool(moved)

    log_priors = classifier.posterior.log_priors if classifier.is_generative else None
    tested = Outcomes(
        rows=labelled, actual=actual, weights=weights, log_posteriors=log_posteriors, log_priors=log_priors
    )
    experiment = Experiment(tested, classes, len(rows.labels.classes), classifier.positive)
    period.metrics = results.metrics(assess(experiment, classifier.rule(classifier.recipe.decision)).metrics)
    faults = _count_fault(period.worst_class, outcomes), _metric_fault(outcomes.shortfall(), period.metrics)
    period.drifted |= any(each.drifted for each in period.classes)
    period.worse_than_expected = any(faults)
    is_uneven = outcomes.is_partial or (not any(faults) and outcomes.lacks_a_class)
    period.partial_outcomes = bool(is_uneven and len(labelled) < len(members))
    return "; and ".join(filter(None, faults)) or None


def _count_fault(worst: ClassDrift | None, outcomes: PeriodOutcomes) -> str | None:
    if worst is None:
        return None
    found = f"{worst.observed:,.0f} outcomes were {quoted(worst.label)}"
    if outcomes.is_partial:
        return f"{found}, where the posteriors of all the rows add up to {worst.share * outcomes.total:,.1f}"
    return f"{found}, where the posteriors add up to {worst.expected:,.1f}"


def _metric_fault(shortfall: Shortfall | None, metrics: dict[str, Metric]) -> str | None:
    if shortfall is None:
        return None
    name, actual, implied = shortfall
    coverage = metrics["coverage"].value or 0
    among = f" on the {coverage:.1%} of rows answered" if name == "accuracy" and coverage < 1 else ""
    return f"{TITLES[name]} was {actual:.3f}{among}, where the posteriors imply {implied:.3f}"


def _outcome_warnings(
    periods: Sequence[DriftPeriod], faults: Sequence[str | None], baseline: Baseline
) -> Iterator[DataWarning]:
    """Warn if the model did worse than expected in any period, or if some classes' labels arrive late."""

    def where(marked: Sequence[int]) -> str:
        last = f"last in the one from {periods[marked[-1]].start}"
        return f" in {len(marked):,} of {len(periods):,} periods, {last}" if len(periods) > 1 else ""

    if worse := [at for at, fault in enumerate(faults) if fault]:
        doubt = "" if baseline.rows else ", or it was never calibrated, which only a labelled reference shows"
        message = (
            f"The model did worse than expected{where(worse)}: {faults[worse[-1]]}. The labels no "
            f"longer follow the features as they did{doubt}. Retrain it on recent rows."
        )
        yield DataWarning("worse_than_expected", message)
    if partial := [at for at, each in enumerate(periods) if each.partial_outcomes]:
        message = (
            f"The outcomes so far lean to some classes{where(partial)}, as when one kind is reported first. "
            "So the metrics may mislead, and only more of a class than all the rows' posteriors allow counts "
            "as worse than expected. Check again when the other outcomes are in."
        )
        yield DataWarning("partial_outcomes", message)


def _calibration_warnings(classifier: Classifier, baseline: Baseline) -> Iterator[DataWarning]:
    """Warn if a class's mean posterior differed from its actual frequency even in the reference rows."""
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
    """Return the warning without any cell values that it quotes, since a check outlives its dataset."""
    if warning.code not in ("mostly_numbers", "mostly_dates"):
        return warning
    message = f"In column {quoted(warning.column)}, words that training never had were read as missing."
    return replace(warning, message=message)


def _size_warnings(reference: ReferenceSummary, periods: Sequence[DriftPeriod]) -> Iterator[DataWarning]:
    outcome = "so only a very large change can be told from chance"
    if reference.row_count < _FEW_ROWS:
        yield DataWarning(
            "few_rows", f"The reference has fewer than {_FEW_ROWS} rows, {outcome}. Name a larger one."
        )
    small = sum(each.row_count < _FEW_ROWS for each in periods)
    if small and len(periods) == 1:
        yield DataWarning("few_rows", f"There are fewer than {_FEW_ROWS} rows to check, {outcome}.")
    elif small:
        message = f"{small:,} of {len(periods):,} periods have fewer than {_FEW_ROWS} rows, {outcome} there."
        yield DataWarning("few_rows", f'{message} A longer "period" would see more.')
