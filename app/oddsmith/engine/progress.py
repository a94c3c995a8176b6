"""Long work reports its progress to a callback, which these functions share out among its steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]
"""A progress callback receives the share of the work that is done, from 0 to 1."""


def no_progress(share: float) -> None:
    """Ignore the progress of work that nobody is watching."""


def stage(progress: Progress, start: float, end: float) -> Progress:
    """Return the callback of a step that takes the whole work from the share `start` to the share `end`."""
    return lambda share: progress(start + share * (end - start))


def stages(progress: Progress, count: int) -> Iterator[Progress]:
    """Yield a callback for each of `count` equal steps that run one after another."""
    return (stage(progress, step / count, (step + 1) / count) for step in range(count))


def concurrent_stages(progress: Progress, count: int) -> list[Progress]:
    """Return a callback for each of `count` equal steps that may run at once."""
    shares = [0.0] * count

    def report(step: int, share: float) -> None:
        shares[step] = share
        progress(sum(shares) / count)

    return [partial(report, step) for step in range(count)]


def weighted_stages(progress: Progress, shares: Sequence[float]) -> list[Progress]:
    """Return a callback for each of some successive steps, whose work is in these proportions."""
    bounds = [total / sum(shares) for total in accumulate(shares, initial=0)]
    return [stage(progress, start, end) for start, end in pairwise(bounds)]
