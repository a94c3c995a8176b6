"""Warnings that passing a gate may mean less than it seems."""

from collections.abc import Iterator

import numpy as np

from oddsmith.engine.metrics.catalogue import COVERAGE, MEAN_LOSS
from oddsmith.errors import DataWarning
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.model_tests import Tested
from oddsmith.service.evaluations.requests import Gate

_RIVAL_KNEW_THE_ROWS = DataWarning(
    "against_trained_on_this_data",
    "The model that it was compared with learned some of these rows, which flatters it. Test on others.",
)
_TRAINING_ROWS_UNKNOWN = DataWarning(
    "training_rows_unknown",
    "The model was imported, or its dataset deleted, so nothing shows whether it learned the test rows.",
)
_ANOTHER_RULE = DataWarning(
    "gate_under_another_rule",
    'The labels were checked under the "decision" of this test, and the model serves under a rule of its '
    "own. Leave that out to check what it will do.",
)


def caveats(gate: Gate, own: Tested, rival: Tested | None = None) -> Iterator[DataWarning]:
    yield from _doubtful_bounds(gate)
    if not own.training_rows_are_known:
        yield _TRAINING_ROWS_UNKNOWN
    if rival is not None and rival.was_trained_on_it:
        yield _RIVAL_KNEW_THE_ROWS
    if not gate.checks_labels:
        return
    if gate.promote and not own.is_under_its_own_rule:
        yield _ANOTHER_RULE
    if (
        gate.checked_metrics.isdisjoint((COVERAGE.name, MEAN_LOSS.name))
        and (coverage := _coverage(own.data)) < 1
    ):
        message = (
            f"The model gave a class to {coverage:.1%} of the rows, and its labels were checked on those "
            'alone. Put "coverage" in "min" too.'
        )
        yield DataWarning("gate_ignores_coverage", message)


def _doubtful_bounds(gate: Gate) -> Iterator[DataWarning]:
    for field, metric, bound in gate.bounds:
        if field != (usual := "min" if metric.higher_is_better else "max"):
            fault = f'a good model is held to a "{usual}"'
            yield DataWarning(
                "doubtful_bound", f'The gate has a "{field}" of {bound:g} for {metric.name}, but {fault}.'
            )


def _coverage(data: EvaluationData) -> float:
    chosen = data.experiment.actions(data.rule)
    assert chosen is not None
    return float(np.average(chosen < len(data.metadata.classes), weights=data.experiment.weights))
