"""An update makes Naive Bayes learn or forget rows, by adding or subtracting their statistics."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from oddsmith.classifier.additive import NOT_REPORTED
from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.learners.diagnostics import constant_warnings
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows, read_cells
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.recipe.rules import Decision, invalid_decision
from oddsmith.classifier.task.checks import require_two_classes, require_weights
from oddsmith.classifier.task.targets import MAX_CLASSES, choose_positive
from oddsmith.classifier.terms.generative import as_generative, never_learned
from oddsmith.classifier.terms.sets import limit_parameters, readers_of, with_room_for, with_unused_dropped
from oddsmith.engine.arrays import Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.statistics.base import subtract_counts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import MOST_WARNINGS, DataWarning, InvalidInputError, quoted, within
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import read_level

PRIORS_LAPSED = DataWarning(
    "priors_lapsed", 'The classes changed, so their frequencies replace "priors". Train anew to set others.'
)


def with_decision(classifier: Classifier, decision: Decision | None) -> Classifier:
    if classifier.recipe.fit_to_loss and decision != classifier.recipe.decision:
        # The weights stay, but the recipe can no longer name the costs that they were fitted to.
        classifier = replace(classifier, recipe=classifier.recipe.changed(fit_to_loss=False))
    changed = replace(classifier, recipe=classifier.recipe.changed(decision=decision))
    changed.rule(decision)
    return changed


def inherited_decision(parent: Classifier, child: Classifier) -> Decision | None:
    """Return the parent's decision rule. Refuse a threshold whose positive class has changed."""
    decision = parent.recipe.decision
    is_threshold = decision is not None and decision.rule == "threshold"
    if is_threshold and child.positive_class not in (None, parent.positive_class):
        raise invalid_decision(
            f"The threshold is for the class {quoted(parent.positive_class)}, which has no rows left. "
            f'Give a "decision" for the new positive class, {quoted(child.positive_class)}, or null.'
        )
    return decision


def update(classifier: Classifier, learn: Rows, forget: Rows) -> Classifier:
    """Learn and forget rows, like `partial_fit`.

    The result equals retraining, except that bins, tf-idf weights and calibration stay as they were fitted.
    The decision rule is not checked against the new classes, since the caller may be replacing it.
    """
    if not classifier.is_generative:
        raise InvalidInputError(
            "not_updatable",
            "Only Naive Bayes can learn and forget rows. Retrain this logistic regression instead, with "
            'the new rows in "add".',
        )
    to_learn, warnings = _matched(classifier, "learn", learn)
    to_forget, more_warnings = _matched(classifier, "forget", forget)
    # Until the model is assembled again at the end, only its classes and statistics are up to date.
    updated = classifier
    for field, rows, apply in (("learn", to_learn, _learned), ("forget", to_forget, _forgotten)):
        if rows:
            with within(field):
                updated = apply(_with_room_for(updated, rows), rows)

    present = np.flatnonzero(updated.class_counts > 0)
    updated = _with_classes(updated, [updated.classes[label] for label in present], present)
    require_two_classes(updated.target, updated.classes)
    warnings += more_warnings
    if updated.classes != classifier.classes:
        updated, dropped = _for_new_classes(updated)
        warnings += dropped
    features = with_unused_dropped(updated.features, updatable=True)
    updated = replace(
        updated,
        features=features,
        row_count=max(classifier.row_count + len(learn) - len(forget), 0),
        fit_report=NOT_REPORTED,
        candidates=None,
        skipped=None,
        warnings=[*dict.fromkeys(warnings), *constant_warnings(features)],
    )
    return updated.learner.assemble(updated, [])


def _matched(classifier: Classifier, field: str, rows: Rows) -> tuple[Rows, list[DataWarning]]:
    """Rename the rows' keys to the model's columns, require a class, and give a weight of 1 by default."""
    weight = classifier.recipe.weight_column
    match = RowMatcher(classifier, [classifier.target.name, *classifier.role_columns])
    with within(field):
        named, row_warnings, warnings = match(rows)
        require_labels(classifier, named)
    absent = list(dict.fromkeys(chain.from_iterable(row_warnings.values())))
    return [{weight: 1, **row} for row in named] if weight else named, absent[:MOST_WARNINGS] + warnings


