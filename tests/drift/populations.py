"""Made-up populations to draw any number of rows from, for tests and for the simulation."""

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith.classifier.drift.comparing import compare_periods
from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.engine.progress import no_progress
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


def checker(classifier, trained_on):
    """Gives the movements of each period of some rows, each checked as if it were the only one."""
    reference = describe_reference(classifier, table(trained_on), no_progress, cross_fit=True)

    def check(frame):
        return compare_periods(
            classifier,
            reference,
            table(frame, rows_each=20_000),
            *(np.zeros(len(frame), kind) for kind in (int, bool)),
        )

    return check
