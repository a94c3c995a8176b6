"""`SqlWriter` writes a model's formula as SQL expressions, one for each number of a value."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import sqlglot
from sqlglot import exp

from oddsmith.classifier.portable.writer import Operand, Operation, Symbol, Writer, not_exportable
from oddsmith.engine.arrays import Floats
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import Column

ROWS = "t"
"""The query gives this alias to the user's table."""

_MOST_EXPRESSIONS = 500_000
# SQLite limits the depth of an expression and of its parser's stack, so long sums and long lists of cases
# are nested in groups of these sizes.
_TERMS_A_SUM, _CASES_A_LEVEL = 40, 8
# sqlglot cannot spell a time's seconds since 1970 in these dialects.
_EPOCH = {
    "sqlite": "(strftime('%s', cell) + (strftime('%f', cell) - strftime('%S', cell)))",
    "bigquery": "(UNIX_MICROS(TIMESTAMP(cell)) / 1e6)",
    "clickhouse": "toUnixTimestamp(cell)",
    "mysql": "TIMESTAMPDIFF(SECOND, '1970-01-01', cell)",
}
_ON_CONSTANTS: dict[Operation, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    ">=": operator.ge,
    "=": operator.eq,
    "min": min,
    "max": max,
    "exp": math.exp,
    "log": math.log,
}


@dataclass(frozen=True, eq=False, slots=True)
class SqlExpression:
    """An SqlExpression is a run of SQL text, constants and other expressions. Many others may use it."""

    parts: tuple["str | Scalar", ...]


Scalar: TypeAlias = SqlExpression | float


