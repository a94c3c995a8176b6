"""A value means the same in a row, an update and a test file, however each of them spells it."""

import numpy as np
import pyarrow as pa
import pytest

import oddsmith
from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.persistence.serialising import export, read_export
from oddsmith.classifier.recipe.rules import MinLossRule, find_label
from oddsmith.classifier.updating import update
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, codes, predict, train, uploaded
from tests.tabular.tables import read

# Ten rows of each class, each with its own level: (10 + 1) / (10 + 2).
SURE = 11 / 12


def two_levels(first, second, labels="ab", **recipe):
    return train(uploaded([{"x": first, "y": labels[0]}, {"x": second, "y": labels[1]}] * 10), NB, **recipe)


def scored(classifier, table):
    """(rows, classes) posteriors, and the warnings' codes."""
    scoring = Scoring(classifier, table)
    return np.concatenate(list(scoring.apply(lambda logs, _: np.exp(logs))), axis=1).T, codes(
        scoring.warnings
    )


@pytest.mark.parametrize(
    ("levels", "sent"),
    [
        ((True, False), [1, 1.0, "1", "1.0", "TRUE"]),
        ((1, 0), [True, "True"]),
        ((1, "no"), [True, "1.0"]),
        (("01234", "56789"), [1234, 1234.0, "1234"]),
        ((0.1, 0.2), [float(np.float32(0.1))]),
        ((2**53 + 1, 2**53), [2**53 + 1, str(2**53 + 1)]),
        ((["r", "t"], ["s", "t"]), [["r", "t"], '["r","t"]']),
        (([{"a": 1, "b": 2}], []), [[{"b": 2, "a": 1.0}]]),
    ],
)
def test_a_level_in_a_row_a_dataset_and_an_update(levels, sent):
    model = two_levels(*levels, families={"x": "categorical"})
    for cell in sent:
        (prediction,) = predict(model, {"x": cell})
        assert (prediction["posteriors"]["a"], codes(prediction.get("warnings", []))) == (
            pytest.approx(SURE),
            set(),
        )
        assert scored(model, uploaded([{"x": cell}]))[0][0, 0] == pytest.approx(SURE)
        for learn, forget, count in (([{"x": cell, "y": "a"}], [], 11), ([], [{"x": cell, "y": "a"}], 9)):
            a, b = count * (count + 1) / (count + 2), 10 / 12
            (after,) = predict(update(model, learn, forget), {"x": levels[0]})
            assert after["posteriors"]["a"] == pytest.approx(a / (a + b))


@pytest.mark.parametrize(("learned", "sent"), [(0.1, float(np.float32(0.1))), (float(np.float32(0.1)), 0.1)])
def test_a_float32_is_forgotten_by_another_of_its_decimals(learned, sent):
    model = two_levels(learned, 0.7)
    assert update(model, [], [{"x": sent, "y": "a"}]).class_counts.tolist() == [9, 10]
    with pytest.raises(InvalidInputError, match="not learned"):
        update(model, [], [{"x": 0.1001, "y": "a"}])


def test_costs_may_name_true_and_false_as_1_and_0():
    rule = MinLossRule(loss={"1": {"0": 20}, "0": {"1": 1}})
    (prediction,) = predict(two_levels("p", "q", (False, True)), {"x": "p"}, decision=rule)
    assert prediction["expected_loss"] == pytest.approx({"false": 20 * (1 - SURE), "true": SURE})


def test_a_number_that_two_codes_fit_is_unseen():
    assert codes(predict(two_levels("007", "07"), {"x": 7})[0]["warnings"]) == {"unseen_level"}


def test_a_list_is_refused_where_there_were_none():
    with pytest.raises(InvalidInputError, match="one value"):
        predict(two_levels("p", "q"), {"x": ["p"]})


def test_a_file_with_both_1_and_true_has_two_levels():
    table = read('[{"x": true}, {"x": 1}, {"x": true}, {"x": 0}, {"x": false}, {"x": false}]')
    assert table.cells("x") == ["true"] * 3 + ["false"] * 3
    assert "levels_merged" in table.codes


@pytest.mark.parametrize(
    ("trained", "sent"),
    [
        ((False, True), (0, 1)),
        ((0, 1), ("FALSE", "TRUE")),
        (("01", "02"), (1, 2)),
        ((1, "many"), ("1.0", "many")),
    ],
)
def test_labels_in_a_test_file_and_an_update(trained, sent):
    model, rows = two_levels("p", "q", trained), [{"x": "p", "y": sent[0]}, {"x": "q", "y": sent[1]}]
    trial = apply_to_test_set(model, uploaded(rows))
    assert (trial.outcomes.actual.tolist(), trial.warnings) == ([0, 1], [])
    assert update(model, rows, []).class_counts.tolist() == [11, 11]
    assert find_label(str(sent[0]), model.classes) == 0


def test_a_label_that_a_new_class_makes_ambiguous_is_new_as_well():
    model = two_levels("p", "q", ("007", "008"))
    assert update(model, [{"x": "p", "y": 7}, {"x": "p", "y": "07"}], []).classes == ("007", "07", "7", "008")


NESTED = [
    *[{"place": {"town": "p"}, "tags": ["r", "t"], "y": "a"}, {"place": {"town": "q"}, "tags": [], "y": "b"}]
    * 5,
    {"place": None, "tags": [{"k": 1}], "y": "a"},
    {"place": {}, "tags": None, "y": "b"},
]


