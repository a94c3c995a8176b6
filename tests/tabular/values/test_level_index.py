import numpy as np
import pandas as pd
import pytest

from oddsmith.float32 import cuts_between_float32s, float32_forms
from oddsmith.tabular.values.level_index import LevelIndex

WIDE = repr(float(np.float32(0.1)))


@pytest.mark.parametrize(
    ("levels", "sent", "found"),
    [
        (["False", "True"], ["1", "1.0", "TRUE"], "True"),
        (["false", "maybe", "true"], ["0", "0.0"], "false"),
        (["0", "1", "unknown"], ["true", "1.0"], "1"),
        (["0", "1", "2", "more"], ["true"], None),
        (["01234", "56789"], ["1234", "1234.0"], "01234"),
        (["1234", "56789"], ["01234"], "1234"),
        (["007", "07"], ["7"], None),
        (["007", "7"], ["7"], "7"),
        (["07", "1.1", "x"], ["007", "1.10"], None),
        (
            ["012345678901234567891", "012345678901234567892"],
            ["12345678901234567892"],
            "012345678901234567892",
        ),
        (["0.1", "0.2"], [WIDE, "0.1000000015"], "0.1"),
        ([WIDE, "0.2"], ["0.1"], WIDE),
        (["0.1", "1700000100"], ["0.100000002", "1700000128"], None),
        (['["é", 1]', "[]"], ['[ "\\u00e9",1.0 ]'], '["é", 1]'),
        (['[{"a": 1, "b": 2}]'], ['[{"b":2,"a":1}]'], '[{"a": 1, "b": 2}]'),
        (['["a", "b"]'], ['["b", "a"]', "[", "[" * 5000, "1e999"], None),
    ],
)
@pytest.mark.parametrize("case_sensitive", [False, True])
def test_a_level_is_found_by_its_value_where_only_one_fits(levels, sent, found, case_sensitive):
    index = LevelIndex(levels, case_sensitive=case_sensitive)
    assert {index.find(each) for each in sent} == {found and levels.index(found)}


def decimals(singles):
    """(3, values): as numpy prints them, widened, and as pandas writes them in JSON."""
    rounded = pd.Series(singles).to_json(orient="values")[1:-1].split(",")
    return np.array([singles.astype(str).astype(float), singles.astype(float), np.array(rounded, float)])


SINGLES = np.unique(np.random.default_rng(0).uniform(-50, 50, 300).round(2).astype(np.float32))


def test_each_decimal_of_a_float32_knows_the_others():
    for forms in decimals(SINGLES).T.tolist():
        assert {float32_forms(form) for form in forms} == {frozenset(forms)}


@pytest.mark.parametrize("trained", range(3))
def test_no_cut_parts_a_float32_from_itself_or_moves_a_training_value(trained):
    sent = decimals(SINGLES)
    below, above = sent[trained, :-1], sent[trained, 1:]
    for cuts in (below, np.nextafter(above, -np.inf), below / 2 + above / 2):
        bins = cuts_between_float32s(cuts, below, above).searchsorted(sent)
        assert (bins == np.arange(len(SINGLES))).all()
