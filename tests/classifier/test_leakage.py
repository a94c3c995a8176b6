"""No evaluation flatters in silence, and honest ones draw no warning."""

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier.leakage.overlap import HashedTable, find_overlap, hash_labelled_rows
from oddsmith.classifier.task.saved_indexes import saved_indexes
from tests.classifier.tables import LR, NB, codes, cross_validate, mixed, records, table, train, uploaded

HOLDOUT = {"method": "holdout"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def noise(random, rows, columns=5):
    numbers = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return numbers.assign(y=random.choice(["a", "b"], rows))


def texts(random, rows):
    cells = [" ".join(f"w{n}" for n in random.integers(3000, size=10)) for _ in range(rows)]
    return pd.DataFrame({"text": cells, "y": random.choice(["a", "b"], rows)})


def about(warnings):
    return {(warning.code, warning.column) for warning in warnings}


def overlap(training, test, **recipe):
    trained_on = table(training, rows_each=max(len(training) // 7, 1))
    return find_overlap(
        train(trained_on, NB, **recipe), trained_on, np.empty(0, np.int64), table(test)
    ).warnings


@pytest.mark.parametrize(
    "name", ["", "Unnamed: 0", "Unnamed: 0.1", "level_0", "X", "...1", "_c0", "rownames", "place"]
)
def test_a_saved_index_is_left_out(name, random):
    frame = noise(random, 1000, 1).sample(300, random_state=0).reset_index(names=name)
    column = name or "column_1"
    chosen, named = train(frame, "auto", l2=1, alpha=1), train(frame, NB)
    assert (list(chosen.columns), list(named.columns)) == (["x0"], ["x0"])
    assert ("identifier_column", column) in about(chosen.warnings) & about(named.warnings)
    assert not train(frame, NB, features=[column]).warnings


@pytest.mark.parametrize(
    "index",
    [np.arange(70_000, 90_000, 200), np.arange(100) % 50, np.arange(20) * 3],
    ids=["filtered", "joined", "short"],
)
def test_an_index_need_not_be_a_plain_count(index, random):
    frame = noise(random, len(index), 1).assign(**{"Unnamed: 0": index})
    assert about(train(frame, NB).warnings) == {("identifier_column", "Unnamed: 0")}


def test_measurements_are_no_index(random):
    spread = random.choice(100_000, 100, replace=False)
    for columns in ({"X": spread, "Y": spread[::-1]}, {"paid": spread}, {"dose": np.arange(100) * 5}):
        assert not train(columns | {"y": random.choice(["a", "b"], 100)}, NB).warnings


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (lambda frame: frame[:40].to_parquet(), None),
        (lambda frame: frame[:60].rename_axis("rec").to_parquet(), "rec"),
        (lambda frame: frame[:60].rename_axis("rec").to_json(orient="table"), "rec"),
        (lambda frame: frame[frame.index > 200].rename_axis("rec").to_csv(), "rec"),
        (lambda frame: pd.concat({"u": frame[:150], "v": frame[150:]}).to_csv(), "column_2"),
    ],
)
def test_an_index_that_is_declared_or_one_of_several(save, name, random):
    saved = uploaded(save(noise(random, 1000, 1).sample(300, random_state=0)))
    assert saved_indexes(saved) == {name or "__index_level_0__"}


@pytest.mark.parametrize("name", ["Index", "level_1", "row_number"])
def test_a_measurement_with_an_indexs_name_is_known_by_its_ties(name, random):
    frame = noise(random, 150, 1).assign(**{name: random.integers(100, size=150)})
    frame["y"] = frame[name] + random.normal(0, 10, 150) > 50
    assert not saved_indexes(table(frame))
    assert not cross_validate(frame, NB).warnings


def visits(random, people=100, each=3):
    labels = np.repeat(random.choice(["a", "b"], people), each)
    frame = noise(random, people * each, 2)
    return frame.assign(y=np.where(random.random(len(frame)) < 0.08, frame.y, labels)), np.repeat(
        range(people), each
    )


@pytest.mark.parametrize("is_feature", [True, False])
@pytest.mark.parametrize(
    ("name", "spelling"),
    [("patient", "{}"), ("visit_id", "{}"), ("who", "P{:04}"), ("who", "{}"), ("CustomerNo", "C{}")],
)
def test_a_repeated_id_that_crosses_the_splits(name, spelling, is_feature, random):
    frame, people = visits(random)
    frame = frame.assign(**{name: [spelling.format(each) for each in people]})
    recipe, expected = {} if is_feature else {"exclude": [name]}, {("possible_group", name)}
    assert about(cross_validate(frame, NB, group_column=False, **recipe).warnings) == expected
    assert about(overlap(frame[frame.index % 3 > 0], frame[::3], **recipe)) == expected
    assert not overlap(frame[:210], frame[210:], **recipe)
    assert not cross_validate(frame, NB, group_column=name).warnings


def test_groups_are_found_in_inner_folds_leave_one_out_and_a_grouped_models_test(random):
    frame, people = visits(random, 12, 20)
    frame = frame.assign(subject=people)
    assert "possible_group" in codes(train(frame, NB, alpha="auto", group_column=False).warnings)
    assert "possible_group" in codes(
        cross_validate(frame, NB, {"method": "leave_one_out"}, group_column=False).warnings
    )
    assert "possible_group" not in codes(train(frame, NB).warnings)
    frame = frame.rename(columns={"subject": "ward"})
    assert codes(overlap(frame[::2], frame[1::2], group_column="ward")) == {"possible_group"}


def test_a_few_patients_are_groups_and_a_few_devices_are_not(random):
    frame, people = visits(random, 8, 40)
    assert "group_found" in codes(cross_validate(frame.assign(patient_id=people), NB).warnings)
    assert not {"possible_group", "group_found"} & codes(
        cross_validate(frame.assign(device=people), NB).warnings
    )


def test_a_test_set_may_spell_an_unused_id_in_two_ways(random):
    frame, people = visits(random)
    test = noise(random, 300, 2).assign(Patient_ID=people, PATIENT_ID=people)
    assert not overlap(frame.assign(patient_id=people), test, exclude=["patient_id"])


def test_numbers_and_ids_that_merely_repeat_are_no_groups(random):
    level = random.integers(100, size=600)
    frame = noise(random, 600, 2).assign(level=level, store_id=random.integers(40, size=600))
    frame["y"] = level + random.normal(0, 8, 600) > 50
    assert not cross_validate(frame, NB).warnings


def test_row_numbers_that_start_again_in_the_test_set_are_no_groups(random):
    assert not overlap(noise(random, 200).assign(id=range(200)), noise(random, 100).assign(id=range(100)))


@pytest.mark.parametrize(
    ("spelling", "blank", "share"),
    [
        ("signed as number {}", None, 1),
        ("signed as number {}", None, 0.5),
        ("K{}", None, 1),
        ("K{}", "none", 0.6),
        ("{}", "0", 0.5),
        ("R{!s:.1}", "none", 0.8),
    ],
)
@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_a_column_that_only_one_class_fills_in(spelling, blank, share, classes, random):
    frame = noise(random, 300, 1).assign(y=list(classes) * (300 // len(classes)))
    cells = pd.Series([spelling.format(n) for n in random.integers(1, 200, 300)])
    is_filled = random.random(300) < share
    leaky = frame.assign(contract=cells.where(is_filled & (frame.y == "b"), blank))
    assert ("possible_leak", "contract") in about(train(leaky, LR).warnings)
    assert "possible_leak" not in codes(
        train(frame.assign(contract=cells.where(is_filled, blank)), LR).warnings
    )


@pytest.mark.parametrize(
    ("usual", "other", "wording"),
    [(None, 7, "is filled in only"), (7, None, "is missing only"), (0, 7, 'differs from "0" only')],
)
def test_a_leak_is_described_by_the_cells_that_it_has(usual, other, wording):
    frame = {"refund": [usual] * 130 + [other] * 70, "y": ["a"] * 100 + ["b"] * 100}
    (message,) = (each.message for each in train(frame, LR).warnings if each.code == "possible_leak")
    assert f'{wording} for the class "b"' in message


@pytest.mark.parametrize("spelling", ["/data/class_{1}/img_{0}.jpg", "note w{0} [marked as {1}{1}]"])
def test_a_word_that_names_the_class(spelling, random):
    frame = noise(random, 200, 1)
    for labels, expected in ((frame.y, True), (frame.y[::-1], False)):
        cells = [spelling.format(*pair) for pair in enumerate(labels)]
        model = train(frame.assign(source=cells), NB, families={"source": "multinomial"})
        assert (("possible_leak", "source") in about(model.warnings)) == expected


def jittered(frame, random):
    numbers = frame.filter(like="x")
    return frame.assign(**numbers + random.normal(0, 0.01, numbers.shape))


@pytest.mark.parametrize(
    ("make", "copy"),
    [
        (noise, jittered),
        (lambda random, rows: noise(random, rows, 3), jittered),
        (texts, lambda frame, _: frame.assign(text=frame.text + " thanks")),
        (
            texts,
            lambda frame, _: frame.assign(text=frame.text.str.replace(r"^\S+ \S+", "dear sir", regex=True)),
        ),
    ],
    ids=["five numbers", "three numbers", "a word added", "two words changed"],
)
def test_near_copies(make, copy, random):
    frame = make(random, 400)
    copies = copy(frame[:200], random)
    assert codes(cross_validate(pd.concat([frame, copies]), NB).warnings) == {"duplicate_rows"}
    assert codes(overlap(frame, copies)) == {"duplicate_rows"}
    assert not cross_validate(frame, NB).warnings
    assert not overlap(frame[:300], frame[300:])


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_neighbours_that_share_a_class_are_no_copies(columns, random):
    frame = noise(random, 1000, columns)
    frame["y"] = np.sin(4 * frame.filter(like="x").sum(axis=1)) > 0
    assert "duplicate_rows" not in codes(cross_validate(frame, NB).warnings)


@pytest.mark.parametrize(
    ("rows", "shared", "fresh"), [(60, 60, 30), (60, 20, 0), (60, 2, 0), (300, 10, 200), (210_000, 30, 500)]
)
def test_a_test_set_that_was_partly_trained_on(rows, shared, fresh, random):
    frame = noise(random, rows + fresh, 1)
    assert codes(overlap(frame[:rows], frame[rows - shared :][::-1])) == {"trained_on_this_data"}


def test_rows_that_match_by_chance_were_not_trained_on(random):
    frame = (
        pd.DataFrame(random.integers(5, size=(3000, 5)))
        .add_prefix("x")
        .assign(y=random.integers(2, size=3000))
    )
    assert not overlap(frame[:2000], frame[2000:])
    assert codes(overlap(frame[:2000], frame[1500:])) == {"trained_on_this_data"}


def test_rows_of_few_kinds_are_no_copies_even_if_they_determine_the_class(random):
    frame = pd.DataFrame(random.integers(7, size=(600, 2))).add_prefix("x")
    frame["y"] = (frame.x0 + frame.x1) % 2
    assert not overlap(frame[:400], frame[400:])


def test_rows_that_repeat_in_training_are_copies_only_if_chance_cannot_make_them(random):
    answers = pd.DataFrame(random.integers(5, size=(1400, 5))).add_prefix("x")
    answers["y"] = answers.sum(axis=1) > 10
    assert not overlap(answers[:1000], answers[1000:])
    measured = noise(random, 200)
    assert codes(overlap(pd.concat([measured, measured]), measured[:50])) == {"duplicate_rows"}


def test_a_row_has_one_hash_however_its_values_are_sent():
    rows = [{"zip": "01234", "on": True, "x": None, "text": "call me", "y": True}]
    rows.append({"zip": "05678", "on": False, "x": 1.5, "text": "no thanks", "y": False})
    model = train(uploaded(rows), NB)
    otherwise = {"zip": 1234, "on": 1, "x": {}, "text": "CALL ME ", "y": 1}
    assert hash_labelled_rows(model, [otherwise]) == hash_labelled_rows(model, rows[:1])


def test_a_row_has_one_hash_in_a_dataset_and_in_a_request():
    frame = mixed().assign(day=pd.date_range("2024-01-01", periods=60).astype(str))
    model = train(frame, NB, features=list(frame.columns.drop("y")))
    shouted = frame.assign(kind=frame.kind.str.upper()).rename(columns=str.upper)
    expected = HashedTable.of(table(frame, rows_each=25), model).labelled
    assert hash_labelled_rows(model, records(shouted)).tolist() == expected.tolist()
    assert len(set(expected)) == 60
