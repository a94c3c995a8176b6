"""Made-up tables of the shapes that matter: correlated numbers, Zipf-distributed words, and a census."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

TARGET, FOLD = "y", "fold"


def with_folds(frame: pd.DataFrame) -> pd.DataFrame:
    """Both sides then test the very same rows."""
    return frame.assign(**{FOLD: np.random.default_rng(1).permutation(len(frame)) % 10})


def numbers(rows: int, columns: int = 50) -> pd.DataFrame:
    """Neighbouring columns correlate at 0.7, and each has its own unit and offset."""
    random = np.random.default_rng(0)
    values = random.standard_normal((columns, rows))
    for column in range(1, columns):
        values[column] = 0.7 * values[column - 1] + np.sqrt(1 - 0.7**2) * values[column]
    labels = random.random(rows) < special.expit(random.normal(0, 0.3, columns) @ values - 0.5)
    values = values * random.lognormal(1, 1, (columns, 1)) + random.normal(0, 10, (columns, 1))
    return pd.DataFrame(values.T.round(4)).add_prefix("x").assign(**{TARGET: labels.astype(np.int8)})


def articles(rows: int = 11_000, topics: int = 20, words: int = 120_000) -> pd.DataFrame:
    """A fifth of each text's words come from its topic's own ranking of the vocabulary."""
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(
        ["".join(random.choice(letters, 3 + int(np.log10(rank + 1)))) for rank in range(words)]
    )
    chances = 1 / np.arange(3, words + 3) ** 1.1
    labels, lengths = random.integers(topics, size=rows), random.lognormal(5, 0.9, rows).astype(int) + 5
    ranks = random.choice(words, lengths.sum(), p=chances / chances.sum())
    is_topical = (random.random(len(ranks)) < 0.2) & (ranks > 30)
    ranks = np.where(is_topical, (ranks + 97 * np.repeat(labels + 1, lengths)) % words, ranks)
    texts = [" ".join(each) for each in np.split(vocabulary[ranks], np.cumsum(lengths)[:-1])]
    return pd.DataFrame({"text": texts, TARGET: [f"topic {label}" for label in labels]})


def tickets(rows: int = 10_003, intents: int = 77) -> pd.DataFrame:
    """As many and as long as Banking77's. Half of each one's words, all real ones, are its intent's own."""
    random = np.random.default_rng(0)
    examples = pd.read_csv(Path(__file__).parent.parent / "examples/more_tickets.csv")
    words = np.unique(" ".join(examples.text).lower().split())
    own, labels = random.choice(words, (intents, 30)), np.arange(rows) % intents
    sizes = random.lognormal(1.6, 0.5, rows).astype(int) + 1
    texts = [
        " ".join(random.permutation([*random.choice(own[label], size), *random.choice(words, size)]))
        for label, size in zip(labels, sizes, strict=True)
    ]
    return pd.DataFrame({"text": texts, TARGET: [f"intent {label}" for label in labels]})


def census(rows: int = 32_561) -> pd.DataFrame:
    """Six numbers and eight categories, with as many levels as the Adult data set's."""
    random, frame = np.random.default_rng(0), numbers(rows, 6).drop(columns=TARGET).round(1)
    log_odds = ((frame - frame.mean()) / frame.std()).to_numpy() @ random.normal(0, 0.5, 6) - 1
    for column, levels in enumerate((9, 16, 7, 15, 6, 5, 2, 42)):
        codes = np.minimum(random.geometric(min(4 / levels, 0.6), rows), levels) - 1
        frame[f"c{column}"] = [f"level {code}" for code in codes]
        log_odds += random.normal(0, 0.5, levels)[codes]
    return frame.assign(**{TARGET: np.where(random.random(rows) < special.expit(log_odds), "high", "low")})


def scores(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    labels = random.random(rows) < 0.3
    return pd.DataFrame({"score": random.standard_normal(rows) + labels, TARGET: labels.astype(np.int8)})


def from_file(path: str) -> pd.DataFrame:
    """`FILE:TARGET`, where the file is a CSV."""
    file, _, target = path.rpartition(":")
    return pd.read_csv(file, keep_default_na=False, na_values=[""]).rename(columns={target: TARGET})
