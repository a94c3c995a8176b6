"""Batch all the texts that a process is encoding, whichever request or job they come from.

A full batch takes about half as long as its texts would one by one, as long as little of it is padding.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

TokenIds: TypeAlias = list[int]
Vectors: TypeAlias = NDArray[np.float32]

# A larger batch would save no time, and would keep other requests waiting for longer.
_TOKENS_A_BATCH = 512
# Two batches are joined if that adds at most this many tokens of padding, since it saves one run.
_PADDING_A_RUN_SAVED = 5


class _Waiting(NamedTuple):
    """A _Waiting holds some queued texts of one length, and the future for their vectors."""

    texts: list[TokenIds]
    result: Future[Vectors]

    @property
    def length(self) -> int:
        return len(self.texts[0])


class TextBatcher:
    """A TextBatcher runs an encoder on a pool of threads, and joins the texts of different callers.

    `run` turns texts into their (texts, dimensions) vectors. Unless `may_pad` is set, it is given only texts
    of one length at a time. Any thread may call `map`.
    """

    def __init__(self, run: Callable[[Sequence[TokenIds]], Vectors], threads: int, *, may_pad: bool) -> None:
        self._run, self._threads, self._most_padding = run, threads, _PADDING_A_RUN_SAVED * may_pad
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="encoder")
        self._waiting: list[_Waiting] = []
        self._lock = threading.Lock()

    def map(self, texts: Sequence[TokenIds]) -> Iterator[tuple[list[int], Vectors]]:
        """Encode the texts a batch at a time, and yield each batch's positions in `texts` and its vectors.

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

    def _submit(self, texts: list[TokenIds]) -> Future[Vectors]:
        waiting = _Waiting(texts, Future())
        with self._lock:
            self._waiting.append(waiting)
        self._pool.submit(self._run_oldest)
        return waiting.result

    def _run_oldest(self) -> None:
        if not (batch := self._take()):
            return
        try:
            vectors = self._run([text for each in batch for text in each.texts])
        except Exception as error:
            for each in batch:
                each.result.set_exception(error)
            return
        for each in batch:
            each.result.set_result(vectors[: len(each.texts)])
            vectors = vectors[len(each.texts) :]

    def _take(self) -> list[_Waiting]:
        """Dequeue the oldest texts, if any are left, and those of a similar length that can join them."""
        with self._lock:
            batch = self._waiting[:1]
            for other in sorted(self._waiting[1:], key=lambda each: abs(each.length - batch[0].length)):
                apart, joined = _padded_size(batch) + _padded_size([other]), _padded_size([*batch, other])
                if joined <= min(apart + self._most_padding, _TOKENS_A_BATCH):
                    batch.append(other)
            taken = {each.result for each in batch}
            self._waiting = [each for each in self._waiting if each.result not in taken]
        return batch


def _padded_size(batch: Sequence[_Waiting]) -> int:
    return max(each.length for each in batch) * sum(len(each.texts) for each in batch)


def _batches(texts: Sequence[TokenIds]) -> Iterator[list[int]]:
    def length_at(place: int) -> int:
        return len(texts[place])

    for length, run in groupby(sorted(range(len(texts)), key=length_at), length_at):
        places, step = list(run), max(_TOKENS_A_BATCH // length, 1)
        yield from (places[start : start + step] for start in range(0, len(places), step))
