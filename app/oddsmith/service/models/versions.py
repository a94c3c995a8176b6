"""`Version` is a typed view of a model's stored summary, by which the versions of a name are compared."""

import base64
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter
from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import Decision, ThresholdRule
from oddsmith.engine.arrays import Bools, Ints, is_surplus
from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.datasets.storage import StoredDataset, open_dataset
from oddsmith.service.db.catalog import MODELS, Entry
from oddsmith.service.db.database import Database

# The smallest hashes are a fair sample of the rows, and keeping only this many keeps a summary small.
_MOST_HASHES = 1000
_NO_ROWS: Ints = np.empty(0, np.int64)
# This hash stands for rows of which nothing is known, and so is found in no dataset.
_UNKNOWN_ROWS: Ints = np.array([np.iinfo(np.int64).min])
_STORED_FIELDS = "learned_rows", "forgotten_rows"
_TRAINED_ON_FIELDS = "dataset_name", "held_out", "traffic_before"
_DECISION: TypeAdapter[Decision | None] = TypeAdapter(Decision | None)


class Version:
    """A Version holds the fields of a model's summary that decide whether it may replace another."""

    def __init__(self, model: Entry) -> None:
        summary = model.summary
        self.id, self.name, self.number, self.reference = model.id, model.name, model.version, model.reference
        self.parent_id: str | None = summary["parent"]
        self.trained_on = TrainedOn.of(model)
        self.target: str = summary["target"]
        self.classes: list[str] = summary["classes"]
        self.positive_class: str | None = summary["positive_class"]
        self.columns: list[str] = [feature["name"] for feature in summary["features"]]
        self.row_count: int = summary["row_count"]
        self.recipe: Mapping[str, Any] = summary["recipe"]
        """The recipe stays as JSON, since it is only compared and a wide one is slow to validate."""
        self.decision = _DECISION.validate_python(self.recipe.get("decision"))
        self.borrows_rule: bool = summary.get("borrows_rule", False)
        """`borrows_rule` is true if the version was given no rule, and so should have the live version's."""
        self.corrections = Corrections.of(model)
        self.kept_corrections = Corrections.from_stored(summary.get("kept_corrections", {}))
        """These are an earlier version's corrections that this version's training dataset also has."""
        self.warnings = [
            DataWarning(each["code"], each["message"], each.get("column")) for each in summary["warnings"]
        ]

    @property
    def flagged_class(self) -> str | None:
        """Return the positive class if the version's decision rule is a threshold, and else None."""
        return self.positive_class if isinstance(self.decision, ThresholdRule) else None

    def warns(self, *codes: str) -> bool:
        return any(warning.code in codes for warning in self.warnings)


def live_version(connection: Connection, name: str | None) -> Version | None:
    """Return the version that a name serves, if there is a name and it has one."""
    with suppress(NotFoundError):
        return None if name is None else Version(MODELS.find(connection, name))
    return None


class TrainedOn(NamedTuple):
    """TrainedOn has the id and the name of a model's training dataset. An imported model has neither."""

    id: str | None = None
    name: str | None = None
    held_out: str | None = None
    """`held_out` marks the dataset's rows that a gate kept from the model, as compressed bits."""
    traffic_before: float | None = None
    """The model has learned recorded traffic up to this time, in seconds since 1970."""

    @classmethod
    def of(cls, model: Entry) -> Self:
        return cls(model.summary["dataset"], *map(model.summary.get, _TRAINED_ON_FIELDS))

    def as_stored(self) -> dict[str, Any]:
        """Return the fields that the model's summary needs for this, beside its `dataset`."""
        return {
            field: own for field, own in zip(_TRAINED_ON_FIELDS, self[1:], strict=True) if own is not None
        }

    def holding_out(self, rows: Bools) -> Self:
        return self._replace(held_out=base64.b64encode(zlib.compress(np.packbits(rows).tobytes())).decode())

    def has_rows_of(self, other: Self) -> bool:
        return (self.id, self.held_out) == (other.id, other.held_out)

    def open(self, database: Database) -> StoredDataset | None:
        """Return the rows that the model was trained on, or None if their dataset is gone."""
        if self.id is None:
            return None
        try:
            dataset = open_dataset(database, self.id)
        except NotFoundError:
            return None
        if self.held_out is None:
            return dataset
        bits = np.frombuffer(zlib.decompress(base64.b64decode(self.held_out)), np.uint8)
        return dataset.only(np.unpackbits(bits, count=dataset.row_count) == 0)

    @property
    def why_absent(self) -> str:
        """Return the reason for a missing dataset, as a phrase to follow the model's name in a message."""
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
        return cls(*(np.frombuffer(base64.b64decode(fields.get(name, "")), "<i8") for name in _STORED_FIELDS))

    def as_stored(self) -> dict[str, str]:
        encoded = (base64.b64encode(rows.astype("<i8").tobytes()) for rows in (self.learned, self.forgotten))
        return {name: rows.decode() for name, rows in zip(_STORED_FIELDS, encoded, strict=True)}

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
    """Remove one copy of a hash for each in `others`, and keep the 1,000 smallest. Both must be sorted."""
    return hashes[is_surplus(hashes, others)][:_MOST_HASHES]
