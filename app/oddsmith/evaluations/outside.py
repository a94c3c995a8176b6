"""Reads another system's labels, scores and probabilities out of a dataset."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.rules import action_names, find_label
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import Labels, choose_positive, find_column, read_labels
from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity
from oddsmith.engine.metrics.ranking import Ranking
from oddsmith.engine.outcomes import Outcomes
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.evaluations.probabilities import as_posteriors, read_probabilities
from oddsmith.evaluations.requests import OutsidePredictionsRequest
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import canonical_label, sorted_levels

_BOOLEANS = {"false": "0", "true": "1"}
_Z_AT_ONE_PERCENT = 2.326
_MIN_REVERSAL = 0.05
_MOST_WARNINGS = 5


def read_predictions(table: Table, request: OutsidePredictionsRequest) -> tuple[EvaluationData, list[Notice]]:
    truth = read_labels(table, request.target)
    predicted, scores = _read_predicted(table, request, truth), _read_number_columns(table, request)
    missing = {each.column.name: each.codes < 0 for each in (truth, predicted) if each is not None}
    missing |= {name: np.isnan(values) for name, values in scores.items()}
    kept = _complete_rows(missing)
    rows = np.arange(len(truth.codes), dtype=np.min_scalar_type(-len(truth.codes) - 1))[kept]

    unknown_labels = _unknown_labels(truth, predicted, action_names(request.decision, []))
    columns = _class_columns(table, request, [*truth.classes, *unknown_labels])
    classes, unseen = _final_classes(truth, unknown_labels, list(columns), request)
    actual = _recode(truth, [*classes, *unseen])[kept]
    positive = choose_positive(classes, np.bincount(actual, minlength=len(classes)), request.positive_class)
    if isinstance(request.probability, str) and positive is not None:
        columns = {classes[positive]: next(iter(scores))}
    posteriors = None
    if columns:
        posteriors = as_posteriors(
            {label: scores[name][kept] for label, name in columns.items()}, classes, rows
        )
    outcomes = Outcomes(
        rows=rows,
        actual=actual,
        groups=None if request.group_column is None else _read_groups(table, request.group_column)[kept],
        predicted=None
        if predicted is None
        else _recode(predicted, action_names(request.decision, classes))[kept],
        score=None if request.score is None else next(iter(scores.values()))[kept],
        posteriors=posteriors,
        log_posteriors=None if posteriors is None else log_or_minus_infinity(posteriors),
    )
    metadata = EvaluationMetadata(
        truth.column.name,
        tuple(classes),
        positive,
        request.decision,
        tuple(unseen),
        predicted_column=None if predicted is None else request.predicted,
        score_column=request.score,
        probability_columns=request.probability,
        group_column=request.group_column,
    )
    data = EvaluationData(metadata, outcomes)
    warnings = [_left_out(name, gaps, truth.column) for name, gaps in missing.items() if gaps.any()]
    return data, [*warnings[:_MOST_WARNINGS], *_label_warnings(data, unknown_labels), *_reversal(data)]


def _read_predicted(table: Table, request: OutsidePredictionsRequest, truth: Labels) -> Labels | None:
    """None, too, where a rule is to choose the labels from probabilities."""
    if request.predicted is None:
        return None
    column = find_column(table, request.predicted, "predicted")
    if request.probability is not None and request.decision is not None:
        return None
    return _in_the_targets_spelling(read_labels(table, column.name, truth.classes), truth)


def _read_number_columns(table: Table, request: OutsidePredictionsRequest) -> dict[str, Floats]:
    """The score, or the probabilities, by the names of their columns."""
    if request.score is not None:
        column = find_column(table, request.score, "score")
        return {column.name: _read_scores(table, column)}
    given = request.probability
    names = [given] if isinstance(given, str) else (given or {}).values()
    columns = [find_column(table, name, "probability") for name in names]
    return {column.name: read_probabilities(table, column) for column in columns}


def _read_groups(table: Table, name: str) -> Ints:
    return read_labels(table, find_column(table, name, "group_column").name, most=None).codes


def _class_columns(table: Table, request: OutsidePredictionsRequest, known: list[str]) -> dict[str, str]:
    """Each class that `probability` names, as the rows spell it if they have it, to its column."""
    columns: dict[str, str] = {}
    for key, name in request.probability.items() if isinstance(request.probability, dict) else ():
        labels = [*known, *columns]
        label = key if (place := find_label(key, labels)) is None else labels[place]
        if label in columns:
            raise InvalidInputError("invalid_probability", f'"probability" names {quoted(label)} twice.')
        columns[label] = find_column(table, name, "probability").name
    strays, lacking = columns.keys() - known, [label for label in known if label not in columns]
    if strays and lacking:
        raise InvalidInputError(
            "invalid_probability",
            f'"probability" names {listed(sorted(strays))}, which no row is, and has no column for '
            f"{listed(lacking)}. Spell the classes as the target does, or leave those rows out.",
        )
    return columns


def _read_scores(table: Table, column: Column) -> Floats:
    if column.type != "number":
        raise InvalidInputError(
            "invalid_score",
            f'The "score" column {quoted(column.name)} holds {column.type} cells, and not only numbers. '
            'Name a column of numbers, or send labels as "predicted".',
        )
    return read_numbers(table, column)


def _in_the_targets_spelling(predicted: Labels, truth: Labels) -> Labels:
    """A system may answer True for 1, or 1 for true or for 1.0."""
    spellings = {_canonical(label): code for code, label in enumerate(truth.classes)}
    known = len(truth.classes)
    if len(spellings) < known:
        return predicted
    new = [label for label in predicted.classes[known:] if _canonical(label) not in spellings]
    places = spellings | {_canonical(label): code for code, label in enumerate(new, known)}
    codes = np.array([*(places[_canonical(label)] for label in predicted.classes), -1], predicted.codes.dtype)
    return Labels(predicted.column, [*truth.classes, *new], codes[predicted.codes])


def _canonical(label: str) -> str:
    return _BOOLEANS.get(label.casefold()) or canonical_label(label, ".", day_first=False) or label


def _unknown_labels(truth: Labels, predicted: Labels | None, extra_actions: Sequence[str]) -> list[str]:
    """Predicted labels that are neither an actual class nor an extra action."""
    new = [] if predicted is None else predicted.classes[len(truth.classes) :]
    return [label for label in new if find_label(label, [*truth.classes, *extra_actions]) is None]


def _final_classes(
    truth: Labels, unknown_labels: list[str], with_columns: list[str], request: OutsidePredictionsRequest
) -> tuple[list[str], list[str]]:
    """The classes, and the actual labels that the probabilities know nothing of.

    A file of negatives alone can still name the positive class.
    """
    found, named = (
        list(dict.fromkeys([*truth.classes, *unknown_labels, *with_columns])),
        request.positive_class,
    )
    if len(with_columns) > 1 and request.predicted is None:
        return sorted_levels(with_columns), [label for label in truth.classes if label not in with_columns]
    if len(found) == 1 and named is not None and find_label(named, found) is None:
        found = [*found, named]
    if len(found) < 2:
        raise InvalidInputError(
            "too_few_classes",
            f"The target {quoted(truth.column.name)} needs two classes, and has {listed(found) or 'none'}. "
            'If every row is negative, name the other class as "positive_class".',
        )
    if len(found) > 2 and request.score is not None:
        raise InvalidInputError(
            "not_two_classes",
            f'One "score" can rank only two classes, and there are {len(found)}: {listed(found)}. '
            'Evaluate the labels alone, as "predicted".',
        )
    if len(found) > 2 and isinstance(request.probability, str):
        raise InvalidInputError(
            "not_two_classes",
            f'One "probability" column is for two classes, and there are {len(found)}: {listed(found)}. '
            'Give each class its column, as in {"a": "p_a", "b": "p_b", "c": "p_c"}. If one of these is a '
            'hand-off, give its rule as "decision".',
        )
    return sorted_levels(found), []


def _recode(labels: Labels, names: Sequence[str]) -> Ints:
    """Indices into `names`. Those of missing cells mean nothing."""
    if list(labels.classes) == list(names):
        return labels.codes
    return np.array([find_label(label, names) for label in labels.classes])[labels.codes]


def _complete_rows(missing: dict[str, Bools]) -> Bools | slice:
    incomplete = reduce(np.logical_or, missing.values())
    if incomplete.all():
        raise InvalidInputError(
            "no_rows", f"No row has a value in all of {listed(missing)}. Check the names of the columns."
        )
    return ~incomplete if incomplete.any() else slice(None)


def _is_reversed(ranking: Ranking) -> bool:
    """A one-sided Mann-Whitney test. By chance, an AUC has mean 1/2 and variance (m + n + 1) / 12mn."""
    if not ranking.pairs:
        return False
    variance = (len(ranking.positives) + len(ranking.negatives) + 1) / (12 * ranking.pairs)
    return 0.5 - ranking.auc > max(_Z_AT_ONE_PERCENT * math.sqrt(variance), _MIN_REVERSAL)


def _label_warnings(data: EvaluationData, unknown_labels: list[str]) -> Iterator[Notice]:
    metadata = data.metadata
    if unknown_labels:
        message = (
            f"No row's actual class is {listed(unknown_labels)}, so each such prediction counts as an error."
        )
        yield Notice("unknown_prediction", message, metadata.predicted_column)
    if metadata.unseen_labels:
        message = (
            f"No column gives a probability of {listed(metadata.unseen_labels)}. Their rows count as errors."
        )
        yield Notice("unseen_label", message, metadata.target)


def _reversal(data: EvaluationData) -> Iterator[Notice]:
    """Of one column, which may be for the other class."""
    metadata, positive = data.metadata, data.metadata.positive
    column = metadata.score_column or metadata.probability_columns
    if positive is None or not isinstance(column, str):
        return
    scores = data.outcomes.score if metadata.score_column else data.experiment.posteriors(positive)
    assert scores is not None
    ranking = Ranking.of(scores, data.outcomes.actual == positive)
    if _is_reversed(ranking):
        message = (
            f"Column {quoted(column)} ranks {quoted(metadata.classes[positive])} clearly worse than chance, "
            f"with an AUC of {ranking.auc:.2f}. If higher means {quoted(metadata.classes[1 - positive])}, "
            'name that as "positive_class".'
        )
        yield Notice("reversed_score", message, column)


def _left_out(name: str, is_missing: Bools, target: Column) -> Notice:
    count, first = np.count_nonzero(is_missing), is_missing.argmax() + 1
    return Notice(
        "missing_target" if name == target.name else "missing_prediction",
        f"Rows with no {quoted(name)} were left out: {count:,}, from row {first}.",
        name,
    )
