"""This module holds the code that runs on a cluster's workers, and the values that travel to and from them.

Values cross as plain pickles, which Dask does not look into. Its own format would leave arrays wherever they
lay in a message, and numpy adds up a misaligned array in another order, which changes the last bits.
"""

import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import version
from typing import Any, Generic, Self, TypeAlias, TypeVar

from tblib import pickling_support
from threadpoolctl import threadpool_limits

from oddsmith.errors import BusyError

Content = TypeVar("Content")

Leaves: TypeAlias = tuple[Any, ...]
"""Leaves are one partition's inputs to an Expression, such as its chunk's number or a KeptValue."""


@dataclass(frozen=True)
class Expression:
    """An Expression is a deferred call of `step` on its operands. An operand of None takes the next leaf."""

    step: Callable[..., Any]
    operands: "tuple[Expression | None, ...]"


@dataclass(frozen=True)
class KeptValue:
    """A KeptValue refers to one value that an earlier task computed and left on a worker."""

    task: str
    index: int


@dataclass(frozen=True)
class Pickled(Generic[Content]):
    """A Pickled value travels as bytes. It is loaded once where it arrives, however many tasks use it."""

    data: bytes

    @classmethod
    def of(cls, content: Content) -> Self:
        return cls(pickle.dumps(content, protocol=5))

    @cached_property
    def content(self) -> Content:
        content: Content = pickle.loads(self.data)
        return content

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.data,)

    def __sizeof__(self) -> int:
        return len(self.data)


@dataclass(frozen=True)
class TaskResult:
    """A TaskResult holds a task's values up to its first error, and that error.

    A task never raises, since Dask would log the error's message, which may quote users' cells.
    """

    values: list[Any]
    error: Exception | None = None

    def __iter__(self) -> Iterator[Any]:
        yield from self.values
        if self.error is not None:
            raise self.error

    def __reduce__(self) -> tuple[Callable[[bytes], "TaskResult"], tuple[bytes]]:
        return _unpack_result, (pickle.dumps((self.values, self.error), protocol=5),)

    def __sizeof__(self) -> int:
        """Return the size of the values, by which Dask decides what to move, and when to spill to disk."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(self.values, protocol=5, buffer_callback=buffers.append)
        return len(skeleton) + sum(buffer.raw().nbytes for buffer in buffers)


def _unpack_result(data: bytes) -> TaskResult:
    return TaskResult(*pickle.loads(data))


def compute(
    releases: str,
    expression: Pickled[Expression | None],
    partitions: Pickled[Sequence[Leaves]],
    earlier: Mapping[str, TaskResult],
) -> TaskResult:
    """Evaluate an expression for each of a batch's partitions. This is the function that a Dask task runs."""
    values = []
    try:
        _prepare_worker(releases)
        for leaves in partitions.content:
            inputs = (_look_up(leaf, earlier) for leaf in leaves)
            values.append(_evaluate(expression.content, inputs))
    except Exception as error:
        pickling_support.install(error)  # with its traceback, for the job's log
        return TaskResult(values, error)
    return TaskResult(values)


def without_values(result: TaskResult) -> TaskResult:
    return TaskResult([], result.error)


def _evaluate(expression: Expression | None, leaves: Iterator[Any]) -> Any:
    if expression is None:
        return next(leaves)
    return expression.step(*[_evaluate(operand, leaves) for operand in expression.operands])


def _look_up(leaf: Any, earlier: Mapping[str, TaskResult]) -> Any:
    # A value that was lost with its worker is computed again, and may fail the second time.
    return list(earlier[leaf.task])[leaf.index] if isinstance(leaf, KeptValue) else leaf


@cache
def installed_releases() -> str:
    """Name the versions of Python and of every package that can change a result."""
    packages = [f"{name} {version(name)}" for name in ("oddsmith", "numpy", "scipy", "pyarrow")]
    return ", ".join([f"Python {sys.version_info.major}.{sys.version_info.minor}", *packages])


@cache
def _prepare_worker(releases: str) -> None:
    """Refuse a worker whose versions differ from the service's, and limit its BLAS to one thread."""
    if releases != installed_releases():
        raise unavailable(f"A worker has {installed_releases()}, but the service has {releases}")
    import_module("scipy.linalg")  # it brings a BLAS of its own, and only loaded ones can be limited
    threadpool_limits(1)


def unavailable(fault: str) -> BusyError:
    return BusyError(
        "cluster_unavailable",
        f"{fault}. Mend the Dask cluster, or unset ODDSMITH_DASK_SCHEDULER; then send a new request.",
    )
