"""Made-up populations to draw any number of rows from, for tests and for the simulation."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.engine.progress import no_progress
from oddsmith.service.drift.checking import CheckedRows, check_periods
from oddsmith.service.drift.periods import Periods
from tests.classifier.tables import table


def customers(rows, seed, shift=0.0):
    """`strong` has a deviation of 1. The others are skewed, lumpy, gappy, or have a long tail of levels."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "strong": random.normal(shift, size=rows).round(3),
            "skewed": random.lognormal(size=rows).round(2),
            "lumpy": random.poisson(0.3, rows),
            "idle": random.normal(size=rows).round(3),
            "plan": random.choice(["basic", "plus", "rare"], rows, p=[0.7, 0.295, 0.005]),
            "town": np.char.add("t", random.zipf(1.4, rows).astype(str)),
        }
    )
    log_odds = 1.5 * frame.strong + 0.3 * frame.skewed - frame.lumpy + (frame.plan == "plus") - 1
    frame["skewed"] = frame.skewed.mask(random.random(rows) < 0.05)
    return frame.assign(y=np.where(random.random(rows) < expit(log_odds), "yes", "no"))


def messages(rows, seed, topics=2, new_words=0.0):
    """By Zipf's law, so that new texts keep bringing new words. A third of the words are a topic's own."""
    random = np.random.default_rng(seed)
    labels, lengths = random.integers(topics, size=rows), random.geometric(0.1, rows) + 1
    ranks = random.zipf(1.25, lengths.sum()) % 10**7
    kinds = np.where(random.random(len(ranks)) < 1 / 3, np.repeat(labels + 1, lengths), 0)
    kinds[random.random(len(ranks)) < new_words] = topics + 1
    words = [f"w{kind}x{rank}" for kind, rank in zip(kinds.tolist(), ranks.tolist(), strict=True)]
    ends = np.cumsum(lengths).tolist()
    texts = [" ".join(words[end - length : end]) for end, length in zip(ends, lengths.tolist(), strict=True)]
    return pd.DataFrame({"text": texts, "y": np.char.add("c", labels.astype(str))})


def payments(rows, seed, share=0.01, distance=2.0, copies=1):
    """Fraud is a `share` of the rows, and lies `distance` deviations from the rest.

    Several noisy `copies` of the one feature make Naive Bayes overconfident.
    """
    random = np.random.default_rng(seed)
    is_fraud = random.random(rows) < share
    x = random.normal(size=rows) + distance * is_fraud
    columns = {f"x{n}": (x + random.normal(0, 0.2, rows)).round(3) for n in range(copies)}
    return pd.DataFrame(columns | {"y": np.where(is_fraud, "fraud", "ok")})


def loans(rows, seed, odds=1.0):
    """About 1% go bad. `odds` multiplies each one's odds of that, and leaves the features as they are."""
    random = np.random.default_rng(seed)
    x, other = random.normal(size=(2, rows)).round(3)
    is_bad = random.random(rows) < expit(np.log(odds) - 5.35 + 1.2 * x + 0.4 * other)
    return pd.DataFrame({"x": x, "other": other, "y": np.where(is_bad, "bad", "good")})


def sectors(rows, seed, classes=6):
    """The classes lie around a circle, and each overlaps its two neighbours."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    angles = 2 * np.pi * labels / classes
    x, z = random.normal([3 * np.cos(angles), 3 * np.sin(angles)]).round(3)
    return pd.DataFrame({"x": x, "z": z, "y": np.char.add("c", labels.astype(str))})


def with_outcomes(frame, seed=0, others=0, **shares):
    """Keeps this share of each named class's labels, and the share `others` of the other classes'."""
    is_kept = np.random.default_rng([seed, 1]).random(len(frame)) < frame.y.map(shares).fillna(others)
    return frame.assign(y=frame.y.where(is_kept))


def checker(classifier, trained_on, read=table):
    """Gives a function that checks some rows as one period, against the training rows."""
    past = read(trained_on)

    @cache
    def reference(weighted):
        return describe_reference(
            classifier, past, no_progress, cross_fit=True, trained_on=past, weighted=weighted
        )

    def check(frame):
        rows = CheckedRows.of(classifier, read(frame, rows_each=20_000))
        periods = Periods(np.zeros(len(frame), int), [None], [])
        (period,), _ = check_periods(classifier, reference(rows.weighted_sides), rows, periods, no_progress)
        return period

    return check


def is_alarm(period):
    return period.drifted or period.worse_than_expected
