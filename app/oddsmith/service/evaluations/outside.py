"""`read_predictions` reads another system's labels, scores or probabilities from a dataset."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.rules import action_names, find_label
from oddsmith.classifier.table import Table, find_column
from oddsmith.classifier.task.targets import Labels, choose_positive, read_labels
from oddsmith.classifier.validation.weighting import read_weights
from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity
from oddsmith.engine.metrics.experiment import Breakdown, Outcomes
from oddsmith.engine.metrics.ranking import Ranking
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.probabilities import (
    as_posteriors,
    class_columns,
    class_named_by,
    read_probabilities,
)
from oddsmith.service.evaluations.requests import OutsidePredictionsRequest
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values import booleans
from oddsmith.tabular.values.cells import canonical_label, sorted_levels

_Z_AT_ONE_PERCENT = 2.326
# A score is reported as reversed only if its AUC is this far below 0.5, and beyond chance.
_MIN_REVERSAL = 0.05
_MOST_COLUMNS_NAMED = 5


def read_predictions(
    table: Table, request: OutsidePredictionsRequest
) -> tuple[EvaluationData, list[DataWarning]]:
    """Read the columns that a request names, and warn of what looks wrong in them.

    A row that has a missing value in any of them is left out.
    """
    truth = read_labels(table, request.target)
    extra_actions = action_names(request.decision, [])
    predicted, warnings = _read_predicted(table, request, truth, extra_actions)
    numbers = _read_number_columns(table, request)
    missing = {each.column.name: each.codes < 0 for each in (truth, predicted) if each is not None}
    missing |= {name: np.isnan(values) for name, values in numbers.items()}
    kept = _complete_rows(missing)
    rows = np.arange(len(truth.codes), dtype=np.min_scalar_type(-len(truth.codes) - 1))[kept]

    unknown_labels = _unknown_labels(truth, predicted, extra_actions)
    columns = class_columns(table, request.probability, [*truth.classes, *unknown_labels])
    if len(columns) > 1:
        classes = sorted_levels({*columns, *_labels_given(predicted)})
    else:
        found = dict.fromkeys([*truth.classes, *unknown_labels, *columns])
        classes = _final_classes(list(found), truth.column, request)
    unseen = [label for label in truth.classes if label not in classes]
    actual = _recode(truth, [*classes, *unseen])[kept]
    positive = choose_positive(classes, np.bincount(actual, minlength=len(classes)), request.positive_class)
    if positive is not None and numbers and not columns:
        (name,) = numbers
        positive, own, probability_warnings = _class_of_column(table, request, name, classes, positive)
        columns, warnings = {classes[own]: name}, [*warnings, *probability_warnings]

    outcomes = Outcomes(rows=rows, actual=actual)
    if predicted is not None:
        outcomes = replace(outcomes, predicted=_recode(predicted, [*classes, *extra_actions])[kept])
    if request.score is not None:
        outcomes = replace(outcomes, score=next(iter(numbers.values()))[kept])
    elif numbers:
        given = as_posteriors({label: numbers[name][kept] for label, name in columns.items()}, classes, rows)
        outcomes = replace(outcomes, posteriors=given, log_posteriors=log_or_minus_infinity(given))
    if request.group_column is not None:
        group = find_column(table, request.group_column, "group_column")
        outcomes = replace(outcomes, groups=read_labels(table, group.name, most=None).codes[kept])
    weight = None
    if request.weight_column is not None:
        weight = find_column(table, request.weight_column, "weight_column")
    if weight is not None and request.weighted:
        outputs = [find_column(table, name, "predicted") for name in missing if name != truth.column.name]
        outcomes = read_weights(outcomes, table, weight, truth.column.name, outputs)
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
        weight_column=weight.name if weight and request.weighted else None,
        allows_weights=request.weighted,
    )
    data = EvaluationData(metadata, outcomes)
    warnings += _left_out_warnings(missing, metadata.target)
    return data, [*warnings, *_label_warnings(data, unknown_labels), *_reversal_warnings(data)]


def _class_of_column(
    table: Table, request: OutsidePredictionsRequest, name: str, classes: Sequence[str], positive: int
) -> tuple[int, int, list[DataWarning]]:
    """Return the positive class, the class that a lone score or probability is for, and any warning.

    `positive` is the class that would be positive if the column's name said nothing.
    """
    own = class_named_by(name, classes, table)
    if own is None or own == positive:
        return positive, positive, []
    named, other = quoted(classes[own]), quoted(classes[positive])
    if request.score is not None and request.positive_class is not None:
        raise InvalidInputError(
            "invalid_positive_class",
            f'A higher "score" means the "positive_class", {other}, but the column {quoted(name)} is named '
            f'for {named}. Leave out "positive_class", or send the column as "probability".',
        )
    is_given = request.positive_class is not None
    outcome = f"so that of {other} is 1 minus it" if is_given else "which is therefore the positive class"
    message = (
        f"By its name, {quoted(name)} is the probability of {named}, {outcome}. If it is that of {other}, "
        f'send "probability": {{{other}: {quoted(name)}}}.'
    )
    return positive if is_given else own, own, [DataWarning("class_from_name", message, name)]


def _read_predicted(
    table: Table, request: OutsidePredictionsRequest, truth: Labels, extra_actions: Sequence[str]
) -> tuple[Labels | None, list[DataWarning]]:
    """Read the predicted labels, spelt as the target's. Give None if absent, or if a rule replaces them."""
    if request.predicted is None:
        return None, []
    column = find_column(table, request.predicted, "predicted")
    if request.probability is not None and request.decision is not None:
        return None, []
    predicted = _matched_by_value(read_labels(table, column.name, truth.classes), truth)
    given = [label for label in _labels_given(predicted) if find_label(label, extra_actions) is None]
    if len(truth.classes) < 2 or set(given) <= set(truth.classes):
        return predicted, []
    own_spellings = read_labels(table, column.name).classes
    written = [label for label in own_spellings if find_label(label, extra_actions) is None]
    ours, theirs = booleans.affirmative(truth.classes), booleans.affirmative(written)
    if ours is not None and theirs is not None:
        meanings = {written[theirs]: truth.classes[ours], written[1 - theirs]: truth.classes[1 - ours]}
        meanings = {label: own for label, own in meanings.items() if label in given}
        pairs = " and ".join(
            f"{quoted(label)} as {quoted(own)}" for label, own in meanings.items() if label != own
        )
        message = (
            f"The labels say yes and no in other words than the target, and were read so: {pairs}. If one is "
            'a hand-off, name it in the "decision".'
        )
        return _respelt(predicted, meanings), [DataWarning("labels_matched", message, column.name)]
    if set(given).isdisjoint(truth.classes):
        raise InvalidInputError(
            "no_known_label",
            f'The "predicted" labels in {quoted(column.name)}, {listed(given)}, are none of the target\'s '
            f'classes, {listed(truth.classes)}. Spell them as the target does, or send numbers as "score" or '
            '"probability".',
        )
    return predicted, []


