import gzip

import pytest

from tests.tabular.tables import read, refusal

ROWS = [{"name": "a", "w": 1.5, "h": 2}, {"name": "b", "w": 3, "h": 4}]
BODY = "a,1.5,2\nb,3,4\n"
CLEAN = "name,w,h\n" + BODY


@pytest.mark.parametrize(
    ("file", "codes"),
    [
        (CLEAN, []),
        (CLEAN.replace(",", " | "), []),
        (CLEAN.replace(",", ", "), []),
        ('name   w\th\n  a  1.5  2\n"b"  3  4 \n', []),
        ("# name w h\na 1.5 2\nb 3 4\n", []),
        ("'name','w','h'\n'a',1.5,2\n'b',3,4\n", []),
        ("sep=;\nname;w;h\na;1,5;2\nb;3;4\n", []),
        ("name,w,h\na,1.5,2,\nb,3,4,\n", []),
        (",name,w,h,\n,a,1.5,2,\n \n,,,,\n,b,3,4,\n", []),
        ("Report, 2024\n\n" + CLEAN, ["rows_skipped"]),
        ("Exported,2024-01-31\nBy,me\n" + CLEAN, ["rows_skipped"]),
        ("# made today\n# by me\n" + CLEAN, ["rows_skipped"]),
        ("Item,Size,\n" + CLEAN, ["rows_skipped"]),
        ("Q1,Q2,Q3\n" + CLEAN, ["rows_skipped"]),
        ("name,w,h\n,kg,cm\n" + BODY, ["rows_skipped"]),
        ("name,w,h\nWhat is it?,How wide?,How high?\n" + BODY, ["rows_skipped"]),
        ("```csv\n" + CLEAN + "```\n", ["rows_skipped", "comments_skipped"]),
        (CLEAN + "Total,4.5,6\n\nSource: me\n", ["totals_row", "footer_skipped"]),
        ("name,w,h\na,1.5,2\nname,w,h\nb,3,4\n", ["repeated_header"]),
    ],
)
def test_the_same_table_however_laid_out(file, codes):
    table = read(file)
    assert (table.rows, table.codes) == (ROWS, codes)


@pytest.mark.parametrize(
    ("file", "names", "rows"),
    [
        ("1,2\n3,4\n", ["column_1", "column_2"], 2),
        ("sunny,no\nrain,yes\nsunny,yes\nrain,no\n", ["column_1", "column_2"], 4),
        ("sky,play\nrain,yes\nsunny,yes\nrain,no\n", ["sky", "play"], 3),
        ("text,spam\nwin a big prize now,spam\nsee you at noon,ham\n", ["text", "spam"], 2),
        ("0,1,2\n0.5,1.5,2\n", ["0", "1", "2"], 1),
        ("land,2019,2020\nFR,1,2\nDE,3,5\n", ["land", "2019", "2020"], 2),
        (",a\n0,x\n1,y\n", ["column_1", "a"], 2),
        ('"x" "y"\n"1" 2 "a"\n"2" 3 "b"\n', ["column_1", "x", "y"], 2),
        ("# of rooms,y\n1,a\n2,b\n", ["# of rooms", "y"], 2),
        ('a,a," b\nc ",a_2\n1,2,3,4\n', ["a", "a_3", "b c", "a_2"], 1),
        ("age,y\ntwelve,a\n1,a\n2,b\n3,b\n", ["age", "y"], 4),
        ("a,b,c\n1,,\n,,x\n3,4,y\n5,,\n", ["a", "b", "c"], 4),
        ("price\n1,5\n2,5\n", ["price"], 2),
        ("y,1,2\n" + "a,5,7\nb,3,1\n" * 2, ["y", "1", "2"], 4),
        ("missing,y\n" + "5,a\n3,b\n" * 2, ["missing", "y"], 4),
        ("text\nhello, you\ngood day\nso long\n", ["text"], 3),
    ],
)
def test_headers(file, names, rows):
    table = read(file)
    assert (table.names, table.summary.row_count) == (names, rows)


def test_options_override_the_layout():
    assert read(BODY, columns="name,w,h").rows == ROWS
    assert read(CLEAN, header=False).summary.row_count == 3
    assert read("x,y,z\n1,2,3\n" + CLEAN, skip_rows=2).rows == ROWS
    assert read("name,w,h\n,kg,cm\n" + BODY, header=True, skip_rows=0).summary.row_count == 3
    assert read(CLEAN.replace(",", "~"), delimiter="~").rows == ROWS


