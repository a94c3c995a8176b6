"""The command that makes an evaluation again."""

import json
import shlex
from typing import Any

from oddsmith.service.evaluations.data import EvaluationMetadata
from oddsmith.service.evaluations.schemas import Evaluation

_NOTHING_UNASKED = {"group_column": False, "time_column": False, "duplicates": "independent"}


def command(evaluation: Evaluation, metadata: EvaluationMetadata, server: str) -> str:
    given = {name: value for name, value in _body(evaluation, metadata).items() if value is not None}
    body = "{\n" + ",\n".join(f'  "{name}": {_json(value)}' for name, value in given.items()) + "\n}"
    return shlex.join(["curl", f"{server}evaluations/{evaluation.kind}", "-d", body])


def _body(evaluation: Evaluation, metadata: EvaluationMetadata) -> dict[str, Any]:
    stored = evaluation.model_dump(
        mode="json", include={"dataset", "model", "recipe", "resampling", "decision", "bootstrap"}
    )
    stored["by"] = list(dict.fromkeys(segment.column for segment in evaluation.segments or ())) or None
    weighted = None if metadata.allows_weights else False
    # An earlier release found no groups or copies unasked, and read nothing into a column's name.
    is_older, probability = metadata.allows_weights is None, metadata.probability_columns
    if is_older and isinstance(probability, str) and evaluation.positive_class is not None:
        probability = {evaluation.positive_class: probability}
    if evaluation.kind == "test":
        return stored | {"weighted": weighted}
    if evaluation.kind == "predictions":
        return stored | {
            "target": evaluation.target,
            "predicted": metadata.predicted_column,
            "score": metadata.score_column,
            "probability": probability,
            "group_column": metadata.group_column,
            "weight_column": metadata.weight_column,
            "positive_class": evaluation.positive_class,
        }
    recipe = {name: value for name, value in stored["recipe"].items() if value is not None}
    if is_older:
        recipe |= {name: value for name, value in _NOTHING_UNASKED.items() if name not in recipe}
    sizes = [point.train_rows for point in evaluation.learning_curve or ()]
    return {
        "dataset": evaluation.dataset,
        **recipe,
        "resampling": stored["resampling"],
        "train_sizes": sizes or None,
        "by": stored["by"],
        "weighted": weighted if "weight_column" in recipe else None,
    }


def _json(value: object) -> str:
    """What a page could not show, or a reader could not copy, is escaped."""
    written = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in written)
