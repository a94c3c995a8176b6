"""Learning and forgetting rows, by adding their statistics to a model's or taking them out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.classifier.blocks import compacted, relabelled
from oddsmith.classifier.findings import constant_warnings
from oddsmith.classifier.matching import absent_features, flattened, match_keys, outer_names, unused_columns
from oddsmith.classifier.readers.base import Reader, cell_error, read_cells
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.readers.words import WordReader
from oddsmith.classifier.recipe import Recipe
from oddsmith.classifier.reports import FitReport
from oddsmith.classifier.rules import Decision, ThresholdRule, invalid_decision
from oddsmith.classifier.targets import MAX_CLASSES, choose_positive
from oddsmith.classifier.task import LARGEST_NUMBER, limit_parameters, require_two_classes, require_weights
from oddsmith.classifier.trained import Classifier, Learned
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.examples import Summary
from oddsmith.engine.families.categorical import SlotFamily
from oddsmith.engine.families.words import WordFamily
from oddsmith.engine.statistics.base import DrownedError, NeverLearnedError, less
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import InvalidInputError, Notice, OddsmithError, listed, quoted
from oddsmith.float32 import in_each_form
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import read_level

Row = dict[str, Any]

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class _Lesson:
    """The rows of one field, under the model's own column names."""

    field: str
    rows: list[Row]
    warnings: list[Notice]


def with_decision(classifier: Classifier, decision: Decision | None) -> Classifier:
    if classifier.recipe.fit_to_loss and decision != classifier.recipe.decision:
        # The weights stay, but the recipe can no longer name the costs that they were fitted to.
        classifier = replace(classifier, recipe=classifier.recipe.changed(fit_to_loss=False))
    changed = replace(classifier, recipe=classifier.recipe.changed(decision=decision))
    changed.rule(decision)
    return changed


def inherited_decision(parent: Classifier, child: Classifier) -> Decision | None:
    """The parent's rule, unless it would come to mean something else."""
    decision = parent.recipe.decision
    if isinstance(decision, ThresholdRule) and child.positive_class not in (None, parent.positive_class):
        raise invalid_decision(
            f"The threshold is for the class {quoted(parent.positive_class)}, which has no rows left. "
            f'Give a "decision" for the new positive class, {quoted(child.positive_class)}, or null.'
        )
    return decision


def update(classifier: Classifier, learn: Sequence[Row], forget: Sequence[Row]) -> Classifier:
    """Equals retraining, except that bins, tf-idf weights and calibration stay as they were fitted.

    The decision rule is not checked against the new classes, since the caller may be replacing it.
    """
    if not classifier.is_naive_bayes:
        raise InvalidInputError(
            "not_updatable",
            "Only Naive Bayes can learn and forget rows. Retrain this logistic regression on a "
            "dataset that has them.",
        )
    lessons = [
        _lesson(classifier, field, rows) for field, rows in (("learn", learn), ("forget", forget)) if rows
    ]
    labels = LevelReader((classifier.target,), (classifier.classes,))
    learned = classifier.learned
    for lesson in lessons:
        with _within(lesson.field):
            labels, learned = _widened(labels, learned, lesson.rows)
            learned = _taught(classifier.weight, labels, learned, lesson)

    present = np.flatnonzero(learned.class_weights > 0)
    classes = tuple(labels.levels[0][label] for label in present)
    require_two_classes(classifier.target, classes)
    learned = _with_classes(learned, present)
    layout, summary = compacted(learned.layout, learned.summary, may_learn=True)
    learned = replace(learned, layout=layout, summary=summary)
    recipe, warnings = classifier.recipe, [warning for lesson in lessons for warning in lesson.warnings]
    if classes != classifier.classes:
        recipe, learned, lapses = _for_other_classes(classifier, classes, learned)
        warnings += lapses
    warnings = [*dict.fromkeys(warnings), *constant_warnings(layout, summary)]
    row_count = max(classifier.row_count + len(learn) - len(forget), 0)
    return replace(
        classifier,
        recipe=recipe,
        classes=classes,
        learned=learned,
        row_count=row_count,
        fit=FitReport(None, None),
        candidates=None,
        warnings=warnings,
    )


@contextmanager
def _within(field: str) -> Iterator[None]:
    try:
        yield
    except OddsmithError as error:
        raise type(error)(error.code, f'In "{field}": {error.detail}') from None


def _lesson(classifier: Classifier, field: str, rows: Sequence[Row]) -> _Lesson:
    target, weight = classifier.target, classifier.recipe.weight_column
    names = {
        **classifier.columns,
        **dict.fromkeys(filter(None, (target.name, weight, classifier.recipe.group_column))),
    }
    named, warnings, unused = [], dict[Notice, None](), dict[str, None]()
    outer = outer_names(names)
    with _within(field):
        for at, row in enumerate(flattened(row, names, outer) for row in rows):
            match = match_keys(row, names, f"Row {at + 1}")
            warnings.update(dict.fromkeys(absent_features(classifier, match, f"Row {at + 1}")))
            unused.update(dict.fromkeys(match.unused))
            named.append(
                ({weight: 1} if weight else {}) | {name: row[key] for name, key in match.keys.items()}
            )
        if None in (labels := read_cells(read_level, [target], named)):
            raise cell_error(labels.index(None), target, "The target is missing. Give every row its class.")
    return _Lesson(field, named, [*list(warnings)[:_MOST_WARNINGS], *unused_columns(list(unused))])


