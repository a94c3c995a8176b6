"""Made-up predictions for the tests of the metrics."""

import numpy as np

from oddsmith.engine.arrays import log_normalise
from oddsmith.engine.decisions import MaxPosterior
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.experiment import Experiment, Outcomes, SplitDesign


def noisy_posteriors(actual, classes, seed=0, skill=1.0, decimals=1):
    """Log-posteriors that lean towards the actual class, with many ties."""
    noise = np.random.default_rng(seed).normal(size=(classes, len(actual)))
    scores = np.round(noise + skill * (np.arange(classes)[:, None] == actual), decimals)
    return log_normalise(np.round(scores - scores[0], decimals))


def labels(rows, classes, seed=100):
    shares = np.arange(classes, 0, -1.0)
    return np.random.default_rng(seed).choice(classes, rows, p=shares / shares.sum())


def experiment(actual, classes=2, *, positive=1, design=SplitDesign.EXCHANGEABLE, **outcomes):
    actual = np.asarray(actual)
    arrays = {name: np.asarray(values) for name, values in outcomes.items()}
    made = Outcomes(actual=actual, **{"rows": np.arange(len(actual))} | arrays)
    return Experiment(
        made, classes, max(classes, actual.max() + 1), positive if classes == 2 else None, design
    )


def folded(rows, folds, repeats=1):
    """The split fields for `rows` rows tested once a repeat."""
    fold = np.arange(rows) % folds
    return {
        "rows": np.tile(np.arange(rows), repeats),
        "split": np.concatenate([fold + folds * repeat for repeat in range(repeats)]),
        "repeat": np.repeat(np.arange(repeats), folds),
        "fold": np.tile(np.arange(folds), repeats),
        "train_rows": np.tile(rows - np.bincount(fold), repeats),
    }


def estimates(made, rule=None):
    return assess(made, rule or MaxPosterior(made.classes)).metrics


def values(made, rule=None):
    return {name: estimate.value for name, estimate in estimates(made, rule).items()}


def delong_placements(scores, is_positive):
    """Straight from the definition, over all pairs."""
    gaps = np.subtract.outer(scores[is_positive], scores[~is_positive])
    wins = (gaps > 0) + (gaps == 0) / 2
    return wins.mean(axis=1), wins.mean(axis=0)
