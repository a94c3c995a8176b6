"""Reads a model's stored summary into typed objects, by which the versions of a name are compared."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter
from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import Decision, ThresholdRule
from oddsmith.engine.arrays import Ints
from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.db.catalog import MODELS, Entry

# The smallest hashes are a fair sample of the rows, and keeping only this many keeps a summary small.
_MOST_HASHES = 1000
_NO_ROWS: Ints = np.empty(0, np.int64)
# This hash stands for rows of which nothing is known, and so is found in no dataset.
_UNKNOWN_ROWS: Ints = np.array([np.iinfo(np.int64).min])
_DECISION: TypeAdapter[Decision | None] = TypeAdapter(Decision | None)


class TrainedOn(NamedTuple):
    """TrainedOn names a model's training dataset. Once that is deleted, the name finds later versions."""

    id: str | None = None
    name: str | None = None

    @classmethod
    def of(cls, model: Entry) -> Self:
        return cls(model.summary["dataset"], model.summary.get("dataset_name"))

    @property
    def why_absent(self) -> str:
        """Finish a sentence that starts with the model's name, and says why its dataset is not there."""
        return "was imported" if self.id is None else "was trained on a dataset that has been deleted"


@dataclass(frozen=True, eq=False)
class Corrections:
    """Corrections hold the sorted hashes of the rows that updates made a model learn, and forget."""

    learned: Ints
    forgotten: Ints

    @classmethod
    def of(cls, model: Entry) -> Self:
        summary = model.summary
        if "learned_rows" in summary:
            return cls.from_stored(summary)
        # An update that was imported, or that an earlier release stored, has no hashes. Its `fit` is empty.
        may_be_update = summary["parent"] is not None or summary["dataset"] is None
        is_update = may_be_update and set(summary["fit"].values()) == {None}
        return cls(_UNKNOWN_ROWS if is_update else _NO_ROWS, _NO_ROWS)

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Self:
        stored = (fields.get(name, "") for name in ("learned_rows", "forgotten_rows"))
        return cls(*(np.frombuffer(base64.b64decode(each), "<i8") for each in stored))

    def as_stored(self) -> dict[str, str]:
        fields = {"learned_rows": self.learned, "forgotten_rows": self.forgotten}
        return {
            name: base64.b64encode(rows.astype("<i8").tobytes()).decode() for name, rows in fields.items()
        }

    def __bool__(self) -> bool:
        return bool(len(self.learned) or len(self.forgotten))

    def followed_by(self, learned: Ints, forgotten: Ints) -> Self:
        """Return the corrections after one more update. Learning a row and forgetting it cancel out."""
        learned = np.sort(np.concatenate([self.learned, learned]))
        forgotten = np.sort(np.concatenate([self.forgotten, forgotten]))
        return type(self)(_without(learned, forgotten), _without(forgotten, learned))

    def include(self, other: Self) -> bool:
        """Say whether these corrections include all of the other's, as far as the kept hashes show."""
        return all(
            np.isin(theirs if len(own) < _MOST_HASHES else theirs[theirs <= own[-1]], own).all()
            for own, theirs in ((self.learned, other.learned), (self.forgotten, other.forgotten))
        )


NO_CORRECTIONS = Corrections(_NO_ROWS, _NO_ROWS)


def _without(hashes: Ints, others: Ints) -> Ints:
    """Remove one copy of a hash for each copy in `others`, and keep the smallest. Both must be sorted."""
    copy = np.arange(len(hashes)) - hashes.searchsorted(hashes)
    return hashes[copy >= others.searchsorted(hashes, "right") - others.searchsorted(hashes)][:_MOST_HASHES]


@dataclass(frozen=True, eq=False)
class Version:
    """A Version holds the fields of a model's summary that decide whether it may replace another."""

    id: str
    reference: str
    parent_id: str | None
    trained_on: TrainedOn
    target: str
    classes: list[str]
    columns: list[str]
    row_count: int
    recipe: Mapping[str, Any]
    """The recipe stays as its stored JSON, since it is only compared and a wide one is slow to validate."""
    decision: Decision | None
    borrows_rule: bool
    """The version was given no decision rule of its own, and so should have the live version's."""
    positive_class: str | None
    corrections: Corrections
    kept_corrections: Corrections
    """These corrections of an earlier version were found in this one's training dataset."""
    warnings: list[DataWarning]

    @classmethod
    def of(cls, model: Entry) -> Self:
        summary = model.summary
        return cls(
            model.id,
            model.reference,
            summary["parent"],
            TrainedOn.of(model),
            summary["target"],
            summary["classes"],
            [feature["name"] for feature in summary["features"]],
            summary["row_count"],
            summary["recipe"],
            _DECISION.validate_python(summary["recipe"].get("decision")),
            summary.get("borrows_rule", False),
            summary["positive_class"],
            Corrections.of(model),
            Corrections.from_stored(summary.get("kept_corrections", {})),
            [DataWarning(each["code"], each["message"], each.get("column")) for each in summary["warnings"]],
        )

    @property
    def flagged_class(self) -> str | None:
        """Return the class that the version's rule flags, if that rule is a threshold."""
        return self.positive_class if isinstance(self.decision, ThresholdRule) else None

    def warns(self, *codes: str) -> bool:
        return any(warning.code in codes for warning in self.warnings)


def live_version(connection: Connection, name: str | None) -> Version | None:
    """Return the version that a name serves, if there is a name and it has one."""
    with suppress(NotFoundError):
        return None if name is None else Version.of(MODELS.find(connection, name))
    return None
