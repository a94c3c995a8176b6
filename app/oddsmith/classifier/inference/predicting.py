"""Predictions for rows given as objects. This is the path of every request, so it does little else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.features.sets import readers_of
from oddsmith.classifier.inference.cell_warnings import ZERO_LIKELIHOOD, cell_checks, cell_warnings
from oddsmith.classifier.inference.explaining import explain_row
from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.inference.reasons import as_json_reasons, find_reasons
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.recipe.rules import Decision, action_names
from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Inputs
from oddsmith.errors import Notice

Json: TypeAlias = dict[str, Any]

# Reading these builds every look-up table: the text is not ASCII, and has n-grams of any length.
_ANY_CELL = {"number": 0, "date": "2000-01-01", "category": "éé " * 8, "text": "éé " * 8}


@dataclass(frozen=True)
class Scored:
    """The rows under the model's own names, their inputs and results, and the warnings for each and all."""

    rows: Rows
    inputs: Inputs
    log_posteriors: Floats
    row_warnings: dict[int, list[Notice]]
    warnings: list[Notice]


class Predictor:
    """A classifier laid out for look-up. Making one does the work that the first request would wait for."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self._match = RowMatcher(classifier)
        self._readers = list(readers_of(classifier.features).items())
        self._own_rule = classifier.rule(classifier.recipe.decision)
        self._own_actions = action_names(classifier.recipe.decision, classifier.classes)
        self._checks = cell_checks(classifier)
        self.score([{name: _ANY_CELL[column.type] for name, column in classifier.columns.items()}])

    def predict(
        self,
        rows: Sequence[Mapping[str, Any]],
        decision: Decision | None = None,
        explain: int | None = None,
        reasons: int | None = None,
    ) -> tuple[list[Json], list[Notice]]:
        """Each row's prediction, and the warnings about the request as a whole."""
        classes, rule, actions = self.classifier.classes, self._own_rule, self._own_actions
        if decision is not None:
            rule, actions = self.classifier.rule(decision), action_names(decision, classes)
        if not rows:
            return [], []
        scored = self.score(rows)
        chosen = rule.choose(scored.log_posteriors, self.classifier.posterior.log_priors).tolist()
        predictions: list[Json] = [
            {"label": actions[action], "posteriors": dict(zip(classes, posteriors, strict=True))}
            for action, posteriors in zip(chosen, np.exp(scored.log_posteriors).T.tolist(), strict=True)
        ]
        if (expected := rule.expected_loss(scored.log_posteriors)) is not None:
            for prediction, losses in zip(predictions, expected.T.tolist(), strict=True):
                prediction["expected_loss"] = dict(zip(actions, losses, strict=True))
        if explain is not None:
            for at, (prediction, row) in enumerate(zip(predictions, scored.rows, strict=True)):
                prediction["explanation"] = explain_row(
                    self.classifier, row, scored.inputs, at, chosen[at], explain
                )
        if reasons is not None:
            found = find_reasons(
                self.classifier, scored.inputs, scored.log_posteriors, np.array(chosen), reasons
            )
            for prediction, own in zip(
                predictions, as_json_reasons(self.classifier, found, scored.rows), strict=True
            ):
                prediction["reasons"] = own
        for at, warnings in scored.row_warnings.items():
            predictions[at]["warnings"] = [as_json(warning) for warning in warnings]
        return predictions, scored.warnings

    def score(self, rows: Sequence[Mapping[str, Any]]) -> Scored:
        named, row_warnings, warnings = self._match(rows)
        inputs = {key: reader.from_rows(named) for key, reader in self._readers}
        log_posteriors, impossible = self.classifier.log_posteriors(inputs, len(rows))
        for check in self._checks:
            if np.count_nonzero(marked := check.marked(inputs)):
                for at, warning in cell_warnings(check, marked, named):
                    row_warnings.setdefault(at, []).append(warning)
        for at in impossible.nonzero()[0].tolist():
            row_warnings.setdefault(at, []).append(ZERO_LIKELIHOOD)
        return Scored(named, inputs, log_posteriors, row_warnings, warnings)


def as_json(notice: Notice) -> Json:
    named = {} if notice.column is None else {"column": notice.column}
    return {"code": notice.code, "message": notice.message, **named}
