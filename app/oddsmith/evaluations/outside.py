"""Reads another system's labels and scores out of a dataset."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from oddsmith.classifier.partitions import Table
from oddsmith.classifier.rules import action_names, find_label
from oddsmith.classifier.targets import Labels, choose_positive, find_column, read_labels
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.ranking import Ranking
from oddsmith.engine.outcomes import Outcomes
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.evaluations.record import Record, Terms
from oddsmith.evaluations.requests import OutsidePredictionsRequest
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import canonical_label, sorted_levels

_BOOLEANS = {"false": "0", "true": "1"}
_ONE_IN_A_HUNDRED = 2.326
_SMALLEST_REVERSAL = 0.05


def read_predictions(table: Table, request: OutsidePredictionsRequest) -> tuple[Record, list[Notice]]:
    truth = read_labels(table, request.target)
    gaps = {truth.column.name: truth.codes < 0}
    said = score = None
    if request.predicted is not None:
        said = read_labels(table, find_column(table, request.predicted, "predicted").name, truth.classes)
        said = _in_the_targets_spelling(said, truth)
        gaps[said.column.name] = said.codes < 0
    if request.score is not None:
        column = find_column(table, request.score, "score")
        score = _read_scores(table, column)
        gaps[column.name] = np.isnan(score)

    strangers = _strangers(truth, said, action_names(request.decision, []))
    classes = _settle_classes([*truth.classes, *strangers], truth.column, request)
    kept = _complete_rows(gaps)
    outcomes = Outcomes(
        rows=np.arange(len(truth.codes), dtype=np.min_scalar_type(-len(truth.codes) - 1))[kept],
        actual=_recode(truth, classes)[kept],
        predicted=None if said is None else _recode(said, action_names(request.decision, classes))[kept],
        score=None if score is None else score[kept],
    )
    counts = np.bincount(outcomes.actual, minlength=len(classes))
    positive = choose_positive(classes, counts, request.positive_class)

    warnings = [_left_out(name, gap, truth.column) for name, gap in gaps.items() if gap.any()]
    if said is not None and strangers:
        message = f"No row's actual class is {listed(strangers)}, so each such prediction counts as an error."
        warnings.append(Notice("unknown_prediction", message, said.column.name))
    if outcomes.score is not None and positive is not None:
        ranking = Ranking.of(outcomes.score, outcomes.actual == positive)
        if _is_reversed(ranking):
            warnings.append(_reversed_score(ranking, classes[positive], classes[1 - positive], column.name))
    terms = Terms(
        truth.column.name,
        tuple(classes),
        positive,
        request.decision,
        predicted_column=request.predicted,
        score_column=request.score,
    )
    return Record(terms, outcomes), warnings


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


def _in_the_targets_spelling(said: Labels, truth: Labels) -> Labels:
    """A system may answer True for 1, or 1 for true or for 1.0."""
    spellings = {_meaning(label): code for code, label in enumerate(truth.classes)}
    known = len(truth.classes)
    if len(spellings) < known:
        return said
    new = [label for label in said.classes[known:] if _meaning(label) not in spellings]
    places = spellings | {_meaning(label): code for code, label in enumerate(new, known)}
    codes = np.array([*(places[_meaning(label)] for label in said.classes), -1], said.codes.dtype)
    return Labels(said.column, [*truth.classes, *new], codes[said.codes])


def _meaning(label: str) -> str:
    return _BOOLEANS.get(label.casefold()) or canonical_label(label, ".", day_first=False) or label


def _strangers(truth: Labels, said: Labels | None, extra_actions: Sequence[str]) -> list[str]:
    """Predicted labels that are neither an actual class nor an extra action."""
    new = [] if said is None else said.classes[len(truth.classes) :]
    return [label for label in new if find_label(label, [*truth.classes, *extra_actions]) is None]


def _settle_classes(found: list[str], target: Column, request: OutsidePredictionsRequest) -> list[str]:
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


def _complete_rows(gaps: dict[str, Bools]) -> Bools | slice:
    incomplete = reduce(np.logical_or, gaps.values())
    if incomplete.all():
        raise InvalidInputError(
            "no_rows", f"No row has a value in all of {listed(gaps)}. Check the names of the columns."
        )
    return ~incomplete if incomplete.any() else slice(None)


def _is_reversed(ranking: Ranking) -> bool:
    """Whether the AUC is clearly below a half, where chance gives it a variance of (m + n + 1) / 12mn."""
    if not ranking.pairs:
        return False
    variance = (len(ranking.positives) + len(ranking.negatives) + 1) / (12 * ranking.pairs)
    return 0.5 - ranking.auc > max(_ONE_IN_A_HUNDRED * math.sqrt(variance), _SMALLEST_REVERSAL)


def _reversed_score(ranking: Ranking, positive: str, other: str, column: str) -> Notice:
    message = (
        f"Column {quoted(column)} ranks {quoted(positive)} clearly worse than chance, with an AUC of "
        f'{ranking.auc:.2f}. If higher means {quoted(other)}, name that as "positive_class".'
    )
    return Notice("reversed_score", message, column)


def _left_out(name: str, gap: Bools, target: Column) -> Notice:
    return Notice(
        "missing_target" if name == target.name else "missing_prediction",
        f"Rows with no {quoted(name)} were left out: {np.count_nonzero(gap):,}, from row {gap.argmax() + 1}.",
        name,
    )
