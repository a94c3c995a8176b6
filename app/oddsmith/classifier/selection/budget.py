"""How much work a search may do. It is counted from the data's size, so it is the same on every run.

The unit is about a nanosecond of one core. The rates are measured ones, and need be right only to a factor
of two or three.
"""

from collections.abc import Mapping
from itertools import starmap

import numpy as np

from oddsmith.classifier.features.family import Family
from oddsmith.classifier.learners.base import Size
from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.recipe.defaults import completed
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task.task import Task

MOST_ROWS = 100_000

# Any search may take this much, and one of a large table so many times its plainest regression.
_LEAST_BUDGET = 6e9
_PLAIN_FITS = 6
# The flexible form has a budget of its own, since it gains the most.
_LEAST_FOR_FLEXIBLE = 1.5e10
# So has each of the costlier ways to read a text.
FOR_RICH_TEXT = 1.5e10
_READING_A_TERM = 80
# A longer vocabulary also makes every table of terms by classes longer.
_A_TERM_AND_CLASS = 30
_BINNING_A_CELL = 150
_BINNING_A_COLUMN = 3e5
_CHARACTERS_A_WORD = 6
# Dense products are so much quicker than sparse ones.
_DIMENSIONS_AN_ENTRY = 8


class Budget:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.rows = int(np.count_nonzero(task.labels >= 0))
        plain = completed(Recipe(target=task.recipe.target), task.feature_columns, "logistic_regression")
        self.total = max(_LEAST_BUDGET, _PLAIN_FITS * self.work(plain, self.rows))
        self.for_flexible = max(_LEAST_FOR_FLEXIBLE, self.total / 2)
        self.spent = 0.0
        self._read: set[tuple[object, ...]] = set()

    def preparing(self, recipe: Recipe, folds: int) -> float:
        """The work, once for any regularisation, of cutting up texts in a new way and of finding bins."""
        families = recipe.families or {}
        unread = (
            name
            for name, family in families.items()
            if family.token_unit and _reading(name, family) not in self._read
        )
        terms = self.rows * sum(self._entries(name, families[name]) for name in unread)
        binned = sum(family.family == "binned" for family in families.values())
        return terms * (_READING_A_TERM + _A_TERM_AND_CLASS * len(self._task.classes)) + binned * (
            min(self.rows, MOST_ROWS) * _BINNING_A_CELL + folds * _BINNING_A_COLUMN
        )

    def prepared(self, recipe: Recipe) -> None:
        self._read.update(starmap(_reading, (recipe.families or {}).items()))

    def work(self, recipe: Recipe, rows: int) -> float:
        """Of one fit of a completed recipe to so many rows, and of scoring its test rows."""
        classes, families = len(self._task.classes), recipe.families or {}
        entries = sum(
            self._entries(name, family)
            for name, family in families.items()
            if not (family.token_unit and recipe.keep_words is False)
        )
        entries += self._dimensions(recipe) / _DIMENSIONS_AN_ENTRY
        return learner_of(recipe).work(recipe, Size(rows, entries, self._widths(families), classes))

    def _entries(self, name: str, family: Family) -> float:
        """How many of a row's terms are not 0."""
        text, options = self._task.texts.get(name), family.model_dump()
        if text is None or family.token_unit is None:
            return 1
        shortest, longest = options["ngrams"]
        tokens = text.mean_length / (_CHARACTERS_A_WORD if family.token_unit == "words" else 1)
        fewest, most = options.get("character_ngrams", (1, 0))
        return float(tokens * (longest - shortest + 1) + text.mean_length * (most - fewest + 1))

    def _dimensions(self, recipe: Recipe) -> int:
        """Of all a row's vectors."""
        families, encoder = recipe.families or {}, self._task.encoder
        texts = sum(bool(family.token_unit) for family in families.values())
        own = sum(each.dimensions or 0 for each in self._task.feature_columns if each.name in families)
        return own + (texts * encoder.dimensions if encoder and recipe.encoder else 0)

    def _widths(self, families: Mapping[str, Family]) -> list[int]:
        """The distinct values of each column that is no text or vector."""
        columns = (each for each in self._task.feature_columns if each.name in families)
        return [
            each.profile.distinct if each.profile else 1 for each in columns if families[each.name].can_pair
        ]


def _reading(name: str, family: Family) -> tuple[object, ...]:
    options = family.model_dump()
    return name, family.token_unit, options.get("ngrams"), options.get("character_ngrams")
