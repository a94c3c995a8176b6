"""This module compares two evaluations by paired tests, which need the same rows, splits and weights."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from oddsmith.classifier.recipe.rules import find_label
from oddsmith.engine.metrics.catalogue import MEAN_LOSS
from oddsmith.engine.metrics.comparison import compare
from oddsmith.errors import InvalidInputError, NotFoundError, quoted
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import EVALUATIONS
from oddsmith.service.db.database import Database
from oddsmith.service.db.naming import source
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.schemas import Comparison
from oddsmith.service.evaluations.store import read_data
from oddsmith.service.web.schemas import WarningReply

_DIFFERENT_COSTS = WarningReply(
    code="different_costs",
    message="The loss matrices differ, so the two mean losses are not on one scale and get no test.",
)


def compare_evaluations(database: Database, evaluation_id: str, other_id: str) -> Comparison:
    """Give each metric's difference a paired test, or refuse two evaluations that cannot be paired."""
    _require_same_source(
        database, *(EVALUATIONS.get(database, each).summary for each in (evaluation_id, other_id))
    )
    first, second = read_data(database, evaluation_id), read_data(database, other_id)
    _require_same_weights(first, second)
    require_paired(first, second)
    found = compare(first.system, second.system)
    has_other_costs = MEAN_LOSS.name in found and not first.system.has_the_costs_of(second.system)
    return Comparison(differences=found, warnings=[_DIFFERENT_COSTS] if has_other_costs else [])


def _require_same_source(database: Database, first: Mapping[str, Any], second: Mapping[str, Any]) -> None:
    """Refuse two evaluations, given as their stored summaries, unless they are of the same rows."""
    if first.get("traffic") != second.get("traffic"):
        raise _not_comparable(
            'are not of the same traffic. Give the second test the first one\'s "from" and "before"'
        )
    if first["dataset"] == second["dataset"]:
        return
    with suppress(NotFoundError):
        if open_dataset(database, first["dataset"]).has_rows_of(open_dataset(database, second["dataset"])):
            return
    names = " and ".join(str(source(database, each["dataset"])) for each in (first, second))
    raise _not_comparable(
        f"are of two datasets, {names}, which are not known to hold the same rows. Use one dataset"
    )


def require_paired(first: EvaluationData, second: EvaluationData) -> None:
    """Refuse two evaluations unless they tested the same rows, with the same labels, in the same splits."""
    ours, theirs = first.outcomes, second.outcomes
    same_rows = np.array_equal(ours.rows, theirs.rows) and ours.split_count == theirs.split_count
    same_splits = ours.split is None or theirs.split is None or np.array_equal(ours.split, theirs.split)
    if not (same_rows and same_splits):
        raise _not_comparable(
            'test other rows or splits. Give both the same "target", "resampling", "group_column" and '
            '"duplicates"'
        )
    places = [find_label(label, second.metadata.labels) for label in first.metadata.labels]
    their_codes = np.array([-1 if at is None else at for at in places])
    if not np.array_equal(their_codes[ours.actual], theirs.actual):
        raise _not_comparable('disagree on the actual classes. Give both the same "target"')


def _require_same_weights(first: EvaluationData, second: EvaluationData) -> None:
    """Refuse two evaluations whose rows do not count alike. The weights' scale does not matter."""
    shares = [
        np.array(1 / len(each.outcomes))
        if (weights := each.outcomes.weights) is None
        else weights / weights.sum()
        for each in (first, second)
    ]
    if len(first.outcomes) == len(second.outcomes) and np.allclose(shares[0], shares[1], rtol=1e-9, atol=0):
        return
    ours, theirs = (each.metadata.weight_column for each in (first, second))
    if ours != theirs or (ours is not None and np.array_equal(first.outcomes.rows, second.outcomes.rows)):
        one, other = ("no column" if name is None else quoted(name) for name in (ours, theirs))
        raise _not_comparable(
            f"weight their rows differently: one by {one}, and the other by {other}. Give both the same "
            '"weight_column" and "resampling", or evaluate both with "weighted": false'
        )


def _not_comparable(fault: str) -> InvalidInputError:
    return InvalidInputError("not_comparable", f"These two evaluations {fault}.")
