"""What is worth knowing about another system's output, once it has been read."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.engine.metrics.ranking import Ranking
from oddsmith.errors import DataWarning, listed, quoted
from oddsmith.service.evaluations.data import EvaluationData

_Z_AT_ONE_PERCENT = 2.326
_MIN_REVERSAL = 0.05
_MOST_COLUMNS_NAMED = 5


def outside_warnings(
    data: EvaluationData, missing: Mapping[str, Bools], unknown_labels: Sequence[str]
) -> list[DataWarning]:
    """`missing` has each column's empty cells. `unknown_labels` were predicted, and no row is of them."""
    gaps = [_left_out(name, empty, data.metadata.target) for name, empty in missing.items() if empty.any()]
    return [*gaps[:_MOST_COLUMNS_NAMED], *_about_labels(data, unknown_labels), *_reversal(data)]


def _left_out(name: str, is_missing: Bools, target: str) -> DataWarning:
    count, first = np.count_nonzero(is_missing), is_missing.argmax() + 1
    return DataWarning(
        "missing_target" if name == target else "missing_prediction",
        f"Rows with no {quoted(name)} were left out: {count:,}, from row {first}.",
        name,
    )


def _about_labels(data: EvaluationData, unknown_labels: Sequence[str]) -> Iterator[DataWarning]:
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


def _reversal(data: EvaluationData) -> Iterator[DataWarning]:
    metadata, positive, score = data.metadata, data.metadata.positive, data.outcomes.score
    if positive is None or not data.experiment.has_scores:
        return
    scores = data.experiment.posteriors(positive) if score is None else score
    is_positive = data.outcomes.actual == positive
    ranking = Ranking.of(scores, is_positive, data.experiment.weights)
    if not _is_reversed(
        ranking, data.experiment.effective_size.over(Breakdown(is_positive.view(np.int8), 2).sums)
    ):
        return
    own, other = quoted(metadata.classes[positive]), quoted(metadata.classes[1 - positive])
    fault = f"{own} clearly worse than chance, with an AUC of {ranking.auc:.2f}"
    if (column := metadata.score_column) is not None:
        advice = f'If higher means {other}, name that as "positive_class".'
    elif isinstance(metadata.probability_columns, str):
        column = metadata.probability_columns
        advice = 'If it is the other class\'s probability, say whose it is: "probability": {CLASS: COLUMN}.'
    else:
        yield DataWarning(
            "reversed_score", f"The probabilities rank {fault}. Are the classes' columns swapped?"
        )
        return
    yield DataWarning("reversed_score", f"Column {quoted(column)} ranks {fault}. {advice}", column)


def _is_reversed(ranking: Ranking, sizes: Floats) -> bool:
    """A one-sided Mann-Whitney test. By chance, an AUC has mean 1/2 and variance (m + n + 1) / 12mn."""
    if not ranking.pairs:
        return False
    variance = (sizes.sum() + 1) / (12 * sizes.prod())
    return 0.5 - ranking.auc > max(_Z_AT_ONE_PERCENT * math.sqrt(variance), _MIN_REVERSAL)
