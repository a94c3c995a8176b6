"""No model that learned nothing is handed over in silence: text, counts, rare classes and names."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from oddsmith.classifier import training
from oddsmith.classifier.persistence.document import from_document, to_document
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection import budget
from oddsmith.classifier.task.frequency_tables import is_table_of_counts, with_counts_divided
from oddsmith.classifier.task.opening import open_task
from tests.classifier.tables import LR, NB, codes, cross_validate, posteriors, table, train

pytestmark = pytest.mark.slow

SCRIPTS = {
    "Chinese": 0x4E00,
    "Japanese": 0x3041,
    "Thai": 0x0E01,
    "Lao": 0x0E99,
    "Tibetan": 0x0F49,
    "Burmese": 0x1000,
    "Khmer": 0x1780,
}


def accuracy(model, frame):
    found = np.array(model.classes)[posteriors(model, frame.drop(columns="y")).argmax(axis=1)]
    return (found == frame.y).mean()


def unspaced(first, rows=160, length=12, latin=""):
    """Both classes use the same letters equally often, and each has a pair of its own."""
    random, letters = np.random.default_rng(0), [chr(first + step) for step in range(25)]
    pairs = [letters[0] + letters[1], letters[1] + letters[0]]
    noise = ["".join(random.choice(letters[2:], length - 2)) for _ in range(rows)]
    texts = [f"{latin}{each[:3]}{pairs[row % 2]}{each[3:]}" for row, each in enumerate(noise)]
    return pd.DataFrame({"review": texts, "y": list("ab") * (rows // 2)})


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_named_algorithm_reads_an_unspaced_script_by_its_characters(script):
    frame = unspaced(SCRIPTS[script])
    for families in (None, {"review": "multinomial"}):
        model = train(frame[:120], NB, families=families)
        assert accuracy(model, frame[120:]) > 0.95
        assert "unspaced_text" in codes(model.warnings)
    words = train(frame[:120], NB, families={"review": {"family": "multinomial", "tokens": "words"}})
    assert accuracy(words, frame[120:]) < 0.8
    assert "unspaced_text" in codes(words.warnings)
    assert not train(
        frame, NB, families={"review": {"family": "multinomial", "tokens": "characters"}}
    ).warnings


@pytest.mark.parametrize(("script", "latin"), [("Chinese", ""), ("Khmer", ""), ("Japanese", "new phone X2 ")])
def test_auto_reads_an_unspaced_script_past_the_budget_for_characters(script, latin, monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_BUDGET", 0)
    frame = unspaced(SCRIPTS[script], latin=latin)
    model = train(frame[:120], "auto")
    assert accuracy(model, frame[120:]) > 0.95
    assert not model.warnings


@pytest.mark.parametrize(
    ("first", "length", "copies"), [(0x4E00, 5, 3), (ord("a"), 20, 1)], ids=["short", "Latin"]
)
def test_auto_reads_unspaced_text_that_was_taken_for_a_category(first, length, copies):
    frame = unspaced(first, length=length)
    assert accuracy(train(pd.concat([frame[:120]] * copies), "auto"), frame[120:]) >= 0.9


def test_a_text_of_emoji_is_read_by_its_characters():
    frame = {"text": ["😀😀", "😀👍", "😡", "😡👎"], "y": ["glad", "glad", "cross", "cross"]}
    assert accuracy(train(frame, NB), pd.DataFrame({"text": ["👍😀", "👎"], "y": ["glad", "cross"]})) == 1


def test_a_named_algorithm_reads_distinct_sentences_and_leaves_out_distinct_names():
    frame = phrases("sentence", range(10, 40)).assign(mail=[f"user{n}@example.org" for n in range(60)], x=1)
    assert list(train(frame, NB).columns) == ["place", "x"]


def test_text_that_was_cut_into_words_beforehand_is_not_unspaced():
    frame = unspaced(SCRIPTS["Chinese"])
    assert not train(frame.assign(review=frame.review.str.findall("..").str.join(" ")), NB).warnings


def test_too_few_rows_to_tune_are_still_read_as_characters():
    assert (
        accuracy(
            train({"text": ["非常好吃", "服务太差"], "y": list("ab")}, "auto"),
            pd.DataFrame({"text": ["好吃啊", "太差了"], "y": list("ab")}),
        )
        == 1
    )


PHRASES = {
    "sentence": "payment to {word} branch {number}",
    "path": "/shop/{word}/{number}",
    "link": "https://example.org/{word}?page={number}",
    "mail": "user{number}@{word}.example",
    "file": "/images/{word}_{number}.png",
    "street": "{number} {word} road",
}


def phrases(kind, numbers, copies=1):
    rows = [(PHRASES[kind].format(word=y, number=n), y) for n in numbers for y in ("north", "south")]
    return pd.DataFrame(rows * copies, columns=["place", "y"])


@pytest.mark.parametrize(
    ("kind", "copies"), [("sentence", 20), ("street", 3), ("path", 3), ("link", 1), ("mail", 1), ("file", 3)]
)
def test_auto_learns_the_words_of_a_category(kind, copies):
    frame = phrases(kind, range(10, 40), copies)
    model = train(frame, "auto")
    assert posteriors(model, phrases(kind, [77])[["place"]]) == approx(np.eye(2), abs=0.1)
    assert codes(model.warnings) <= {"possible_leak", "duplicates_found"}
    named = train(frame, NB)
    assert named.used_columns == {"place": "multinomial"}
    assert "looks_like_text" in codes(named.warnings)
    assert "looks_like_text" not in codes(train(frame, NB, families={"place": "categorical"}).warnings)


def test_levels_stay_whole_where_their_words_mislead():
    words = ["red", "tan", "blue", "gold", "grey", "pink"]
    rows = [(f"from {a} to {b}", a < b) for a in words for b in words if a != b]
    frame = pd.DataFrame(rows * 6, columns=["trip", "y"])
    model = train(frame, "auto", duplicates="independent")
    assert accuracy(model, frame.astype(str).assign(y=[model.classes[each] for each in frame.y * 1])) == 1


def test_addresses_that_say_nothing_are_left_out_and_the_recipe_repeats_that():
    y = np.arange(100) % 2
    frame = {
        "mail": [f"user{n}@example.org" for n in range(100)],
        "x": np.random.default_rng(0).normal(2 * y),
        "y": y,
    }
    model = train(frame, "auto")
    assert (list(model.columns), codes(model.warnings)) == (["x"], {"identifier_column"})
    assert training.train(table(frame), model.recipe).recipe == from_document(to_document(model)).recipe
    assert list(train(frame, "auto", features=["mail", "x"]).columns) == ["mail", "x"]


@pytest.mark.parametrize("level", ["New Town{}", "SKU-{}-B", "{}f3a-9c1d-77e2", "10.0.0.{}"])
def test_names_and_codes_are_not_text(level):
    frame = {"kind": [level.format(n % 25) for n in range(200)], "y": list("ab") * 100}
    assert not train(frame, NB).warnings


@pytest.mark.parametrize("algorithm", [NB, LR, "auto"])
@pytest.mark.parametrize(
    "cells",
    [
        {"id": [f"K{n}" for n in range(60)]},
        {"x": 3.5, "flag": 1, "kind": "p", "empty": None},
        {"text": "?!"},
    ],
    ids=["left out", "constant", "wordless"],
)
def test_a_model_with_nothing_to_learn_from_says_so(cells, algorithm):
    frame = pd.DataFrame({"y": list("ab") * 30}).assign(**cells)
    families = {"families": {"text": "multinomial"}} if "text" in cells else {}
    assert "no_features" in codes(train(frame, algorithm, **families).warnings)
    method = {"method": "holdout" if algorithm == "auto" else "leave_one_out"}
    assert "no_features" in codes(cross_validate(frame, algorithm, method, **families).warnings)


def test_gaps_are_something_to_learn_from_only_where_they_count():
    frame = {"x": [2, None, 2, 2, None, 2], "y": list("aaabbb")}
    assert "no_features" in codes(train(frame, NB).warnings)
    assert "no_features" not in codes(
        [*train(frame, NB, missing="level").warnings, *train(frame, LR).warnings]
    )


def test_a_model_no_better_than_guessing_says_so():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=300), "y": random.integers(2, size=300)})
    assert (
        codes(train(frame, "auto").warnings)
        == codes(train(frame, NB, calibration="sigmoid").warnings)
        == {"no_signal"}
    )
    assert not train(frame.assign(x=frame.x + frame.y), "auto").warnings


CELLS = {"p": (5, 140), "q": (120, 60), "r": (15, 90), "s": (150, 25), "t": (100, 90), "u": (420, 90)}
COUNTS = pd.DataFrame(
    [(level, y, n) for level, counts in CELLS.items() for y, n in enumerate(counts)],
    columns=["level", "y", "n"],
)


@pytest.mark.parametrize("scale", [1, 0.77, 1e12])
@pytest.mark.parametrize(
    "recipe",
    [
        {"algorithm": "auto"},
        {"algorithm": NB, "alpha": "auto"},
        {"algorithm": LR, "l2": "auto"},
        {"algorithm": NB, "calibration": "sigmoid"},
        {"algorithm": LR, "calibration": "isotonic"},
        {"algorithm": NB, "calibration": "temperature"},
    ],
    ids=str,
)
def test_a_table_of_counts_gives_its_shares(recipe, scale):
    model = train(table(COUNTS.assign(n=COUNTS.n * scale), rows_each=5), weight_column="n", **recipe)
    shares = [yes / (no + yes) for no, yes in CELLS.values()]
    assert posteriors(model, {"level": list(CELLS)})[:, 1] == approx(shares, abs=0.05)
    assert model.row_count == 12


@pytest.mark.parametrize("first", [COUNTS.assign(level=COUNTS.level + "x"), COUNTS.assign(level="x")])
def test_a_sample_of_a_table_of_counts_divides_its_own_rows(first):
    frame = pd.concat([first, COUNTS], ignore_index=True)
    sampled = np.arange(len(first), len(frame))
    sample = open_task(table(frame), Recipe(target="y", weight_column="n")).take(sampled)
    divided = with_counts_divided(sample, 5)
    assert divided.divided_counts is not None
    by_row = np.bincount(divided.table_rows, divided.weights, len(frame))
    assert by_row == approx([0] * len(first) + COUNTS.n.tolist())


def test_counts_in_which_each_level_has_one_class():
    model = train(
        {"level": list("pqrs"), "y": list("abab"), "n": [90, 50, 70, 30]}, "auto", weight_column="n"
    )
    assert posteriors(model, {"level": list("pq")}) == approx(np.eye(2), abs=0.02)


def test_auto_finds_the_bend_in_a_table_of_doses():
    dose = np.arange(30)
    shares = np.where((dose >= 12) & (dose < 18), 0.9, 0.1)
    frame = {"dose": [*dose, *dose], "y": [0] * 30 + [1] * 30, "n": np.r_[1 - shares, shares].round(1) * 100}
    found = posteriors(train(frame, "auto", weight_column="n"), {"dose": [3, 15, 25]})[:, 1]
    assert found == approx([0.1, 0.9, 0.1], abs=0.06)


@pytest.mark.slow
def test_sampling_weights_are_not_counts():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(200, 20))).add_prefix("x")
    frame = noise.assign(y=np.arange(200) % 2, n=random.integers(500, 2000, 200))
    assert not is_table_of_counts(open_task(table(frame), Recipe(target="y", weight_column="n")))
    assert train(frame, "auto", weight_column="n").candidates[0].log_loss == approx(np.log(2), abs=0.03)


def test_a_surveys_respondents_are_no_counts_and_a_table_with_a_margin_left_out_is():
    def is_counts(frame, **recipe):
        return is_table_of_counts(open_task(table(frame), Recipe(target="y", weight_column="n", **recipe)))

    random = np.random.default_rng(0)
    survey = {"level": random.choice(list("pqrstu"), 200), "y": random.integers(2, size=200)}
    assert not is_counts(survey | {"n": random.integers(500, 3000, 200), "id": range(200)})
    assert is_counts(pd.concat([COUNTS.assign(sex=sex) for sex in "fm"]), features=["level"])


@pytest.mark.parametrize("total", [1, 100])
@pytest.mark.parametrize(
    "recipe", [{"algorithm": "auto"}, {"algorithm": NB, "alpha": 1e-4, "calibration": "sigmoid"}]
)
def test_a_table_of_shares_gives_them_back(recipe, total):
    model = train(COUNTS.assign(n=COUNTS.n / COUNTS.n.sum() * total), weight_column="n", **recipe)
    shares = [yes / (no + yes) for no, yes in CELLS.values()]
    assert posteriors(model, {"level": list(CELLS)})[:, 1] == approx(shares, abs=0.1)


def test_auto_reads_unspaced_names_of_three_characters():
    others = np.random.default_rng(0).integers(4, 300, (240, 2))
    cells = ["".join(chr(0x4E00 + point) for point in (at % 4, *own)) for at, own in enumerate(others)]
    model = train({"name": cells, "y": np.arange(240) % 4}, "auto")
    assert posteriors(model, {"name": [chr(0x4E02) + chr(0x5000) * 2]})[0, 2] > 0.9


def test_groups_keep_their_counts_whole():
    model = train(COUNTS.assign(site=COUNTS.level + "x"), "auto", weight_column="n", group_column="site")
    assert "no_signal" in codes(model.warnings)


def test_weights_that_add_up_to_one_calibrate_like_none():
    y = np.arange(100) % 2
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(2 * y), "y": y})
    plain = train(frame, NB, calibration="sigmoid")
    weighted = train(frame.assign(w=0.01), NB, calibration="sigmoid", weight_column="w")
    assert posteriors(weighted, frame[["x"]]) == approx(posteriors(plain, frame[["x"]]))


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(
    "sizes", [(80, 80, 1), (80, 80, 2), (80, 80, 5), (6, 6, 3), (80, 1), (80, 3)], ids=str
)
def test_calibration_leaves_a_rare_class_its_posterior(sizes, calibration):
    y = np.repeat(range(len(sizes)), sizes)
    centres = np.array([0, 3, 12][-len(sizes) :])
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(centres[y]), "y": y})
    model = train(frame, NB, calibration=calibration)
    found = posteriors(model, frame.groupby("y").mean())
    assert found.diagonal().min() > 0.7
    assert "not_calibrated" in codes(model.warnings)


def test_a_few_rows_of_every_class_share_one_temperature():
    y = np.arange(40) % 10
    model = train({"x": np.random.default_rng(0).normal(y), "y": y}, NB, calibration="temperature")
    assert model.calibration.factor < 1
    assert "not_calibrated" not in codes(model.warnings)
