"""Warnings that passing a gate may mean less than it seems."""

from collections.abc import Iterator

import numpy as np

from oddsmith.engine.metrics.catalogue import BY_NAME, COVERAGE, LABEL_METRICS, MEAN_LOSS
from oddsmith.errors import Notice
from oddsmith.evaluations.data import EvaluationData
from oddsmith.evaluations.model_tests import Tested
from oddsmith.evaluations.requests import Gate

_AGAINST_ITSELF = Notice(
    "gate_against_itself",
    'The model was compared with itself, since "against" means it. To keep a new version from going live '
    'unchecked, train it with "promote": false.',
)
_RIVAL_KNEW_THE_ROWS = Notice(
    "against_trained_on_this_data",
    "The model that it was compared with learned some of these rows, which flatters it. Test on others.",
)
_TRAINING_ROWS_UNKNOWN = Notice(
    "training_rows_unknown",
    "The model was imported, or its dataset deleted, so nothing shows whether it learned the test rows.",
)
_ANOTHER_RULE = Notice(
    "gate_under_another_rule",
    'The labels were checked under the "decision" of this test, and the model serves under a rule of its '
    "own. Leave that out to check what it will do.",
)


def caveats(gate: Gate, own: Tested, rival: Tested | None = None) -> Iterator[Notice]:
    yield from _doubtful_bounds(gate)
    if not own.training_rows_are_known:
        yield _TRAINING_ROWS_UNKNOWN
    if rival is not None and rival.model.id == own.model.id:
        yield _AGAINST_ITSELF
    elif rival is not None and rival.was_trained_on_it:
        yield _RIVAL_KNEW_THE_ROWS
    checked = {*(gate.min or ()), *(gate.max or ()), *([] if rival is None else [gate.metric])}
    if not any(metric.name in checked for metric in LABEL_METRICS):
        return
    if gate.promote and not own.is_under_its_own_rule:
        yield _ANOTHER_RULE
    if checked.isdisjoint((COVERAGE.name, MEAN_LOSS.name)) and (coverage := _coverage(own.data)) < 1:
        message = (
            f"The model gave a class to {coverage:.1%} of the rows, and its labels were checked on those "
            'alone. Put "coverage" in "min" too.'
        )
        yield Notice("gate_ignores_coverage", message)


def _doubtful_bounds(gate: Gate) -> Iterator[Notice]:
    for field, bounds in (("min", gate.min), ("max", gate.max)):
        for name, bound in (bounds or {}).items():
            metric = BY_NAME[name]
            (low, high), usual = metric.bounds, "min" if metric.higher_is_better else "max"
            if not low <= bound <= high:
                fault = f"it lies from {low:g} to {high:g}, and is no percentage"
            elif field != usual:
                fault = f'a good model is held to a "{usual}"'
            else:
                continue
            yield Notice("doubtful_bound", f'The gate has a "{field}" of {bound:g} for {name}, but {fault}.')


def _coverage(data: EvaluationData) -> float:
    chosen = data.experiment.actions(data.rule)
    assert chosen is not None
    return float(np.average(chosen < len(data.metadata.classes), weights=data.experiment.weights))
