"""Random tables, saved in random ways by other libraries, read back the same."""

import csv
import gzip
import io
import json
import random
from datetime import date, timedelta

import openpyxl
import pytest

from tests.tabular.tables import read

LEVELS = ["Zürich", "Na", "None", "a, b", 'the "best"', "x;y", "p|q", "it's"]
WORDS = ["one", "two,", '"three"', "fünf;", "six\nseven", "8", "€9", "ten\r\neleven", "a\tb"]
MAKERS = {
    "whole": lambda rng: rng.randint(-50_000, 50_000),
    "fraction": lambda rng: rng.randint(-999_999, 999_999) + rng.choice([0.5, 0.25]),
    "level": lambda rng: rng.choice(LEVELS),
    "code": lambda rng: f"0{rng.randint(1000, 9999)}",
    "text": lambda rng: " ".join(rng.choices(WORDS, k=rng.randint(4, 9))),
    "day": lambda rng: date(2020, rng.randint(1, 12), 13) + timedelta(rng.randint(0, 14)),
}


def random_table(rng):
    kinds = ["fraction", *rng.choices(list(MAKERS), k=rng.randint(1, 5))]
    rng.shuffle(kinds)
    names = [f"{kind} {'abcdef'[place]}" for place, kind in enumerate(kinds)]
    rows = [[MAKERS[kind](rng) for kind in kinds] for _ in range(rng.randint(8, 40))]
    for row in rng.sample(rows, 3):
        row[rng.randrange(len(row))] = None
    return names, rows


def decorated(rng, names, rows):
    """With what people put around a table."""
    blank = [None] * len(names)
    above = rng.choice([[], [], [["Quarterly report"], []], [["Quarterly report", *blank[1:]], blank]])
    body = list(rows)
    if rng.random() < 0.3:
        body.insert(rng.randrange(len(body)), rng.choice([[], blank]))
    return [*above, names, *body, *rng.choice([[], [], [blank, blank], [[], ["Source: our own survey"]]])]


def as_csv(rng, names, rows):
    delimiter = rng.choice(",;\t|")
    marks = str.maketrans(".,", ",.") if delimiter != "," and rng.random() < 0.5 else {}
    grouping, day = rng.choice(["", ","]), rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])

    def spelled(cell):
        if isinstance(cell, (int, float)):
            return format(cell, grouping).translate(marks)
        return cell.strftime(day) if isinstance(cell, date) else cell

    quoting, line_end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n", "\r"])
    lines = []
    for row in decorated(rng, names, rows):
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(map(spelled, row))
        lines.append(line.getvalue().removesuffix("\r\n"))
    text = line_end.join(lines) + rng.choice([line_end, ""])
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def as_json(rng, names, rows):
    objects = [dict(zip(names, row, strict=True)) for row in rows]
    options = {"default": str, "ensure_ascii": rng.random() < 0.5}
    if rng.random() < 0.3:
        return "\n".join(json.dumps(row, **options) for row in objects).encode()
    return json.dumps(
        rng.choice([objects, {"rows": objects}]), indent=rng.choice([None, 2]), **options
    ).encode()


def as_xlsx(rng, names, rows):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    if rng.random() < 0.5:
        sheet.append(["Read me first"])
        sheet = workbook.create_sheet()
    margin = [None] * rng.randint(0, 2)
    for row in decorated(rng, names, rows):
        sheet.append(margin + row)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


@pytest.mark.parametrize(("save", "count"), [(as_csv, 150), (as_json, 30), (as_xlsx, 20)])
@pytest.mark.parametrize("blocks", ["one block", "tiny blocks"])
def test_a_table_reads_back(save, count, blocks, request):
    if blocks == "tiny blocks":
        request.getfixturevalue("tiny_blocks")
        count //= 3
    for seed in range(count):
        rng = random.Random(seed)
        names, rows = random_table(rng)
        if save is as_xlsx:  # XML turns CRLF into LF.
            rows = [
                [cell.replace("\r", "") if isinstance(cell, str) else cell for cell in row] for row in rows
            ]
        file = save(rng, names, rows)
        expected = [dict(zip(names, row, strict=True)) for row in json.loads(json.dumps(rows, default=str))]
        assert read(gzip.compress(file) if rng.random() < 0.2 else file).rows == expected, f"seed {seed}"
