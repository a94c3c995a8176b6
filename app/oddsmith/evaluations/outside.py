"""Reads another system's labels, scores and probabilities out of a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.rules import action_names, find_label
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import Labels, choose_positive, find_column, read_labels
from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity
from oddsmith.engine.outcomes import Outcomes
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.evaluations.outside_warnings import outside_warnings
from oddsmith.evaluations.probabilities import as_posteriors, class_columns, read_probabilities
from oddsmith.evaluations.requests import OutsidePredictionsRequest
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import canonical_label, sorted_levels

_BOOLEANS = {"false": "0", "true": "1"}


def read_predictions(table: Table, request: OutsidePredictionsRequest) -> tuple[EvaluationData, list[Notice]]:
    truth = read_labels(table, request.target)
    predicted, numbers = _read_predicted(table, request, truth), _read_number_columns(table, request)
    missing = {each.column.name: each.codes < 0 for each in (truth, predicted) if each is not None}
    missing |= {name: np.isnan(values) for name, values in numbers.items()}
    kept = _complete_rows(missing)
    rows = np.arange(len(truth.codes), dtype=np.min_scalar_type(-len(truth.codes) - 1))[kept]

    extra_actions = action_names(request.decision, [])
    unknown_labels = _unknown_labels(truth, predicted, extra_actions)
    columns = class_columns(table, request.probability, [*truth.classes, *unknown_labels])
    if len(columns) > 1:
        classes = sorted_levels({*columns, *_labels_given(predicted)})
    else:
        classes = _final_classes(
            [*dict.fromkeys([*truth.classes, *unknown_labels, *columns])], truth.column, request
        )
    unseen = [label for label in truth.classes if label not in classes]
    actual = _recode(truth, [*classes, *unseen])[kept]
    positive = choose_positive(classes, np.bincount(actual, minlength=len(classes)), request.positive_class)

    outcomes = Outcomes(rows=rows, actual=actual)
    if predicted is not None:
        outcomes = replace(outcomes, predicted=_recode(predicted, [*classes, *extra_actions])[kept])
    if request.score is not None:
        outcomes = replace(outcomes, score=next(iter(numbers.values()))[kept])
    elif numbers:
        columns = columns or {classes[positive or 0]: next(iter(numbers))}
        given = as_posteriors({label: numbers[name][kept] for label, name in columns.items()}, classes, rows)
        outcomes = replace(outcomes, posteriors=given, log_posteriors=log_or_minus_infinity(given))
    if request.group_column is not None:
        outcomes = replace(outcomes, groups=_read_groups(table, request.group_column)[kept])
    metadata = EvaluationMetadata(
        truth.column.name,
        tuple(classes),
        positive,
        request.decision,
        tuple(unseen),
        predicted_column=request.predicted,
        score_column=request.score,
        probability_columns=request.probability,
        group_column=request.group_column,
    )
    data = EvaluationData(metadata, outcomes)
    return data, outside_warnings(data, missing, unknown_labels)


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


def _labels_given(predicted: Labels | None) -> Iterable[str]:
    if predicted is None:
        return ()
    return compress(predicted.classes, np.bincount(predicted.codes + 1)[1:])


def _final_classes(found: list[str], target: Column, request: OutsidePredictionsRequest) -> list[str]:
    """A file of negatives alone can still name the positive class."""
    named = request.positive_class
    if len(found) == 1 and named is not None and find_label(named, found) is None:
        found = [*found, named]
    if len(found) < 2:
        raise InvalidInputError(
            "too_few_classes",
            f"The target {quoted(target.name)} needs two classes, and has {listed(found) or 'none'}. "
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
    return sorted_levels(found)


def _recode(labels: Labels, names: Sequence[str]) -> Ints:
    """Indices into `names`. Those of missing cells mean nothing. A label that no row has may be absent."""
    if list(labels.classes) == list(names):
        return labels.codes
    return np.array([find_label(label, names) or 0 for label in labels.classes])[labels.codes]


def _complete_rows(missing: dict[str, Bools]) -> Bools | slice:
    incomplete = reduce(np.logical_or, missing.values())
    if incomplete.all():
        raise InvalidInputError(
            "no_rows", f"No row has a value in all of {listed(missing)}. Check the names of the columns."
        )
    return ~incomplete if incomplete.any() else slice(None)