def require_labels(classifier: Classifier, rows: Rows) -> None:
    if None in (labels := read_cells(read_level, [classifier.target], rows)):
        reason = "The target is missing. Give every row its class."
        raise invalid_cell(labels.index(None), classifier.target.name, reason)


def _label_reader(classifier: Classifier) -> LevelReader:
    return LevelReader((classifier.target,), (classifier.classes,))


def _with_room_for(classifier: Classifier, rows: Rows) -> Classifier:
    """Add the new classes, levels and words of these rows to the model, with counts of 0."""
    labels, (old_classes,) = _label_reader(classifier).extended(rows)
    if len(old_classes) > MAX_CLASSES:
        raise InvalidInputError("too_many_classes", f"A model may have at most {MAX_CLASSES:,} classes.")
    features = with_room_for(classifier.features, rows)
    limit_parameters(features, len(old_classes))
    return _with_classes(replace(classifier, features=features), labels.levels[0], old_classes)


def _with_classes(classifier: Classifier, classes: Sequence[str], old_classes: Ints) -> Classifier:
    """Reorder, add or drop classes. `old_classes` has each one's former index, or -1 if it is new."""
    return replace(
        classifier,
        classes=tuple(classes),
        features=tuple(
            replace(each, statistics=each.statistics.take(old_classes)) for each in classifier.features
        ),
        class_counts=np.append(classifier.class_counts, 0)[old_classes],
    )


def _learned(classifier: Classifier, rows: Rows) -> Classifier:
    inputs, by_class = _read(classifier, rows)
    features = tuple(feature.learn(inputs, by_class) for feature in as_generative(classifier.features))
    return replace(classifier, features=features, class_counts=classifier.class_counts + by_class.totals())


def _forgotten(classifier: Classifier, rows: Rows) -> Classifier:
    inputs, by_class = _read(classifier, rows)
    class_counts = subtract_counts(classifier.class_counts, by_class.totals())
    if class_counts.min() < 0:
        raise never_learned(f"rows of the class {quoted(classifier.classes[int(class_counts.argmin())])}")
    features = tuple(feature.forget(inputs, by_class) for feature in as_generative(classifier.features))
    return replace(classifier, features=features, class_counts=class_counts)


def _read(classifier: Classifier, rows: Rows) -> tuple[Inputs, Grouping]:
    (labels,), weights = _label_reader(classifier).from_rows(rows), None
    if classifier.weight is not None:
        (weights,) = NumberReader((classifier.weight,)).from_rows(rows)
        require_weights(weights, classifier.weight)
    inputs = {key: reader.from_training_rows(rows) for key, reader in readers_of(classifier.features).items()}
    return inputs, Grouping.of(labels, len(classifier.classes), weights)


def _for_new_classes(classifier: Classifier) -> tuple[Classifier, list[DataWarning]]:
    """Drop or replace the positive class, calibration and priors that were for the old classes."""
    recipe, classes, calibration = classifier.recipe, classifier.classes, classifier.calibration
    warnings = []
    wanted = recipe.positive_class if len(classes) == 2 and recipe.positive_class in classes else None
    positive = choose_positive(classes, classifier.class_counts, wanted)
    recipe = recipe.changed(positive_class=None if positive is None else classes[positive])
    if positive is not None and wanted is None:
        message = f"The classes changed, and the positive one is now {quoted(classes[positive])}."
        warnings.append(DataWarning("positive_class_changed", message))
    if recipe.calibration in ("sigmoid", "isotonic"):
        recipe, calibration = recipe.changed(calibration="none"), None
        message = (
            "The classes changed, so the calibration no longer fits and was dropped. Train anew to fit one."
        )
        warnings.append(DataWarning("calibration_lapsed", message))
    if recipe.priors not in (None, "uniform"):
        recipe = recipe.changed(priors=None)
        warnings.append(PRIORS_LAPSED)
    return replace(classifier, recipe=recipe, calibration=calibration), warnings