class SqlWriter(Writer):
    """An SqlWriter works out all that it can from constants. A Symbol's form is a list of Scalars."""

    def __init__(self, dialect: str) -> None:
        self._dialect, self._count = dialect, 0
        self._double = exp.DataType.build("double").sql(dialect)
        least, greatest = ("MIN", "MAX") if dialect == "sqlite" else ("LEAST", "GREATEST")
        self._functions = {"min": least, "max": greatest, "exp": "EXP", "log": "LN"}

    def name(self, text: str) -> str:
        return exp.to_identifier(_without_nul(text), quoted=True).sql(self._dialect)

    def string(self, text: str) -> str:
        return exp.Literal.string(_without_nul(text)).sql(self._dialect)

    def number(self, column: Column, markers: Sequence[float]) -> Symbol:
        if column.dimensions:
            raise not_exportable(
                f"Column {quoted(column.name)} holds vectors, which SQL has no common type for. Export the "
                'model as ONNX, or train it with that in "exclude".'
            )
        if column.type == "date":
            seconds = _EPOCH.get(self._dialect) or sqlglot.parse_one("TIME_TO_UNIX(cell)").sql(self._dialect)
            return Symbol(
                self, [self._new(f"CAST({seconds.replace('cell', self._cell(column))} AS {self._double})")]
            )
        cell = self._cell(column)
        x = self._new(f"CAST({cell} AS {self._double})")
        if self._dialect == "sqlite":  # it casts text that is no number, such as a CSV's empty cell, to 0
            x = self._new(f"CASE WHEN {cell} = CAST({cell} AS NUMERIC) THEN ", x, " END")
        if self._dialect in ("postgres", "duckdb"):  # these two store NaN, and order it above every number
            x = self._new("NULLIF(", x, ", 'NaN')")
        for marker in markers:
            x = self._new("NULLIF(", x, ", ", marker, ")")
        return Symbol(self, [x])

    def by_text(self, column: Column, values: Mapping[str, Floats], otherwise: Floats) -> Symbol:
        text = exp.DataType.build("text")
        cell = exp.cast(exp.var(self._cell(column)), text).sql(self._dialect)
        spelt = {self.string(each): value.tolist() for each, value in values.items() if "\0" not in each}

        def case(at: int, default: float) -> Scalar:
            cases = [
                (f" WHEN {each} THEN ", value[at]) for each, value in spelt.items() if value[at] != default
            ]
            if not cases:
                return default
            self._count += len(cases)
            whens = (part for each in cases for part in each)
            return self._new(f"CASE COALESCE({cell}, '')", *whens, " ELSE ", self.typed(default), " END")

        return Symbol(self, [case(*each) for each in enumerate(otherwise.tolist())])

    def apply(self, operation: Operation, *operands: Operand) -> Symbol:
        return Symbol(self, [self._scalar(operation, *each) for each in _side_by_side(operands)])

    def _scalar(self, operation: Operation, first: Scalar, *others: Scalar) -> Scalar:
        if operation == "where":
            if_true, if_false = others
            if isinstance(first, float) or if_true == if_false:
                return if_true if first else if_false
            return self._new("CASE WHEN ", first, " THEN ", if_true, " ELSE ", self.typed(if_false), " END")
        if operation == "is_missing":
            return self._new(first, " IS NULL")
        if isinstance(first, float) and all(isinstance(each, float) for each in others):
            return float(_ON_CONSTANTS[operation](first, *others))
        if operation in self._functions:
            return self._new(self._functions[operation], "(", *_between([first, *others], ", "), ")")
        (second,) = others
        match operation, first, second:
            case ("*", 0, _) | ("*", _, 0):
                return 0.0
            case ("+" | "-", _, 0) | ("*" | "/", _, 1):
                return first
            case ("+", 0, _) | ("*", 1, _):
                return second
        return self._new("(", first, f" {operation} ", second, ")")

    def piecewise(
        self, x: Symbol, cuts: Floats | None, formula: Callable[..., Operand], *tables: Floats
    ) -> Symbol:
        bounds = (np.arange(len(tables[0]), dtype=np.float64) if cuts is None else cuts).tolist()
        by_place = _side_by_side([formula(*rows) for rows in zip(*tables, strict=True)])
        return Symbol(self, [self._search(x.form[0], bounds, list(values)) for values in by_place])

    def _search(self, x: Scalar, cuts: list[float], values: list[Scalar]) -> Scalar:
        """Choose values[i], where cuts[i] is the first that x is not above, by a tree of cases."""
        if all(each == values[0] for each in values):
            return values[0]
        step = math.ceil(len(values) / _CASES_A_LEVEL)
        groups = [
            self._search(x, cuts[at : at + step], values[at : at + step])
            for at in range(0, len(values), step)
        ]
        whens = [
            (" WHEN ", x, " <= ", cut, " THEN ", each)
            for cut, each in zip(cuts[step - 1 :: step], groups[:-1], strict=False)
        ]
        return self._new(
            "CASE", *(part for each in whens for part in each), " ELSE ", self.typed(groups[-1]), " END"
        )

    def floor(self, x: Symbol) -> Symbol:
        return Symbol(self, [self._new("FLOOR(", x.form[0], ")")])

    def add_all(self, operands: Sequence[Operand]) -> Symbol:
        return Symbol(self, list(map(self._sum, _side_by_side(operands))))

    def _sum(self, scalars: Sequence[Scalar]) -> Scalar:
        constant = math.fsum(each for each in scalars if isinstance(each, float))
        terms: list[Scalar] = [each for each in scalars if isinstance(each, SqlExpression)]
        terms += [constant] if constant or not terms else []
        while len(terms) > 1:
            groups = (terms[at : at + _TERMS_A_SUM] for at in range(0, len(terms), _TERMS_A_SUM))
            terms = [self._new("(", *_between(group, " + "), ")") for group in groups]
        return terms[0]

    def dot(self, x: Symbol, matrix: Floats) -> Symbol:
        products = (
            [self._scalar("*", *pair) for pair in zip(x.form, weights, strict=True)]
            for weights in matrix.T.tolist()
        )
        return Symbol(self, list(map(self._sum, products)))

    def largest(self, x: Symbol) -> Symbol:
        return Symbol(self, [self._scalar("max", *x.form) if len(x.form) > 1 else x.form[0]])

    def first_true(self, conditions: Symbol) -> Symbol:
        *earlier, _ = conditions.form
        known = [each if isinstance(each, SqlExpression) else f"1 = {each:g}" for each in earlier]
        whens = (part for at, each in enumerate(known) for part in (" WHEN ", each, " THEN ", float(at)))
        return Symbol(self, [self._new("CASE", *whens, " ELSE ", float(len(earlier)), " END")])

    def take(self, x: Symbol, place: int) -> Symbol:
        return Symbol(self, [x.form[place]])

    def join(self, parts: Sequence[Symbol]) -> Symbol:
        return Symbol(self, [scalar for each in parts for scalar in each.form])

    def for_each_row(self, constants: Floats) -> Symbol:
        return Symbol(self, constants.tolist())

    def label(self, choice: Symbol, labels: Sequence[str]) -> SqlExpression:
        whens = (f" WHEN {at} THEN {self.string(each)}" for at, each in enumerate(labels))
        return self._new("CASE ", choice.form[0], *whens, " END")

    def typed(self, scalar: Scalar) -> Scalar:
        """Make a constant a double. Postgres would work a CASE of bare constants out in slow decimals."""
        return self._new("CAST(", scalar, f" AS {self._double})") if isinstance(scalar, float) else scalar

    def _cell(self, column: Column) -> str:
        # SQLite takes a quoted name that is no column for a string, unless it is qualified.
        return f"{ROWS}.{self.name(column.name)}"

    def _new(self, *parts: str | Scalar) -> SqlExpression:
        self._count += 1
        if self._count > _MOST_EXPRESSIONS:
            raise too_large_for_sql(f"over {_MOST_EXPRESSIONS:,} expressions")
        return SqlExpression(parts)


def too_large_for_sql(need: str) -> InvalidInputError:
    return not_exportable(
        f"A query of this model would have {need}, which is more than a database takes. Export it as ONNX."
    )


def _side_by_side(operands: Iterable[Operand]) -> list[tuple[Scalar, ...]]:
    """Return the operands' first numbers, then their second, and so on. A lone number goes with each."""
    forms = [each.form if isinstance(each, Symbol) else np.ravel(each).tolist() for each in operands]
    width = max(map(len, forms))
    return list(zip(*(each * width if len(each) == 1 else each for each in forms), strict=True))


def _between(scalars: Sequence[Scalar], separator: str) -> list[str | Scalar]:
    return [part for each in scalars for part in (separator, each)][1:]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise not_exportable(
            f"The name {quoted(text)} has a NUL character, which no query can hold. Rename it."
        )
    return text
