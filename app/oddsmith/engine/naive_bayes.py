"""Naive Bayes: log p(x, class) = log p(class) + the sum over families of log p(its columns | class)."""

from functools import partial

import numpy as np

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, log_or_minus_infinity
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.examples import Examples, Summary
from oddsmith.engine.model import Model
from oddsmith.engine.statistics.base import less


def log_frequencies(class_weights: Floats) -> Floats:
    return log_or_minus_infinity(divide_or_zero(class_weights, class_weights.sum(axis=0)))


def estimate(summary: Summary, class_weights: Floats, alpha: float) -> Model:
    pairs = zip(summary.families, summary.statistics, strict=True)
    distributions = tuple(family.estimate(statistics, alpha) for family, statistics in pairs)
    return Model(
        summary.families, summary.statistics, distributions, log_frequencies(class_weights), class_weights
    )


def leave_one_out(
    examples: Examples, summary: Summary, class_weights: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Each labelled row's log-likelihoods and class weights without that row, both (classes, rows).

    It takes linear time, by taking each row out of its class's statistics. A row's likelihoods are
    NaN where that would be inexact, and a refit is needed.
    """
    labelled = examples.labels >= 0
    weights = np.ones(len(labelled)) if examples.weights is None else examples.weights
    own = (np.arange(examples.class_count)[:, None] == examples.labels[labelled]) * weights[labelled]
    if any(family.adapts for family in summary.families):
        likelihoods = np.full(own.shape, np.nan)
    else:
        step = partial(_leave_out_partition, summary, alpha, examples.class_count)
        likelihoods = np.concatenate(list(examples.map(step, examples.labels, weights)), axis=1)
    return likelihoods, less(class_weights[:, None], own)


def _leave_out_partition(
    summary: Summary, alpha: float, classes: int, inputs: Inputs, labels: Ints, weights: Floats
) -> Floats:
    rows = np.flatnonzero(labels >= 0)
    scores = np.zeros((classes, len(rows)))
    for family, statistics, data in zip(
        summary.families, summary.statistics, take_rows(inputs, rows), strict=True
    ):
        scores += family.left_out(statistics, alpha, family.encode(data), labels[rows], weights[rows])
    return scores
