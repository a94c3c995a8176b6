"""A Writer is the few operations in which a model's formula is written. SQL and ONNX each implement them.

A value has some numbers for each row, such as one for each class. As in numpy, a value of one number goes
with a value of any width, and an array is a value that is the same for all rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from oddsmith.engine.arrays import Floats
from oddsmith.errors import InvalidInputError
from oddsmith.tabular.schema import Column

Operation: TypeAlias = Literal[
    "+", "-", "*", "/", ">=", "=", "min", "max", "exp", "log", "is_missing", "where"
]


@dataclass(frozen=True, eq=False)
class Symbol:
    """A Symbol stands for a value that depends on the row. Its writer records any arithmetic on it."""

    writer: "Writer"
    form: Any
    """`form` is the writer's own handle on the value."""

    __array_ufunc__ = None  # so that an array leaves arithmetic with a Symbol to the Symbol

    def __add__(self, other: "Operand") -> "Symbol":
        return self.writer.apply("+", self, other)

    def __sub__(self, other: "Operand") -> "Symbol":
        return self.writer.apply("-", self, other)

    def __rsub__(self, other: "Operand") -> "Symbol":
        return self.writer.apply("-", other, self)

    def __mul__(self, other: "Operand") -> "Symbol":
        return self.writer.apply("*", self, other)

    def __truediv__(self, other: "Operand") -> "Symbol":
        return self.writer.apply("/", self, other)

    def __ge__(self, other: "Operand") -> "Symbol":
        return self.writer.apply(">=", self, other)

    __radd__, __rmul__ = __add__, __mul__


Operand: TypeAlias = Symbol | Floats | float


class Writer(ABC):
    """A Writer writes a formula down as it is worked out. A missing number stays missing in arithmetic."""

    @abstractmethod
    def number(self, column: Column, markers: Sequence[float]) -> Symbol:
        """Read a column of numbers, of dates as seconds since 1970, or of vectors. `markers` are missing."""

    @abstractmethod
    def by_text(self, column: Column, values: Mapping[str, Floats], otherwise: Floats) -> Symbol:
        """Look a column of strings up in `values`, which has "" for a missing value."""

    @abstractmethod
    def apply(self, operation: Operation, *operands: Operand) -> Symbol:
        """Apply an operation number by number, as the numpy function of that name would."""

    @abstractmethod
    def piecewise(
        self, x: Symbol, cuts: Floats | None, formula: Callable[..., Operand], *tables: Floats
    ) -> Symbol:
        """Give `formula` each table's row i, where i counts the rising `cuts` that lie below x.

        With no cuts, i is x itself, which must be a whole number.
        """

    @abstractmethod
    def floor(self, x: Symbol) -> Symbol:
        """Round down a number that is not missing."""

    @abstractmethod
    def add_all(self, operands: Sequence[Operand]) -> Symbol:
        """Add up many values, at least one of them a Symbol, without nesting the additions deeply."""

    @abstractmethod
    def dot(self, x: Symbol, matrix: Floats) -> Symbol:
        """Multiply each row's numbers by a (width, new width) matrix."""

    @abstractmethod
    def largest(self, x: Symbol) -> Symbol:
        """Return the largest of each row's numbers."""

    @abstractmethod
    def first_true(self, conditions: Symbol) -> Symbol:
        """Return the place of each row's first condition that holds, from 0. One of them must hold."""

    @abstractmethod
    def take(self, x: Symbol, place: int) -> Symbol:
        """Return one of each row's numbers."""

    @abstractmethod
    def join(self, parts: Sequence[Symbol]) -> Symbol:
        """Put values side by side, as one wider value."""

    @abstractmethod
    def for_each_row(self, constants: Floats) -> Symbol:
        """Give every row these numbers."""

    def where(self, condition: Symbol, if_true: Operand, if_false: Operand) -> Symbol:
        return self.apply("where", condition, if_true, if_false)

    def clip(self, x: Symbol, low: Floats | float, high: Floats | float) -> Symbol:
        return self.apply("min", self.apply("max", x, low), high)


def not_exportable(detail: str) -> InvalidInputError:
    return InvalidInputError("not_exportable", detail)