def _widened(labels: LevelReader, learned: Learned, rows: list[Row]) -> tuple[LevelReader, Learned]:
    """With room for these rows' classes, levels and words."""
    labels, (old_classes,) = labels.extended(rows)
    if len(old_classes) > MAX_CLASSES:
        raise InvalidInputError("too_many_classes", f"A model may have at most {MAX_CLASSES:,} classes.")
    layout, summary = learned.layout, learned.summary
    for block, reader in enumerate(layout.readers):
        wider, old_codes = reader.extended(rows)
        if wider.width > reader.width:
            layout, summary = relabelled(layout, summary, block, wider, old_codes)
    limit_parameters(layout, len(old_classes))
    return labels, _with_classes(replace(learned, layout=layout, summary=summary), old_classes)


def _with_classes(learned: Learned, old_classes: Ints) -> Learned:
    statistics = tuple(each.take(old_classes) for each in learned.summary.statistics)
    class_weights = np.append(learned.class_weights, 0)[old_classes]
    return replace(
        learned, summary=Summary(learned.summary.families, statistics), class_weights=class_weights
    )


def _taught(weight: Column | None, labels: LevelReader, learned: Learned, lesson: _Lesson) -> Learned:
    layout, families = learned.layout, learned.summary.families
    grouping = Grouping.of(labels.from_rows(lesson.rows)[0], labels.width, _weights(weight, lesson.rows))
    inputs = layout.spread([_moderate(reader, reader.from_rows(lesson.rows)) for reader in layout.readers])
    parts = list(zip(families, learned.summary.statistics, inputs, strict=True))
    if lesson.field == "learn":
        class_weights = learned.class_weights + grouping.totals()
        statistics = [
            old.merge(family.summarise(family.encode(data), grouping)) for family, old, data in parts
        ]
    else:
        class_weights = less(learned.class_weights, grouping.totals())
        if class_weights.min() < 0:
            raise _never_learned(f"rows of the class {quoted(labels.levels[0][int(class_weights.argmin())])}")
        statistics = [
            _without(layout.readers[block], *part, grouping)
            for block, part in zip(layout.feeds, parts, strict=True)
        ]
    return replace(learned, summary=Summary(families, tuple(statistics)), class_weights=class_weights)


def _weights(column: Column | None, rows: list[Row]) -> Floats | None:
    if column is None:
        return None
    weights: Floats = NumberReader((column,)).from_rows(rows)[0]
    require_weights(weights, column)
    return weights


def _moderate(reader: Reader, data: Any) -> Any:
    if isinstance(reader, NumberReader) and (too_large := np.abs(data) > LARGEST_NUMBER).any():
        row, column = np.argwhere(too_large.T)[0]
        raise cell_error(
            int(row), reader.columns[column], f"The number is beyond {LARGEST_NUMBER:g}. Rescale it."
        )
    return data


def _without(reader: Reader, family: Any, whole: Any, data: Any, grouping: Grouping) -> Any:
    def removed(cells: Any) -> Any:
        return whole.remove(family.summarise(family.encode(cells), grouping))

    try:
        return removed(data)
    except DrownedError as error:
        column = reader.columns[error.term]
        raise InvalidInputError(
            "too_extreme_to_forget",
            f"These values of column {quoted(column.name)} are so far from the rest that rounding has hidden "
            "the spread of the rest. Roll back to a version from before them, or retrain without them.",
        ) from None
    except NeverLearnedError as error:
        term = error.term
    # A float32 may have been learned as another of its decimals, and moments notice the difference.
    for numbers in in_each_form(data) if isinstance(reader, NumberReader) else ():
        with suppress(NeverLearnedError, DrownedError):
            return removed(numbers)
    if isinstance(reader, WordReader):
        is_word = isinstance(family, WordFamily) and term >= 0
        what = f"the word {quoted(reader.vocabulary[term].as_py())}" if is_word else "such texts"
        raise _never_learned(f"{what} in column {quoted(reader.columns[0].name)}, for that class")
    column = reader.columns[int(family.slots.columns[term]) if isinstance(family, SlotFamily) else term]
    raise _never_learned(f"these values of column {quoted(column.name)}, for that class")


def _never_learned(what: str) -> InvalidInputError:
    return InvalidInputError(
        "never_learned",
        f"The model has not learned {what}, or not that often. Send rows exactly as they were learned.",
    )


def _for_other_classes(
    classifier: Classifier, classes: tuple[str, ...], learned: Learned
) -> tuple[Recipe, Learned, list[Notice]]:
    """What was chosen or fitted for the old classes lapses."""
    recipe, warnings = classifier.recipe, []
    if new := [label for label in classes if label not in classifier.classes]:
        message = f"The model now also predicts {listed(new)}. If that is a misspelt label, roll back."
        warnings.append(Notice("new_class", message, classifier.target.name))
    wanted = recipe.positive_class if len(classes) == 2 and recipe.positive_class in classes else None
    positive = choose_positive(classes, learned.class_weights, wanted)
    recipe = recipe.changed(positive_class=None if positive is None else classes[positive])
    if positive is not None and wanted is None:
        message = f"The classes changed, and the positive one is now {quoted(classes[positive])}."
        warnings.append(Notice("positive_class_changed", message))
    if recipe.calibration in ("sigmoid", "isotonic"):
        recipe, learned = recipe.changed(calibration="none"), replace(learned, calibration=None)
        message = (
            "The classes changed, so the calibration no longer fits and was dropped. Retrain to restore it."
        )
        warnings.append(Notice("calibration_lapsed", message))
    if isinstance(recipe.priors, dict):
        recipe = recipe.changed(priors=None)
        message = 'The classes changed, so their frequencies replace "priors". Retrain to set new ones.'
        warnings.append(Notice("priors_lapsed", message))
    return recipe, learned, warnings
