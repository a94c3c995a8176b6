"""Compares each period's rows with the reference, and its outcomes with what the posteriors implied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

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
from oddsmith.engine.metrics.experiment import Experiment, Outcomes, SplitDesign
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, quoted
from oddsmith.service.drift.periods import Periods
from oddsmith.service.drift.schemas import ClassDrift, DriftPeriod, ExpectedMetrics, FeatureDrift
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.schemas import Metric

_FEW_ROWS = 50


@dataclass(frozen=True)
class CheckedRows:
    """CheckedRows holds the table to check, with its labels and any (2, rows) weights from `find_weights`."""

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
    """Return each period's drift and performance, as a reply has them, and the check's warnings."""
    is_labelled = rows.labels.codes >= 0
    compared = compare_periods(
        classifier, reference, rows.table, periods.codes, is_labelled, progress, rows.weights
    )
    meter = _PerformanceMeter(classifier, compared, rows.labels, rows.weights)
    ends = np.cumsum(np.bincount(periods.codes + 1))
    found, measured = [], []
    for at, members in enumerate(np.split(np.argsort(periods.codes, kind="stable"), ends[:-1])[1:]):
        own = meter.measure(at, members)
        features = [_feature(name, each, at) for name, each in compared.columns.items()]
        period = DriftPeriod(
            start=periods.starts[at],
            row_count=len(members),
            labelled_rows=own.labelled_rows,
            drifted=compared.drifted[at] or any(each.drifted for each in own.classes),
            scores_drifted=compared.scores.moved[at],
            score_psi=compared.scores.psi[at],
            log_odds_shift=_shift(compared.scores, at),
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
        *_outcome_warnings(periods.starts, measured, compared.baseline),
        *(_calibration_warnings(classifier, compared.baseline) if is_labelled.any() else ()),
        *_size_warnings(reference, found),
        *periods.warnings,
        *rows.warnings,
        *(replace(each, message=f"In the reference: {each.message}") for each in absent),
        *map(_without_cells, compared.warnings),
    ]


def _feature(name: str, drift: VariableDrift, at: int) -> FeatureDrift:
    return FeatureDrift(
        name=name,
        psi=drift.psi[at],
        log_odds_shift=_shift(drift, at),
        drifted=drift.moved[at],
        matters=drift.matters[at],
    )


def _shift(drift: VariableDrift, at: int) -> float | None:
    return None if drift.shift is None else finite_or_none(drift.shift[at])


class _Performance(NamedTuple):
    """This holds how well a model should have done in one period by its posteriors, and how well it did.

    `fault` says how it was worse than expected, if it was. `is_partial` means that some classes' outcomes
    have yet to arrive.
    """

    expected: ExpectedMetrics
    classes: list[ClassDrift]
    labelled_rows: int
    metrics: dict[str, Metric] | None = None
    fault: str | None = None
    is_partial: bool = False


@dataclass(frozen=True)
class _PerformanceMeter:
    """Measures a model's performance in each period. Any weights apply to expected and actual alike."""

    classifier: Classifier
    compared: PeriodComparison
    labels: Labels
    weights: Floats | None

    def measure(self, period: int, rows: Ints) -> _Performance:
        weights, shares = self._weights_of(rows), self.compared.classes
        expected = ExpectedMetrics.model_validate(self.compared.posteriors.expectations(rows, weights))
        classes = [
            ClassDrift(
                label=label,
                reference_share=shares.reference[at],
                share=shares.own.mean[at, period],
                expected=None,
                observed=None,
                drifted=shares.moved[at, period],
                worse_than_expected=False,
            )
            for at, label in enumerate(self.classifier.classes)
        ]
        labelled = rows[self.labels.codes[rows] >= 0]
        log_posteriors = self.compared.posteriors.labelled[:, self._labelled_rows.searchsorted(labelled)]
        own = LabelledRows.of(
            self.classifier,
            log_posteriors,
            self.labels.codes[labelled],
            weights_of(self.weights, labelled),
            self.compared.baseline.rows,
        )
        if not own.total:
            return _Performance(expected, classes, len(labelled))
        outcomes = PeriodOutcomes(
            own,
            SampleMean(*(each[:, period] for each in shares.own)),
            len(rows) if weights is None else weights.sum(),
            self.compared.baseline,
            self.compared.levels,
        )
        alarms = outcomes.class_alarms(shares.moved[:, period])
        sums = self._class_sums(labelled, log_posteriors)
        for each, summed, found, worse, moved in zip(classes, *sums, *alarms, strict=True):
            each.expected, each.observed = float(summed), round(found) if weights is None else float(found)
            each.worse_than_expected, each.drifted = bool(worse), bool(each.drifted or moved)
        metrics = self._metrics(labelled, log_posteriors)
        faults = _count_fault(classes, outcomes), _metric_fault(outcomes.shortfall(), metrics)
        fault = "; and ".join(filter(None, faults)) or None
        is_uneven = outcomes.is_partial or (not fault and outcomes.lacks_a_class)
        is_waiting = is_uneven and len(labelled) < len(rows)
        return _Performance(expected, classes, len(labelled), metrics, fault, is_waiting)

    def _weights_of(self, rows: Ints) -> Floats | None:
        return None if self.weights is None else self.weights[0, rows]

    def _class_sums(self, rows: Ints, log_posteriors: Floats) -> tuple[Floats, Floats]:
        """Return each class's sum of posteriors over these labelled rows, and its count among them."""
        weights, classes = (
            np.ones(len(rows)) if self.weights is None else self.weights[0, rows],
            len(log_posteriors),
        )
        counts = np.bincount(self.labels.codes[rows], weights, classes)[:classes].astype(np.float64)
        return np.array([np.exp(each) @ weights for each in log_posteriors]), counts

    def _metrics(self, rows: Ints, log_posteriors: Floats) -> dict[str, Metric]:
        classifier, label_count = self.classifier, len(self.labels.classes)
        outcomes = Outcomes(
            rows=rows,
            actual=self.labels.codes[rows],
            weights=self._weights_of(rows),
            log_posteriors=log_posteriors,
            log_priors=classifier.posterior.log_priors if classifier.is_generative else None,
        )
        experiment = Experiment(
            outcomes, len(classifier.classes), label_count, classifier.positive, SplitDesign.EXCHANGEABLE
        )
        return results.metrics(assess(experiment, classifier.rule(classifier.recipe.decision)).metrics)

    @cached_property
    def _labelled_rows(self) -> Ints:
        return np.flatnonzero(self.labels.codes >= 0)


def _count_fault(classes: list[ClassDrift], outcomes: PeriodOutcomes) -> str | None:
    """Describe the class whose count of outcomes is furthest from the expected, if any raised an alarm."""
    if not (worse := [each for each in classes if each.worse_than_expected]):
        return None
    worst = max(worse, key=lambda each: each.surprise)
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
    starts: Sequence[str | None], measured: Sequence[_Performance], baseline: Baseline
) -> Iterator[DataWarning]:
    """Warn if the model did worse than expected in any period, or if some classes' outcomes lag."""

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
    """Warn if the posteriors were already miscalibrated on the reference, since that raises no alarm."""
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
    if reference.row_count < _FEW_ROWS:
        yield DataWarning(
            "few_rows", f"The reference has fewer than {_FEW_ROWS} rows, {outcome}. Name a larger one."
        )
    if small := sum(each.row_count < _FEW_ROWS for each in periods):
        if len(periods) == 1:
            yield DataWarning("few_rows", f"There are fewer than {_FEW_ROWS} rows to check, {outcome}.")
        else:
            message = (
                f"{small:,} of {len(periods):,} periods have fewer than {_FEW_ROWS} rows, {outcome} there."
            )
            yield DataWarning("few_rows", f'{message} A longer "period" would see more.')
