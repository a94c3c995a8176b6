"""This module predicts rows that are given as dicts. Every request takes this path, so it must be fast."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.inference.cell_warnings import ZERO_LIKELIHOOD, cell_checks, cell_warnings
from oddsmith.classifier.inference.explaining import as_json_reasons, explain_row, find_reasons
from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.classifier.recipe.rules import Decision, action_names
from oddsmith.classifier.terms.sets import readers_of
from oddsmith.embedding.source import NO_ENCODERS, EncoderSource
from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.decisions import top_classes
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.tabular.column_types.registry import type_of

Json: TypeAlias = dict[str, Any]
RowErrors: TypeAlias = dict[int, InvalidInputError]


@dataclass(frozen=True)
class Scored:
    """`Scored` holds rows under the model's own names, with their inputs, log-posteriors and warnings."""

    rows: Rows
    inputs: Inputs
    log_posteriors: Floats
    row_warnings: dict[int, list[DataWarning]]
    warnings: list[DataWarning]


class Predictor:
    """A predictor serves a classifier. It warms up when it is built, so the first request is fast."""

    def __init__(self, classifier: Classifier, encoders: EncoderSource = NO_ENCODERS) -> None:
        self.classifier, self.encoders = classifier, encoders
        self.match = RowMatcher(classifier)
        self._readers = [(key, each.using(encoders)) for key, each in readers_of(classifier.features).items()]
        self._own_rule = classifier.rule(classifier.recipe.decision)
        self._own_actions = action_names(classifier.recipe.decision, classifier.classes)
        self._checks = cell_checks(classifier)
        self._warm_up()

    def _warm_up(self) -> None:
        """Score one row to build the look-up tables. An encoder is loaded only by a real text."""
        row = {name: type_of(column).example for name, column in self.classifier.columns.items()}
        inputs = {
            key: each.from_rows([{} if isinstance(each, EmbeddingReader) else row])
            for key, each in self._readers
        }
        self.classifier.log_posteriors(inputs, 1)

    def predict(
        self,
        rows: Sequence[Mapping[str, Any]],
        decision: Decision | None = None,
        explain: int | None = None,
        reasons: int | None = None,
        top: int | None = None,
        expected: Collection[str] = (),
    ) -> tuple[list[Json], Scored]:
        """Return each row's prediction, and the scores behind them. An `expected` key is not warned of."""
        classifier, rule, actions = self.classifier, self._own_rule, self._own_actions
        classes = classifier.classes
        if decision is not None:
            rule, actions = classifier.rule(decision), action_names(decision, classes)
        if not rows:
            return [], Scored([], {}, np.empty((len(classes), 0)), {}, [])
        scored = self.score(rows, expected)
        chosen = rule.choose(scored.log_posteriors, classifier.posterior.log_priors).tolist()
        predictions: list[Json] = [
            {"label": actions[action], "posteriors": posteriors}
            for action, posteriors in zip(chosen, _by_class(classes, scored.log_posteriors, top), strict=True)
        ]
        if (by_action := rule.expected_loss(scored.log_posteriors)) is not None:
            for prediction, losses in zip(predictions, by_action.T.tolist(), strict=True):
                prediction["expected_loss"] = dict(zip(actions, losses, strict=True))
        if explain is not None:
            for at, (prediction, row) in enumerate(zip(predictions, scored.rows, strict=True)):
                inputs, own = take_rows(scored.inputs, np.array([at])), scored.log_posteriors[:, at]
                prediction["explanation"] = explain_row(classifier, row, inputs, own, chosen[at], explain)
        if reasons is not None:
            found = find_reasons(classifier, scored.inputs, scored.log_posteriors, np.array(chosen), reasons)
            by_row = as_json_reasons(classifier, found, scored.rows)
            for prediction, listed in zip(predictions, by_row, strict=True):
                prediction["reasons"] = listed
        for at, warnings in scored.row_warnings.items():
            predictions[at]["warnings"] = [as_json(warning) for warning in warnings]
        return predictions, scored

    def score(self, rows: Sequence[Mapping[str, Any]], expected: Collection[str] = ()) -> Scored:
        named, row_warnings, warnings = self.match(rows, 0, expected)
        inputs = {key: reader.from_rows(named) for key, reader in self._readers}
        log_posteriors, impossible = self.classifier.log_posteriors(inputs, len(rows))
        for check in self._checks:
            if np.count_nonzero(marked := check.marked(inputs)):
                for at, warning in cell_warnings(check, marked, named):
                    row_warnings.setdefault(at, []).append(warning)
        for at in impossible.nonzero()[0].tolist():
            row_warnings.setdefault(at, []).append(ZERO_LIKELIHOOD)
        return Scored(named, inputs, log_posteriors, row_warnings, warnings)

    def row_errors(self, rows: Sequence[Any]) -> RowErrors:
        """Map each row that cannot be read to the error that it alone would give."""
        errors = _row_errors(self.match, rows)
        matched = iter(self.match([row for at, row in enumerate(rows) if at not in errors]).rows)
        named = [{} if at in errors else next(matched) for at in range(len(rows))]
        # Each reader is checked apart, so that a bad number does not have its row's texts read many times.
        for _, reader in self._readers:
            errors = _row_errors(reader.check_rows, named) | errors
        return errors


def _row_errors(read: Callable[[Any, int], object], rows: Sequence[Any], first_row: int = 0) -> RowErrors:
    """Find by bisection the rows that `read` refuses, and return the error of each."""
    try:
        read(rows, first_row)
    except InvalidInputError as error:
        if len(rows) == 1:
            return {first_row: error.with_traceback(None)}
    else:
        return {}
    half = len(rows) // 2
    return _row_errors(read, rows[:half], first_row) | _row_errors(read, rows[half:], first_row + half)


def _by_class(classes: Sequence[str], log_posteriors: Floats, top: int | None) -> list[dict[str, float]]:
    if top is None:
        return list(map(dict, map(zip, repeat(classes), zip(*np.exp(log_posteriors).tolist(), strict=True))))
    likeliest, posteriors = top_classes(log_posteriors, top)
    names = np.array(classes, object)[likeliest]
    return [dict(zip(*own, strict=True)) for own in zip(names.T.tolist(), posteriors.T.tolist(), strict=True)]


def as_json(warning: DataWarning) -> Json:
    named = {} if warning.column is None else {"column": warning.column}
    return {"code": warning.code, "message": warning.message, **named}