def _read_number_columns(table: Table, request: OutsidePredictionsRequest) -> dict[str, Floats]:
    """Read the score or the probabilities, and return them by the names of their columns."""
    if request.score is not None:
        column = find_column(table, request.score, "score")
        if column.type != "number":
            raise InvalidInputError(
                "invalid_score",
                f'The "score" column {quoted(column.name)} holds {column.type} cells, and not only numbers. '
                'Name a column of numbers, or send labels as "predicted".',
            )
        return {column.name: read_numbers(table, column)}
    given = request.probability
    names = [given] if isinstance(given, str) else (given or {}).values()
    columns = [find_column(table, name, "probability") for name in names]
    return {column.name: read_probabilities(table, column) for column in columns}


def _matched_by_value(predicted: Labels, truth: Labels) -> Labels:
    """Match labels to classes by their value, since a system may answer Y for true, or 1 for 1.0."""
    is_boolean = booleans.are_booleans(truth.classes)

    def value(label: str) -> bool | str:
        meant = booleans.truth(label) if is_boolean else None
        return canonical_label(label, ".", day_first=False) or label if meant is None else meant

    classes = {value(label): label for label in truth.classes}
    if len(classes) < len(truth.classes):
        return predicted
    spellings = {label: classes.setdefault(value(label), label) for label in predicted.classes}
    return _respelt(predicted, spellings)


def _respelt(labels: Labels, spellings: Mapping[str, str]) -> Labels:
    """Rename some labels by `spellings`. Labels that then have the same spelling become one."""
    spelt = [spellings.get(label, label) for label in labels.classes]
    places = {label: place for place, label in enumerate(dict.fromkeys(spelt))}
    codes = np.array([*(places[label] for label in spelt), -1], labels.codes.dtype)
    return Labels(labels.column, list(places), codes[labels.codes])


