"""Reads another system's labels and scores out of a dataset."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from oddsmith.classifier.recipe.rules import action_names, find_label
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import Labels, choose_positive, find_column, read_labels
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.ranking import Ranking
from oddsmith.engine.outcomes import Outcomes
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.evaluations.requests import OutsidePredictionsRequest
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import canonical_label, sorted_levels

_BOOLEANS = {"false": "0", "true": "1"}
_Z_AT_ONE_PERCENT = 2.326
_MIN_REVERSAL = 0.05


def read_predictions(table: Table, request: OutsidePredictionsRequest) -> tuple[EvaluationData, list[Notice]]:
    truth = read_labels(table, request.target)
    missing = {truth.column.name: truth.codes < 0}
    predicted = score = None
    if request.predicted is not None:
        predicted = read_labels(table, find_column(table, request.predicted, "predicted").name, truth.classes)
        predicted = _in_the_targets_spelling(predicted, truth)
        missing[predicted.column.name] = predicted.codes < 0
    if request.score is not None:
        column = find_column(table, request.score, "score")
        score = _read_scores(table, column)
        missing[column.name] = np.isnan(score)

    unknown_labels = _unknown_labels(truth, predicted, action_names(request.decision, []))
    classes = _final_classes([*truth.classes, *unknown_labels], truth.column, request)
    kept = _complete_rows(missing)
    narrowest_signed = np.min_scalar_type(-len(truth.codes) - 1)
    outcomes = Outcomes(
        rows=np.arange(len(truth.codes), dtype=narrowest_signed)[kept],
        actual=_recode(truth, classes)[kept],
        predicted=None
        if predicted is None
        else _recode(predicted, action_names(request.decision, classes))[kept],
        score=None if score is None else score[kept],
    )
    counts = np.bincount(outcomes.actual, minlength=len(classes))
    positive = choose_positive(classes, counts, request.positive_class)

    warnings = [
        _left_out(name, is_missing, truth.column) for name, is_missing in missing.items() if is_missing.any()
    ]
    if predicted is not None and unknown_labels:
        message = (
            f"No row's actual class is {listed(unknown_labels)}, so each such prediction counts as an error."
        )
        warnings.append(Notice("unknown_prediction", message, predicted.column.name))
    if outcomes.score is not None and positive is not None:
        ranking = Ranking.of(outcomes.score, outcomes.actual == positive)
        if _is_reversed(ranking):
            warnings.append(_reversed_score(ranking, classes[positive], classes[1 - positive], column.name))
    metadata = EvaluationMetadata(
        truth.column.name,
        tuple(classes),
        positive,
        request.decision,
        predicted_column=request.predicted,
        score_column=request.score,
    )
    return EvaluationData(metadata, outcomes), warnings


def _read_scores(table: Table, column: Column) -> Floats:
    if column.type != "number":
        raise InvalidInputError(
            "invalid_score",
            f'The "score" column {quoted(column.name)} holds {column.type} cells, and not only numbers. '
            'Name a column of numbers, or send labels as "predicted".',
        )
    return np.concatenate(
        [batch.column(0).to_numpy(zero_copy_only=False) for batch in table.read([column.name])]
    )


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
    return sorted_levels(found)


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


def _reversed_score(ranking: Ranking, positive: str, other: str, column: str) -> Notice:
    message = (
        f"Column {quoted(column)} ranks {quoted(positive)} clearly worse than chance, with an AUC of "
        f'{ranking.auc:.2f}. If higher means {quoted(other)}, name that as "positive_class".'
    )
    return Notice("reversed_score", message, column)


def _left_out(name: str, is_missing: Bools, target: Column) -> Notice:
    count, first = np.count_nonzero(is_missing), is_missing.argmax() + 1
    return Notice(
        "missing_target" if name == target.name else "missing_prediction",
        f"Rows with no {quoted(name)} were left out: {count:,}, from row {first}.",
        name,
    )
