"""Tables and steps that a cluster's workers can import."""

import os
import time
import uuid
from dataclasses import dataclass

import pyarrow as pa
from threadpoolctl import threadpool_info

from oddsmith.embedding.source import NO_ENCODERS
from oddsmith.errors import InvalidInputError


class _WithoutEncoders:
    def encoders(self, default, threads):
        return NO_ENCODERS


@dataclass
class Counting(_WithoutEncoders):
    """Each chunk is one row, which holds the chunk's number."""

    count: int
    columns = ()

    @property
    def chunk_sizes(self):
        return [1] * self.count

    def load(self, chunk, names):
        return chunk


@dataclass
class Batches(_WithoutEncoders):
    columns: list
    batches: list[pa.RecordBatch]

    @property
    def chunk_sizes(self):
        return [len(batch) for batch in self.batches]

    def load(self, chunk, names):
        return self.batches[chunk].select(names)


class Heavy:
    """A large step that tells which copy of it was called."""

    def __init__(self):
        self.weights = bytes(2**20)

    def __setstate__(self, state):
        self.copy = uuid.uuid4()

    def __call__(self, _):
        return self.copy


def process_id(_):
    return os.getpid()


def blas_threads(_):
    return {library["num_threads"] for library in threadpool_info()}


def leave_mark(folder, number):
    (folder / f"{number} {uuid.uuid4()}").touch()
    return number


def refuse_from(first, number):
    if number == first:
        time.sleep(0.2)  # later partitions fail sooner
    if number >= first:
        raise InvalidInputError("bad_cell", f"Partition {number} holds a secret.")
    return number
