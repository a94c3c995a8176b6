import gzip
import re

import pytest

from oddsmith.errors import InvalidInputError, TooLargeError
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.tabular.schema import Column

COLUMNS = [Column("x", "number"), Column("y", "number"), Column("note", "text")]


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        (b"x,note\n1,hi", [{"x": "1", "note": "hi"}]),
        (b"Title\r\n\r\nX;other\r\n1,5;\r\n", [{"X": "1,5", "other": None}]),
        (b"x,note,\n,,\n\n2,Total,\n,,\n```\n", [{"x": None, "note": ""}, {"x": "2", "note": "Total"}]),
        (b"note\nhello, you\n\n5\n", [{"note": "hello, you"}, {"note": ""}, {"note": "5"}]),
        ('x\tnote\n1\t"é\nb"\n'.encode("utf-16"), [{"x": "1", "note": "é\nb"}]),
    ],
)
def test_each_row_sent_is_a_row(body, rows):
    assert read_rows(body, COLUMNS, 10, "Send fewer.")[0] == rows


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "empty"),
        (gzip.compress(b"x\n1\n", mtime=0), "gzipped"),
        (b"1,hi\n", "any of the columns"),
        (b"x,note\n", "no rows"),
    ],
)
def test_unusable_bodies(body, named):
    with pytest.raises(InvalidInputError, match=named):
        read_rows(body, COLUMNS, 10, "Send fewer.")


@pytest.mark.parametrize("line", [b"2,b,c", b"2"])
def test_a_line_of_the_wrong_width_has_an_error_and_its_first_cell(line):
    rows, _, errors = read_rows(b"x,note\n1,a\n" + line, COLUMNS, 10, "Send fewer.")
    assert rows == [{"x": "1", "note": "a"}, {"x": "2", "note": ""}]
    assert errors.keys() == {1}
    assert "line 3" in errors[1].detail


@pytest.mark.parametrize("body", [b"x;note\n2;a\n1,234;a\n", b"x;y\n2;2,5\n1.234;2\n"])
def test_a_number_that_may_have_the_other_decimal_mark_is_its_rows_error(body):
    errors = read_rows(body, COLUMNS, 10, "Send fewer.").errors
    assert errors.keys() == {1}
    assert re.match("Row 2, .* is ambiguous", errors[1].detail)


def test_a_guessed_encoding_is_told():
    warnings = read_rows("note\nŁódź\n".encode("cp1250"), COLUMNS, 10, "Send fewer.").warnings
    assert [warning.code for warning in warnings] == ["encoding_guessed"]


def test_too_many_rows():
    with pytest.raises(TooLargeError):
        read_rows(b"x\n1\n2\n3\n", COLUMNS, 2, "Send fewer.")


def test_short_rows_are_not_filled_out_to_millions_of_cells():
    short = b"1,2\n" * 2000
    assert (
        read_rows(b"x,y%b\n%b" % (b"," * 40_000, short), COLUMNS, 2000, "")[0]
        == [{"x": "1", "y": "2"}] * 2000
    )
    names = b",".join(b"c%d" % n for n in range(5000))
    with pytest.raises(InvalidInputError, match="line 2: the table has 5002 columns"):
        read_rows(b"x,y,%b\n%b" % (names, short), COLUMNS, 2000, "")


def test_blank_lines_are_passed_over_only_up_to_a_limit():
    assert len(read_rows(b"x,y\n" + b"\n\n1,2\n" * 10, COLUMNS, 10, "")[0]) == 10
    with pytest.raises(TooLargeError):
        read_rows(b"x,y\n" + b"\n" * 100 + b"1,2\n", COLUMNS, 10, "")
