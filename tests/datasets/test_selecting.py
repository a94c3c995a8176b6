import pytest

from tests.datasets.asking import cells, rows, select

FILE = b"""n;price;zip;day;grade;note
1;1,5;01234;31.01.2024;A;the first of them
2;2,5;56789;01.02.2024;b;and then another one
3;;99999;02.03.2024;C;a third text here
4;0;;;;
"""


@pytest.fixture(scope="module")
def sales(api):
    return api.upload(FILE)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"price": {"eq": "1,5"}}, [1]),
        ({"price": {"eq": -0.0}}, [4]),
        ({"price": {"ne": 1.5}}, [2, 4]),
        ({"price": {"gt": 0, "le": 2.5}, "n": {"lt": 2}}, [1]),
        ({"PRICE": {"missing": True}}, [3]),
        ({"zip": {"missing": False}}, [1, 2, 3]),
        ({"zip": {"in": [1234, "99999", "x"]}}, [1, 3]),
        ({"zip": {"ge": 9000}}, [2, 3]),
        ({"day": {"ge": "01.02.2024"}}, [2, 3]),
        ({"day": {"lt": "2024-02-01T01:00:00+01:00"}}, [1]),
        ({"day": {"in": ["2024-03-02"]}}, [3]),
        ({"grade": {"eq": " a"}}, [1]),
        ({"grade": {"le": "B"}}, [1, 2]),
        ({"note": {"ne": "a third text here"}}, [1, 2]),
    ],
)
def test_where_keeps_the_rows_that_pass_and_invert_the_others(api, sales, where, expected):
    assert cells(api, select(api, sales, where=where), "n") == expected
    assert cells(api, select(api, sales, where=where, invert=True), "n") == sorted(
        {1, 2, 3, 4} - set(expected)
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"where": {"n": {"like": 1}}}, 'no operator "like"'),
        ({"where": {"n": 1}}, '"eq"'),
        ({"where": {"n": {}}}, '"eq"'),
        ({"where": {"n": {"eq": None}}}, '"missing"'),
        ({"where": {"n": {"in": [1, None]}}}, '"missing"'),
        ({"where": {"n": {"eq": "NA"}}}, '"missing"'),
        ({"where": {"n": {"gt": "many"}}}, '"many" is not a number'),
        ({"where": {"day": {"gt": "soon"}}}, "not a date"),
        ({"where": {"nope": {"eq": 1}}}, '"nope"'),
        ({"where": {"n": {"gt": 9}}}, "None of the 4 rows"),
        ({"columns": ["nope"]}, '"nope"'),
        ({"fraction": 1.5}, "fraction"),
    ],
)
def test_a_selection_that_cannot_be_made_says_why(api, sales, body, words):
    assert words in api.refused(f"/datasets/{sales['id']}/select", **body)


def test_columns_come_in_the_order_asked_and_are_profiled_anew(api, sales):
    chosen = select(api, sales, columns=["grade", "N"], where={"price": {"ge": 1}}, name="chosen")
    assert rows(api, chosen) == [{"grade": "A", "n": 1}, {"grade": "b", "n": 2}]
    assert (chosen["name"], chosen["columns"][0]["distinct"], chosen["columns"][1]["mean"]) == (
        "chosen",
        2,
        1.5,
    )


def test_a_share_is_exact_and_repeatable_and_its_ids_stay_ids(api):
    table = api.upload({"n": range(200), "x": [1, 2] * 100, "y": list("ab") * 100})
    share = select(api, table, fraction=0.25)
    first, again, other = (
        cells(api, select(api, table, fraction=0.25, seed=seed), "n") for seed in (0, 0, 1)
    )
    assert len(first) == 50
    assert first == again != other
    assert sorted(first + cells(api, select(api, table, fraction=0.25, invert=True), "n")) == list(range(200))
    model = api.post("/models", dataset=share["id"], target="y", algorithm="naive_bayes")
    assert [each["name"] for each in model["features"]] == ["x"]
