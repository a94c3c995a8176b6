"""Training turns a table and a recipe into a classifier."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.classifier.additive import FitReport
from oddsmith.classifier.leakage.splits import groups_across_inner_folds
from oddsmith.classifier.leakage.target import leaking_columns
from oddsmith.classifier.learners.diagnostics import fit_warnings
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import allowed_learners, completed
from oddsmith.classifier.selection.inner_validation import fit_calibration, with_terms_chosen
from oddsmith.classifier.selection.out_of_fold import NO_SIGNAL
from oddsmith.classifier.selection.search import search
from oddsmith.classifier.selection.signal import lacks_signal
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.directions import check_directions
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.opening import open_task
from oddsmith.classifier.task.recency import with_recency
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.unlabelled import unlabelled_warnings
from oddsmith.classifier.terms.base import VocabularyFeature
from oddsmith.classifier.terms.embedding import cut_warnings
from oddsmith.classifier.terms.sets import with_unused_dropped
from oddsmith.classifier.terms.vectors import with_vectors_measured
from oddsmith.engine.arrays import Floats, Ints, finite_or_none
from oddsmith.engine.data import Inputs
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import Examples
from oddsmith.engine.progress import Progress, no_progress, stage, weighted_stages


def train(
    table: Table,
    recipe: Recipe,
    progress: Progress = no_progress,
    inherited_positive: str | None = None,
    start: Classifier | None = None,
    *,
    check_signal: bool = False,
) -> Classifier:
    """Fit a recipe to a table.

    `start` is an earlier fit of the recipe. It may save time, and does not change the result. A search or a
    calibration always warns of a model with no signal. `check_signal` tests any other recipe for that too.
    """
    task = open_task(
        table, recipe, inherited_positive=inherited_positive, encoder=start.encoder if start else None
    )
    if start is not None:  # The earlier training settled which class the directions are for.
        task = replace(task, is_positive_guessed=False)
    if task.recipe.has_inner_splits:
        task = with_duplicates_together(task)
    task = with_recency(task)
    warnings = list(check_directions(task))
    progress(0.05)
    classifier, examples = fit_task(task, task.encode_texts(stage(progress, 0.05, 0.9)), start)
    classifier = replace(classifier, features=with_vectors_measured(classifier.features, examples))
    report = _fit_report(classifier, examples)
    classifier = replace(classifier, row_count=task.labelled_count, fit_report=report)
    is_checked = task.recipe.compares_candidates or task.recipe.is_calibrated or not classifier.used_columns
    if check_signal and not is_checked and lacks_signal(task, classifier):
        warnings.append(NO_SIGNAL)
    warnings += [*classifier.warnings, *leaking_columns(task), *groups_across_inner_folds(task)]
    warnings = [*unlabelled_warnings(task, classifier.recipe), *task.warnings, *warnings]
    return replace(_without_unused_vocabulary(classifier), warnings=warnings)


def fit_task(
    task: Task, progress: Progress = no_progress, start: Classifier | None = None
) -> tuple[Classifier, Examples]:
    """Search, fit and calibrate on the task's labelled rows. Also return the data that the model read."""
    # The four steps take about these shares of the work.
    shares = 6 * task.recipe.compares_candidates, 2 * task.recipe.is_tuned, 2, 2 * task.recipe.is_calibrated
    comparing, searching, fitting, calibrating = weighted_stages(progress, shares)
    if task.recipe.compares_candidates:
        recipe, candidates, skipped, search_warnings = search(task, comparing)
    else:
        columns = task.feature_columns
        recipe = completed(task.recipe, columns, allowed_learners(task.recipe, columns)[0].name)
        candidates, skipped, search_warnings = None, None, []
    # The terms are chosen before calibrating, so that posting the chosen recipe gives the very same model.
    recipe = with_terms_chosen(task, recipe, searching)
    has_same_classes = start is not None and list(start.classes) == task.classes
    training = replace(task.training_set(recipe), start=start if has_same_classes else None)
    (model,) = training.fitter(Folds.all_training(task.labels)).fit(progress=fitting)
    calibration, calibration_warnings = fit_calibration(task, recipe, model, calibrating)
    recipe = recipe if calibration else recipe.changed(calibration="none")
    warnings = [
        *search_warnings,
        *calibration_warnings,
        *fit_warnings(model, training.learner),
        *cut_warnings(model.features, training.examples),
    ]
    classifier = replace(
        task.classifier(model, recipe),
        calibration=calibration,
        candidates=candidates,
        skipped=skipped,
        warnings=warnings,
    )
    return classifier, training.examples


def _without_unused_vocabulary(classifier: Classifier) -> Classifier:
    """Drop the levels and words that the model does not need, such as those that a lasso removed."""
    learner, features = classifier.learner, classifier.features
    if learner.is_lasso:
        features = tuple(
            each.without_zero_weights() if isinstance(each, VocabularyFeature) else each for each in features
        )
    needed = with_unused_dropped(features, updatable=classifier.is_generative)
    if needed is classifier.features:
        return classifier
    weights = learner.weights(replace(classifier, features=features))
    return learner.assemble(replace(classifier, features=needed), weights)


def _fit_report(classifier: Classifier, examples: Examples) -> FitReport:
    """Return the training rows' log-likelihoods. Reuse the solver's, unless the model is calibrated."""
    if classifier.fit_report.conditional_log_likelihood is not None and classifier.calibration is None:
        return classifier.fit_report
    by_partition = examples.map(partial(_log_likelihoods, classifier), examples.labels, examples.weights)
    totals = np.sum(list(by_partition), axis=0)
    conditional, joint = map(finite_or_none, totals)
    return FitReport(conditional, joint if classifier.is_generative else None)


def _log_likelihoods(classifier: Classifier, inputs: Inputs, labels: Ints, weights: Floats | None) -> Floats:
    """Return one partition's sums of log p(class | row) and of log p(row, class)."""
    weights = np.ones(len(labels)) if weights is None else weights
    rows = np.flatnonzero((labels >= 0) & (weights > 0))
    scores = classifier.log_joint(inputs, len(labels))
    log_posteriors, _ = classifier.posterior.of(scores)
    both = log_posteriors, scores + classifier.posterior.prior_shift
    return np.array([each[labels[rows], rows] @ weights[rows] for each in both])
