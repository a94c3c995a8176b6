"""The names of a family's terms: its columns, levels, bins or words."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.readers.words import WordReader
from oddsmith.engine.arrays import Ints
from oddsmith.engine.families.absence import Absence
from oddsmith.engine.families.base import Family
from oddsmith.engine.families.binned import Binned, Bins
from oddsmith.engine.families.categorical import SlotFamily
from oddsmith.engine.families.words import WordFamily


@dataclass(frozen=True)
class Term:
    """`missing` tells the term for a missing cell from a level that happens to be spelt like it."""

    feature: str | None
    level: str | None
    missing: bool = False

    @classmethod
    def absence(cls, feature: str) -> Self:
        return cls(feature, "(missing)", missing=True)


def term_names(
    reader: Reader, family: Family[Any, Any], statistics: Any, *, without_reference: bool = False
) -> tuple[Ints, list[Term]]:
    """The terms that training gave a meaning: their places in the family's table, and their names."""
    names = [column.name for column in reader.columns]
    if isinstance(family, WordFamily):
        assert isinstance(reader, WordReader)
        places = np.flatnonzero(family.known(statistics))
        return places, [Term(names[0], word) for word in reader.vocabulary.take(places).to_pylist()]
    if isinstance(family, SlotFamily):
        places = np.flatnonzero(family.terms(statistics).used(with_reference=without_reference))
        levels = _levels(reader, family)
        slots = zip(family.slots.columns[places].tolist(), family.slots.codes[places].tolist(), strict=True)
        return places, [
            Term(names[at], levels[at][code]) if code >= 0 else Term.absence(names[at]) for at, code in slots
        ]
    if isinstance(family, Absence):
        places = np.flatnonzero(statistics.pooled().varies)
        return places, [Term.absence(names[column]) for column in places]
    return np.arange(len(names)), [Term(name, None) for name in names]


def _levels(reader: Reader, family: SlotFamily) -> list[list[str]]:
    if isinstance(family, Binned):
        return [_intervals(bins) for bins in family.bins]
    assert isinstance(reader, LevelReader)
    return reader.lexicons


def _intervals(bins: Bins) -> list[str]:
    """Each bin by the training values in it, to as few digits as tell them apart."""
    for digits in (6, 10, 17):
        ends = [
            (f"{low:.{digits}g}", f"{high:.{digits}g}") for low, high in zip(bins.low, bins.high, strict=True)
        ]
        if len(set(ends)) == len(ends):
            break
    return [low if low == high else f"{low} to {high}" for low, high in ends]
