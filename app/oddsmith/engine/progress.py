"""How long work tells whoever waits for it how far it has come."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Protocol


class Progress(Protocol):
    def __call__(self, share: float, /) -> None:
        """Hears what share of the work, from 0 to 1, is done."""


def no_progress(share: float) -> None:
    """The progress of work that nobody is watching."""


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that takes the whole from `start` to `end`."""
    return lambda share: progress(start + share * (end - start))


def stages(progress: Progress, count: int) -> Iterator[Progress]:
    """The progress of each of so many equal steps."""
    return (stage(progress, step / count, (step + 1) / count) for step in range(count))


def concurrent_stages(progress: Progress, count: int) -> list[Progress]:
    """The progress of each of so many equal steps that may run at once."""
    shares = [0.0] * count

    def report(step: int, share: float) -> None:
        shares[step] = share
        progress(sum(shares) / count)

    return [partial(report, step) for step in range(count)]


def weighted_stages(progress: Progress, shares: Sequence[float]) -> list[Progress]:
    """The progress of steps whose work is in these proportions."""
    bounds = [total / sum(shares) for total in accumulate(shares, initial=0)]
    return [stage(progress, start, end) for start, end in pairwise(bounds)]