def test_a_total_that_is_no_sum_is_kept():
    table = read(CLEAN + "Total,7,8\n")
    assert (table.summary.row_count, table.codes) == (3, ["possible_totals_row"])


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        ('"a ""b"",\r\nc"', 'a "b",\r\nc'),
        ('5" disk', '5" disk'),
        ('"Hi" she said', '"Hi" she said'),
        ('"say "hi", then go"', None),
        ('"say "hi" and go"', 'say "hi" and go'),
        ('"say \\"hi\\""', 'say "hi"'),
        ('"' + "a, b\n" * 500_000 + '"', "a, b\n" * 500_000),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_quotes(written, cell):
    file = f"x,y\n{written},1\nplain,2\n"
    if cell is None:
        assert "line 2" in refusal(file)
    else:
        assert read(file, types="x:text").cells("x") == [cell, "plain"]


def test_quotes_between_tabs_may_be_mere_text():
    table = read('y\ttext\na\t"I said\nb\tnothing\na\tat all"\n')
    assert table.cells("text") == ['"I said', "nothing", 'at all"']


def test_rows_between_two_stray_quotes_are_pointed_out():
    assert read('x,y\n"stray,1\nlost,2\n5",3\nfine,4\n').codes == ["rows_inside_a_cell"]


def test_a_short_row_is_pointed_out():
    assert "line 3" in read("x,y\n1,a\n2\n3,b\n").warning("short_rows")


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("fault", ["3,a,surplus", '"never closed,b'])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_fault_far_down_names_its_line(fault, line_end):
    file = "Title\n\nx,y\n" + '1,"two\nlines"\n' * 300 + fault + "\n4,b\n"
    assert "line 604" in refusal(file.replace("\n", line_end))


@pytest.mark.parametrize(
    ("file", "options", "named"),
    [
        (b" \n", {}, "empty"),
        (b"x,y1,a2,b", {}, "--data-binary"),
        (b"%PDF-1.7\n", {}, "PDF"),
        (b"<!DOCTYPE html>\n<p>\n", {}, "web page"),
        (bytes(range(256)), {}, "format"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "gzip"),
    ],
)
def test_unusable_files(file, options, named):
    assert named in refusal(file, **options)


@pytest.mark.parametrize("blocks", ["one", "tiny"])
@pytest.mark.parametrize(
    ("footer", "row_count", "codes"),
    [
        (",15,150\n", 5, ["totals_row"]),
        ("Total,15,150\nAverage,3,30\nMax,5,50\n", 5, ["totals_row"] * 3),
        ("Mean,3,30\n", 5, ["totals_row"]),
        (",6,60\nTotal,21,210\n", 6, ["totals_row"]),
        (",15,\n", 6, ["possible_totals_row"]),
        ("a Total,15,150\nb,1,1\n", 7, ["possible_totals_row"]),
        (",15,7\n", 6, []),
        ("Max,5,50\n", 6, []),
    ],
)
def test_rows_that_sum_up_the_others(request, blocks, footer, row_count, codes):
    if blocks == "tiny":
        request.getfixturevalue("tiny_blocks")
    table = read("name,w,h\n" + "".join(f"a,{row},{row}0\n" for row in range(1, 6)) + footer)
    assert (table.summary.row_count, table.codes) == (row_count, codes)


def test_the_last_row_of_a_truth_table_is_no_total():
    table = read("p,q,y\n0,0,no\n0,0,no\n0,0,no\n0,1,no\n1,0,no\n1,1,\n")
    assert (table.summary.row_count, table.codes) == (6, [])


@pytest.mark.parametrize(
    "file",
    [
        " name | w | h\n------+---+--\n a | 1.5 | 2\n b | 3 | 4\n(2 rows)\n",
        "+---+---+---+\n| name | w | h |\n+---+---+---+\n| a | 1.5 | 2 |\n| b | 3 | 4 |\n+---+---+---+\n",
        ",w,h\n,mean,mean\nname,,\n" + BODY,
        "name,w,\n,Open-Ended Response,h\n" + BODY,
        "\ufeffname,w,h\na,1.5,2\n\ufeffname,w,h\nb,3,4\n",
        CLEAN + "\x1a",
    ],
)
def test_what_programs_write_around_a_table(file):
    assert read(file).rows == ROWS


def test_names_come_from_below_their_groups_and_from_beside_them():
    assert read("name,Sizes,\n,width,height\n" + BODY).names == ["name", "width", "height"]


def test_weka_quotes_only_some_cells():
    table = read("n,said\n1,'well, it\\'s me'\n2,no\n3,yes\n")
    assert table.cells("said") == ["well, it's me", "no", "yes"]


@pytest.mark.parametrize(
    ("file", "codes"),
    [
        ("a~b\n1~x\n2~y\n", ["one_column"]),
        ('"a,b"\n"1,x"\n"2,y"\n', ["one_column"]),
        ("name      age\nAnn Lee    23\nBo Di Cy   45\n", ["one_column"]),
        ("time\n10:30\n11:45\n", []),
    ],
)
def test_one_column_that_looks_like_several_is_pointed_out(file, codes):
    assert read(file).codes == codes
