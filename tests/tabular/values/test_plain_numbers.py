"""Every fast path takes the same strings for plain numbers, and gives the values that Python does."""

import math
from itertools import product

import pyarrow as pa
import pytest

from oddsmith.errors import InvalidInputError
from oddsmith.tabular.column_types.number import NumberType
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import parse_number, parse_plain
from oddsmith.tabular.values.plain_numbers import read_plain

SHORT = ["".join(signs) for length in range(1, 6) for signs in product("7.e+-", repeat=length)]
TEXTS = [*SHORT, "1E5", "1e999", "-1e-999", "inf", "nan", "0x10", "1f", "1e5.0"]


def by_python(text):
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


@pytest.mark.parametrize("mark", [".", ","])
def test_one_cell(mark):
    for text in TEXTS:
        assert parse_plain(text.replace(".", mark), mark) == by_python(text), text


@pytest.mark.parametrize("mark", [".", ","])
def test_the_full_parser_and_the_array_agree(mark):
    numbers = {text.replace(".", mark): value for text in TEXTS if (value := by_python(text)) is not None}
    assert {text: parse_number(text).value(mark) for text in numbers} == numbers
    column = Column("x", "number", decimal=mark)
    assert NumberType().read_array(column, pa.array(list(numbers)), 0).to_pylist() == list(numbers.values())


def test_arrows_cast_takes_nothing_else():
    for text in TEXTS:
        # Below the first few cells, only the cast sees it.
        block = read_plain(pa.array(["1"] * 10 + [text]))
        assert (block and block.values[-1].as_py()) == by_python(text), text


@pytest.mark.parametrize("text", ["1e999", "0." + "1" * 500, "1_000"])
def test_an_array_refuses_what_one_cell_does(text):
    assert parse_plain(text, ".") is None
    with pytest.raises(InvalidInputError, match="Row 2"):
        NumberType().read_array(Column("x", "number"), pa.array(["1", text]), 0)