def _unknown_labels(truth: Labels, predicted: Labels | None, extra_actions: Sequence[str]) -> list[str]:
    """Return the predicted labels that are neither an actual class nor an extra action."""
    new = [] if predicted is None else predicted.classes[len(truth.classes) :]
    return [label for label in new if find_label(label, [*truth.classes, *extra_actions]) is None]


def _labels_given(predicted: Labels | None) -> Iterable[str]:
    """Return the labels that at least one row was given."""
    if predicted is None:
        return ()
    return compress(predicted.classes, np.bincount(predicted.codes + 1)[1:])


def _final_classes(found: list[str], target: Column, request: OutsidePredictionsRequest) -> list[str]:
    """Check and sort the classes. If the rows have only one, `positive_class` may name the other."""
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
    """Return each row's label as an index into `names`, which may lack the labels that no row has.

    The index of a missing value means nothing.
    """
    if list(labels.classes) == list(names):
        return labels.codes
    return np.array([find_label(label, names) or 0 for label in labels.classes])[labels.codes]


def _complete_rows(missing: dict[str, Bools]) -> Bools | slice:
    """Return an index that picks the rows with no missing value, or refuse a dataset that has none."""
    incomplete = reduce(np.logical_or, missing.values())
    if incomplete.all():
        raise InvalidInputError(
            "no_rows", f"No row has a value in all of {listed(missing)}. Check the names of the columns."
        )
    return ~incomplete if incomplete.any() else slice(None)


def _left_out_warnings(missing: Mapping[str, Bools], target: str) -> Iterator[DataWarning]:
    """Warn of the rows that were left out. `missing` marks each column's missing values."""
    for name in [name for name, marks in missing.items() if marks.any()][:_MOST_COLUMNS_NAMED]:
        count, first = np.count_nonzero(missing[name]), missing[name].argmax() + 1
        message = f"Rows with no {quoted(name)} were left out: {count:,}, from row {first}."
        yield DataWarning("missing_target" if name == target else "missing_prediction", message, name)


def _label_warnings(data: EvaluationData, unknown_labels: Sequence[str]) -> Iterator[DataWarning]:
    metadata, column = data.metadata, data.metadata.predicted_column
    if unknown_labels:
        message = (
            f"No row's actual class is {listed(unknown_labels)}, so each such prediction counts as an error. "
            'If it is a hand-off, name it among the "actions" of a "min_loss" rule as "decision".'
        )
        yield DataWarning("unknown_prediction", message, column)
    if metadata.unseen_labels:
        message = (
            f"No column gives a probability of {listed(metadata.unseen_labels)}. Their rows count as errors."
        )
        yield DataWarning("unseen_label", message, metadata.target)
    if column is not None and data.outcomes.predicted is None:
        message = (
            f'The "decision" chose the labels from the probabilities, in place of those in {quoted(column)}.'
        )
        yield DataWarning("unused_column", message, column)


def _reversal_warnings(data: EvaluationData) -> Iterator[DataWarning]:
    """Warn if the AUC is clearly below 1/2, by a one-sided Mann-Whitney test.

    By chance, the AUC of m positive and n negative rows has mean 1/2 and variance (m + n + 1) / 12mn.
    """
    metadata, experiment, positive = data.metadata, data.experiment, data.metadata.positive
    if positive is None or not experiment.has_scores:
        return
    scores = experiment.posteriors(positive) if data.outcomes.score is None else data.outcomes.score
    is_positive = data.outcomes.actual == positive
    ranking = Ranking.of(scores, is_positive, experiment.weights)
    if not ranking.pairs:
        return
    sizes = experiment.effective_size.over(Breakdown(is_positive.view(np.int8), 2).sums)
    margin = max(_Z_AT_ONE_PERCENT * math.sqrt((sizes.sum() + 1) / (12 * sizes.prod())), _MIN_REVERSAL)
    if not 0.5 - ranking.auc > margin:
        return
    own, other = quoted(metadata.classes[positive]), quoted(metadata.classes[1 - positive])
    fault = f"{own} clearly worse than chance, with an AUC of {ranking.auc:.2f}"
    if (column := metadata.score_column) is not None:
        advice = f'If higher means {other}, name that as "positive_class".'
    elif isinstance(metadata.probability_columns, str):
        column = metadata.probability_columns
        advice = 'If it is the other class\'s probability, say whose it is: "probability": {CLASS: COLUMN}.'
    else:
        advice = "Are the classes' columns swapped?"
    subject = "The probabilities rank" if column is None else f"Column {quoted(column)} ranks"
    yield DataWarning("reversed_score", f"{subject} {fault}. {advice}", column)