def test_nested_rows_are_learned_and_forgotten_as_they_were_uploaded():
    model, twice = train(uploaded(NESTED), NB), train(uploaded(NESTED * 2), NB)
    learned = update(model, NESTED, [])
    assert "missing_feature" not in codes(learned.warnings)
    np.testing.assert_allclose(scored(learned, uploaded(NESTED))[0], scored(twice, uploaded(NESTED))[0])
    forgotten = update(twice, [], NESTED)
    np.testing.assert_allclose(scored(forgotten, uploaded(NESTED))[0], scored(model, uploaded(NESTED))[0])


def test_a_loaded_model_takes_the_nested_values_of_arrow_and_numpy(tmp_path):
    rows = [{"x": {"tags": [n % 2, 5]}, "y": "ab"[n % 2]} for n in range(20)]
    (tmp_path / "model.json").write_bytes(
        export(train(uploaded(rows), NB, families={"x.tags": "categorical"}))
    )
    sent = pa.Table.from_pylist(rows[:1]).to_pandas().to_dict("records")
    assert oddsmith.load(tmp_path / "model.json").predict(sent)[0]["posteriors"]["a"] == pytest.approx(SURE)


def test_an_empty_text_has_no_known_words_and_null_is_only_missing():
    model = train({"text": ["red fish", "blue bird"], "n": [1, 2], "y": list("ab")}, NB)
    empty, spaces, null = predict(model, *({"text": text, "n": None} for text in ("", " ", None)))
    assert codes(empty["warnings"]) == codes(spaces["warnings"]) == {"no_known_words"}
    assert null == {"label": "a", "posteriors": empty["posteriors"]}
    assert scored(model, uploaded("text,n\n,1\nred fish,2\n"))[1] == {"no_known_words"}
    assert scored(model, uploaded("n\n1\n2\n"))[1] == {"missing_feature"}


FULL = "a,0.5,1,7\na,1.5,3,1\nb,0.5,5,1\nb,1.5,7,7\n"
GAP = "a,,1,7\na,,3,1\nb,,5,1\nb,,7,7\n"


@pytest.mark.parametrize(
    ("trained", "tested", "row"),
    [
        (FULL, "a,,2,7\n", {"column_3": 2, "column_4": 7}),
        (GAP, "a,9,2,7\n", {"column_2": 2, "column_3": 7}),
        (GAP, "a,9,,7\n", {"column_3": 7}),
        (GAP, "a,9,2,\n", {"column_2": 2}),
        (GAP, "a,,2,7\n", {"column_2": 2, "column_3": 7}),
        (GAP, "a,2,7\n", {"column_2": 2, "column_3": 7}),
        (FULL, ",a,1,2,7\n", {"column_2": 1, "column_3": 2, "column_4": 7}),
    ],
)
def test_files_without_a_header_are_matched_by_place(trained, tested, row):
    model, table = train(uploaded(trained), NB, target="column_1"), uploaded(tested, header=False)
    assert [column.name for column in table.columns] == [f"column_{n + 1}" for n in range(len(table.columns))]
    assert scored(model, table)[0][0, 0] == pytest.approx(predict(model, row)[0]["posteriors"]["a"])


def test_a_model_that_knows_no_places_still_finds_its_columns():
    model = train(uploaded("column_1,column_2,column_3,column_4\n" + FULL), NB, target="column_1")
    (expected,) = predict(model, {"column_3": 2, "column_4": 7})
    assert scored(model, uploaded("a,,2,7\n", header=False))[0][0, 0] == pytest.approx(
        expected["posteriors"]["a"]
    )


def test_such_a_model_scores_by_name_a_file_that_lacks_only_its_target():
    model = train(uploaded("column_1,column_2,column_3\n1,7,a\n3,6,a\n5,1,b\n7,2,b\n"), NB, target="column_3")
    (expected,) = predict(model, {"column_1": 4, "column_2": 3})
    posteriors, warnings = scored(model, uploaded("4,,3\n", header=False))
    assert (posteriors[0, 0], warnings) == (pytest.approx(expected["posteriors"]["a"]), set())


def test_an_export_keeps_the_places():
    model = train(uploaded(GAP), NB, target="column_1")
    assert model.target.place
    assert read_export(export(model)).target == model.target


def test_a_date_is_sent_in_the_order_that_its_arff_declared():
    file = (
        '@relation r\n@attribute d date "dd/MM/yyyy"\n@attribute y {a,b}\n@data\n01/02/2024,a\n01/11/2024,b\n'
    )
    model = train(uploaded(file), NB, features=["d"])
    assert [each["label"] for each in predict(model, {"d": "11/01/2024"}, {"d": "02/11/2024"})] == ["a", "b"]


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_an_index_that_a_libsvm_file_never_has_is_zero(algorithm):
    model = train(uploaded("0 1:1\n0 1:2 2:1\n1 0:3 1:1 2:5\n1 1:2 2:6\n"), algorithm, target="label")
    (expected,) = predict(model, {"0": 0, "1": 2, "2": 0})
    posteriors, warnings = scored(model, uploaded("0 1:2\n"))
    assert (posteriors[0, 0], warnings) == (pytest.approx(expected["posteriors"]["0"]), set())
