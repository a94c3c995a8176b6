"""Shares the cores among all the texts that a process is encoding, whoever asked for them.

A batch takes about half the time of its texts one by one. It holds only texts of one length, since then
nothing is padded: no work is wasted, and no text's arithmetic depends on its neighbours.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tokens: TypeAlias = list[int]
Vectors: TypeAlias = NDArray[np.float32]

# More would save no time, and would keep other requests waiting for longer.
_TOKENS_A_BATCH = 512


class _Waiting(NamedTuple):
    texts: list[Tokens]
    result: Future[Vectors]


class Batcher:
    """`run` takes (texts, tokens) ids to (texts, dimensions) vectors. Any thread may call `map`."""

    def __init__(self, run: Callable[[NDArray[np.int64]], Vectors], threads: int) -> None:
        self._run, self._threads = run, threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="encoder")
        self._waiting: list[_Waiting] = []
        self._lock = threading.Lock()

    def map(self, texts: Sequence[Tokens]) -> Iterator[tuple[list[int], Vectors]]:
        """Some of the texts' places at a time, with their vectors.

        A caller has only a few batches waiting at once, so a short request does not queue behind a long one.
        """
        running: deque[tuple[list[int], Future[Vectors]]] = deque()
        for places in _batches(texts):
            running.append((places, self._submit([texts[place] for place in places])))
            if len(running) > self._threads:
                oldest, result = running.popleft()
                yield oldest, result.result()
        for places, result in running:
            yield places, result.result()

    def _submit(self, texts: list[Tokens]) -> Future[Vectors]:
        waiting = _Waiting(texts, Future())
        with self._lock:
            self._waiting.append(waiting)
        self._pool.submit(self._run_oldest)
        return waiting.result

    def _run_oldest(self) -> None:
        if not (batch := self._take()):
            return
        try:
            vectors = self._run(np.array([text for each in batch for text in each.texts], np.int64))
        except Exception as error:
            for each in batch:
                each.result.set_exception(error)
            return
        for each in batch:
            each.result.set_result(vectors[: len(each.texts)])
            vectors = vectors[len(each.texts) :]

    def _take(self) -> list[_Waiting]:
        """The oldest, and any others of its length that fit beside it. An earlier turn may have taken all."""
        with self._lock:
            batch, rest = self._waiting[:1], list[_Waiting]()
            for each in self._waiting[1:]:
                length = len(batch[0].texts[0])
                tokens = length * sum(len(taken.texts) for taken in (*batch, each))
                (batch if len(each.texts[0]) == length and tokens <= _TOKENS_A_BATCH else rest).append(each)
            self._waiting = rest
        return batch


def _batches(texts: Sequence[Tokens]) -> Iterator[list[int]]:
    def length_at(place: int) -> int:
        return len(texts[place])

    for length, run in groupby(sorted(range(len(texts)), key=length_at), length_at):
        places, step = list(run), max(_TOKENS_A_BATCH // length, 1)
        yield from (places[start : start + step] for start in range(0, len(places), step))
