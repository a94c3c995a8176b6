"""Predictions for rows given as objects. This is the path of every request, so it does little else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.explaining import explain_row
from oddsmith.classifier.matching import absent_features, column_warnings, match_keys
from oddsmith.classifier.readers.base import Reader, Rows
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.rules import Decision, action_names
from oddsmith.classifier.trained import Classifier
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.data import UNSEEN, Bag, Inputs
from oddsmith.engine.families.words import WordFamily
from oddsmith.errors import InvalidInputError, Notice, quoted

Json: TypeAlias = dict[str, Any]

_MOST_WARNINGS_A_ROW = 30
_ZERO_LIKELIHOOD = Notice(
    "zero_likelihood", "No class can produce this row, so its posteriors are the priors."
)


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
        self._estimator = classifier.estimator
        self._layout = layout = classifier.learned.layout
        self._names = classifier.columns.keys()
        self._own_rule = classifier.rule(classifier.recipe.decision)
        self._own_actions = action_names(classifier.recipe.decision, classifier.classes)
        summary = classifier.learned.summary
        self._checks = [
            _Check.of(reader, summary.families[first], summary.statistics[first])
            for first, reader in zip(
                map(layout.feeds.index, range(len(layout.readers))), layout.readers, strict=True
            )
        ]
        self.score([dict.fromkeys(self._names)])

    def predict(
        self, rows: Sequence[Mapping[str, Any]], decision: Decision | None = None, explain: int | None = None
    ) -> tuple[list[Json], list[Notice]]:
        """Each row's prediction, and the warnings about the request as a whole."""
        classes, rule, actions = self.classifier.classes, self._own_rule, self._own_actions
        if decision is not None:
            rule, actions = self.classifier.rule(decision), action_names(decision, classes)
        if not rows:
            return [], []
        scored = self.score(rows)
        chosen = rule.choose(scored.log_posteriors, self._estimator.posterior.log_priors).tolist()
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
        for at, warnings in scored.row_warnings.items():
            predictions[at]["warnings"] = [as_json(warning) for warning in warnings]
        return predictions, scored.warnings

    def score(self, rows: Sequence[Mapping[str, Any]]) -> Scored:
        row_warnings: dict[int, list[Notice]] = {}
        named, warnings = self._under_own_names(rows, row_warnings)
        data = [reader.from_rows(named) for reader in self._layout.readers]
        inputs = self._layout.spread(data)
        log_posteriors, impossible = self._estimator.posterior.of(
            self._estimator.model.score(inputs, len(rows))
        )
        for check, own in zip(self._checks, data, strict=True):
            doubtful = check.doubtful(own)
            if doubtful is not None and np.count_nonzero(doubtful):
                for at, notice in check.notices(doubtful, named):
                    row_warnings.setdefault(at, []).append(notice)
        for at in impossible.nonzero()[0].tolist():
            row_warnings.setdefault(at, []).append(_ZERO_LIKELIHOOD)
        return Scored(named, inputs, log_posteriors, row_warnings, warnings)

    def _under_own_names(
        self, rows: Sequence[Any], row_warnings: dict[int, list[Notice]]
    ) -> tuple[Rows, list[Notice]]:
        named, unused, keys = [], dict[str, None](), None
        for at, row in enumerate(rows):
            if not isinstance(row, dict | Mapping):
                raise InvalidInputError(
                    "invalid_row", f"Row {at + 1} is not an object. Send each row as {{column: value}}."
                )
            if row.keys() == self._names:
                named.append(row)
                continue
            # Rows of one request nearly always have the same keys.
            if row.keys() != keys:
                keys = row.keys()
                match = match_keys(keys, self.classifier.columns, f"Row {at + 1}")
                absent = absent_features(self.classifier, match, f"Row {at + 1}")
                unused.update(dict.fromkeys(match.unused))
            named.append({name: row[key] for name, key in match.keys.items()})
            if absent:
                row_warnings[at] = list(absent)
        return named, column_warnings(
            "unused_column", list(unused), "not used by the model"
        ) if unused else []


@dataclass(frozen=True)
class _Check:
    """What deserves a warning in one reader's cells: values beyond `limits`, or no `known` word."""

    reader: Reader
    limits: tuple[Floats, Floats] | None = None
    known: Floats | None = None

    @classmethod
    def of(cls, reader: Reader, family: Any, statistics: Any) -> "_Check":
        if isinstance(family, WordFamily):
            return cls(reader, known=family.known(statistics).astype(np.float64))
        if (usual := family.usual_range(statistics)) is None:
            return cls(reader)
        # Far is more than the whole training range beyond either end of it.
        low, high = usual
        reach = np.where(low < high, high - low, np.nan)
        return cls(reader, limits=((low - reach)[:, None], (high + reach)[:, None]))

    def doubtful(self, data: Any) -> Bools | None:
        """(columns, rows)"""
        found: Bools | None = None
        if self.limits is not None:
            found = (data < self.limits[0]) | (data > self.limits[1])
        elif isinstance(data, Bag):
            found = ((data.counts @ self.known == 0) & ~np.isnan(data.lengths))[None]
        elif isinstance(self.reader, LevelReader):
            found = data == UNSEEN
        return found

    def notices(self, doubtful: Bools, rows: Rows) -> Iterator[tuple[int, Notice]]:
        doubtful &= doubtful.cumsum(axis=0) <= _MOST_WARNINGS_A_ROW
        for at, column in np.argwhere(doubtful.T).tolist():
            name = self.reader.columns[column].name
            cell = f"{quoted(rows[at][name])} in column {quoted(name)}"
            if self.limits is not None:
                yield at, Notice("out_of_range", f"{cell} is far outside the training values.", name)
            elif self.known is not None:
                yield (
                    at,
                    Notice("no_known_words", f"No word in column {quoted(name)} was seen in training.", name),
                )
            else:
                yield (
                    at,
                    Notice("unseen_level", f"{cell} was not seen in training, and gives no evidence.", name),
                )


def as_json(notice: Notice) -> Json:
    named = {} if notice.column is None else {"column": notice.column}
    return {"code": notice.code, "message": notice.message, **named}
