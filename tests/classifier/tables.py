"""Tables held in memory, in partitions of any size, and short ways to train on them."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from oddsmith.classifier import training
from oddsmith.classifier.chunked import ChunkedTable
from oddsmith.classifier.in_memory import HeldChunks
from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.validation import cross_validation
from oddsmith.embedding.encoder import Embeddings
from oddsmith.embedding.source import EncoderId, EncoderSource
from oddsmith.engine.threads import LocalResources, MemoryBudget, ThreadedPartitions
from oddsmith.tabular.ingest.table import read_in_memory
from oddsmith.tabular.options import Limits, ReadOptions
from tests.tabular.tables import read

NB, LR = "naive_bayes", "logistic_regression"
POOLS = {threads: ThreadPoolExecutor(threads) for threads in (1, 3)}


class Synonyms(EncoderSource):
    """Has the encoder "synonyms", to which words mean the same if they start with the same two letters."""

    def known(self):
        return [EncoderId("synonyms", "0" * 64, dimensions=8, max_tokens=100)]

    def encode(self, encoder, texts, first_row, progress=None):
        sums = np.array([sum(_meaning(word[:2]) for word in text.split()) for text in texts])
        vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return Embeddings(vectors.astype(np.float32), *np.zeros((2, len(texts)), bool))


@lru_cache(1024)
def _meaning(stem):
    return np.random.default_rng(list(stem.encode())).normal(size=8)


def table(frame, *, rows_each=10**9, threads=1, memory=2**30, default_encoder=None):
    """A column named "text", "vector" or "sparse" has that type, whatever its cells."""
    frame = pd.DataFrame(frame)
    types = ",".join(f"{name}:{name}" for name in ("text", "vector", "sparse") if name in frame)
    columns, whole = _read_csv(frame.to_csv(index=False), types)
    chunks = HeldChunks(columns, whole.to_batches(rows_each))
    return on_threads(chunks, threads, memory, encoders=Synonyms(default_encoder))


def on_threads(chunks, threads=1, memory=2**30, **encoders):
    resources = LocalResources(POOLS[threads], threads, MemoryBudget(memory))
    return ChunkedTable(chunks, ThreadedPartitions(resources, len(chunks.chunk_sizes), int), **encoders)


@lru_cache(256)
def _read_csv(text, types):
    """Reading a small table takes longer than training on it, and the laws read each one many times."""
    options = ReadOptions(format="csv", delimiter=",", header=True, types=types)
    summary, batches = read_in_memory(text.encode(), options, Limits())
    return summary.columns, pa.Table.from_batches(batches)


def uploaded(file, **options):
    found = read(file if isinstance(file, (str, bytes)) else json.dumps(file), **options)
    return on_threads(HeldChunks(found.summary.columns, found.chunks))


def as_table(source):
    return source if isinstance(source, ChunkedTable) else table(source)


def train(source, algorithm, **recipe):
    return training.train(as_table(source), Recipe(**{"target": "y", "algorithm": algorithm} | recipe))


def cross_validate(source, algorithm, resampling=None, train_sizes=None, **recipe):
    method = resampling and TypeAdapter(Resampling).validate_python(resampling)
    recipe = Recipe(**{"target": "y", "algorithm": algorithm} | recipe)
    return cross_validation.cross_validate(as_table(source), recipe, method, train_sizes)


def held_out(result):
    """(rows, classes) posteriors, in row order."""
    return np.exp(result.outcomes.log_posteriors.T[np.argsort(result.outcomes.rows)])


def records(frame):
    frame = pd.DataFrame(frame)
    rows = frame.to_numpy(object, na_value=None).tolist()
    return [dict(zip(frame.columns, row, strict=True)) for row in rows]


def predict(classifier, *rows, **options):
    return Predictor(classifier, Synonyms()).predict(rows, **options)[0]


def posteriors(classifier, frame):
    return np.array([list(each["posteriors"].values()) for each in predict(classifier, *records(frame))])


def evaluated(effect, frame):
    """What an effect's points say of each row, read as the manual says: by level, or by interpolation."""
    points = effect.points()
    heights = np.array([point["log_odds"] for point in points])
    axes = [[point["at"][0] for point in points]]
    if len(effect.features) == 2:
        axes = [list(dict.fromkeys(point["at"][axis] for point in points)) for axis in (0, 1)]
    heights = heights.reshape([len(values) for values in axes])

    def shares(values, cell):
        if cell is not None and "Monday" in values:
            return np.isin(values, pd.Timestamp(cell).strftime("%A %H:00 %B").split())
        if cell is None or isinstance(values[0], str):
            spelt = cell if cell is None or isinstance(cell, str) else f"{cell:g}"
            return np.eye(len(values))[values.index(spelt)]
        knots = [value for value in values if value is not None]
        position = knots.index(cell) if cell in knots else np.interp(cell, knots, range(len(knots)))
        return np.maximum(1 - abs(position - np.arange(len(values))), 0)

    def at(row):
        found = heights
        for values, name in zip(axes, effect.features, strict=True):
            found = shares(values, row[name]) @ found
        return found

    return np.array([at(row) for row in records(frame)])


def codes(warnings):
    return {warning["code"] if isinstance(warning, dict) else warning.code for warning in warnings}


def mixed(seed=0, rows=60, classes=3, gaps=0.1):
    """A column of every kind, each leaning a little towards the class."""
    return _mixed(seed, rows, classes, gaps).copy()


@lru_cache(256)
def _mixed(seed, rows, classes, gaps):
    random = np.random.default_rng(seed)
    label = random.permutation(np.arange(rows) % classes)
    frame = pd.DataFrame(
        {
            "size": (random.normal(label, 1.5) * 10).round(3),
            "weight": random.lognormal(label / 3).round(3),
            "visits": random.poisson(1 + label),
            "clicks": random.poisson(3 - label / 2),
            "flag": (random.random(rows) < 0.3 + label / 5).astype(int),
            "kind": [f"k{min(random.geometric(0.5) + each, 7)}" for each in label],
            "text": [
                " ".join(f"w{word + each}" for word in random.zipf(1.5, random.integers(1, 9)))
                for each in label
            ],
        }
    )
    return frame.mask(random.random(frame.shape) < gaps).assign(y=[f"c{each}" for each in label])
