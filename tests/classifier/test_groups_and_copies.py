"""Random splits keep a subject's rows, and a row's copies, on one side without being asked."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from oddsmith.classifier import training
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.retraining import retrain
from oddsmith.classifier.selection.inner_validation import inner_folds
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.opening import open_task
from oddsmith.classifier.updating import update
from oddsmith.classifier.validation import cross_validation
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, codes, cross_validate, held_out, posteriors, records, table, train

RANDOM_METHODS = [None, {"method": "kfold", "folds": 3}, {"method": "holdout"}]
LEAVE_ONE_OUT = {"method": "leave_one_out"}


def visits(people=40, each=4, name="patient_id", spelling="P{:03}"):
    """Each person has one label, of which the measurement says nothing."""
    random, who = np.random.default_rng(0), np.repeat(range(people), each)
    ids = [spelling.format(number) for number in who]
    return pd.DataFrame({name: ids, "x": random.normal(size=len(who)), "y": np.array(list("ab"))[who % 2]})


def copied(rows=100, copies=60):
    """The words say nothing of the label, so only a copy can give a row away."""
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.integers(3000, size=10)) for _ in range(rows)]
    frame = pd.DataFrame({"text": texts, "y": random.choice(["a", "b"], rows)})
    return pd.concat([frame, frame[:copies]], ignore_index=True)


def folds_of(result, rows):
    """The split that tested each row, or -1."""
    outcomes, folds = result.outcomes, np.full(rows, -1)
    folds[outcomes.rows] = 0 if outcomes.split is None else outcomes.split
    return pd.Series(folds)


def is_whole(result, cells):
    return (folds_of(result, len(cells)).groupby(np.asarray(cells)).nunique() == 1).all()


@pytest.mark.parametrize("resampling", [*RANDOM_METHODS, LEAVE_ONE_OUT])
@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("patient_id", "P{:03}"),
        ("customerId", "{}"),
        ("USER ID", "{}7"),
        ("subject", "{}"),
        ("username", "u{}"),
    ],
)
def test_a_subjects_id_is_the_group(name, spelling, resampling):
    frame = visits(name=name, spelling=spelling)
    found = cross_validate(table(frame, rows_each=50), NB, resampling)
    assert is_whole(found, frame[name])
    assert (found.recipe.group_column, found.recipe.features) == (name, ["x"])
    assert "group_found" in codes(found.warnings)
    assert held_out(found) == approx(held_out(cross_validate(frame, NB, resampling, group_column=name)))


def test_false_turns_the_group_off():
    found = cross_validate(visits(), NB, group_column=False)
    assert not is_whole(found, visits().patient_id)
    assert (found.recipe.group_column, found.recipe.features) == (False, ["patient_id", "x"])


@pytest.mark.parametrize(
    "cells",
    [
        {"store_id": np.arange(160) // 4},
        {"student": ["yes", "no", "unknown", "no"] * 40},
        {"household": [1, 2, 2, 3] * 36 + list(range(1, 17))},
        {"device": [f"Phone {n // 4}" for n in range(160)]},
        {"patient_id": [0, *range(159)]},
        {"customer_id": np.arange(160) % 2},
    ],
    ids=lambda cells: next(iter(cells)),
)
def test_other_columns_are_no_group_unasked(cells):
    assert cross_validate(visits()[["x", "y"]].assign(**cells), NB).recipe.group_column is None


def test_an_id_that_seldom_repeats_is_left_out():
    assert train(visits()[["x", "y"]].assign(patient_id=[0, *range(159)]), NB).recipe.features == ["x"]


def test_an_id_that_is_the_target_or_a_weight_is_no_group():
    frame = visits(spelling="{}")
    assert train(frame, NB, target="patient_id").recipe.group_column is None
    assert train(frame, NB, weight_column="PATIENT_ID").recipe.group_column is None


def test_rows_with_no_id_are_each_a_group():
    frame = visits()
    frame.loc[:79, "patient_id"] = None
    found = cross_validate(frame, NB)
    assert is_whole(found, frame.patient_id)
    assert folds_of(found, 160)[:80].nunique() > 5


def test_of_several_ids_the_one_that_keeps_the_others_whole_is_taken():
    frame = visits().assign(household_id=np.arange(160) // 8, device_id=np.arange(160) % 3)
    assert train(frame, NB).recipe.group_column == "household_id"
    crossed = frame.assign(household_id=np.arange(160) % 20)[["device_id", "patient_id", "household_id", "y"]]
    assert train(crossed, NB).recipe.group_column == "patient_id"


@pytest.mark.parametrize(
    "named", [{"features": ["patient_id", "x"]}, {"families": {"patient_id": "categorical"}}]
)
def test_an_id_that_is_named_as_a_feature_is_both(named):
    found = cross_validate(visits(), NB, **named)
    assert is_whole(found, visits().patient_id)
    assert found.recipe.features == ["patient_id", "x"]
    assert not train(visits(), NB, **named).role_columns


def test_few_subjects_get_fewer_folds_unless_more_are_asked_for():
    for people, folds in ((6, 3), (14, 7), (20, 10)):
        found = cross_validate(visits(people, 20), LR, calibration="sigmoid")
        assert found.resampling.folds == folds
        assert (visits(people, 20).y.groupby(folds_of(found, 20 * people)).nunique() == 2).all()
    assert cross_validate(visits(6, 20).assign(y=list("ab") * 60), NB).resampling.folds == 6
    with pytest.raises(InvalidInputError, match=r'"patient_id".*"group_column" to false'):
        cross_validate(visits(6, 20), NB, {"method": "kfold", "folds": 10})


@pytest.mark.parametrize(
    ("fold", "group"), [(np.arange(160) % 4, None), (np.arange(160) // 40, "patient_id")]
)
def test_a_fold_column_is_obeyed_and_its_recipe_can_be_posted_again(fold, group):
    frame = visits().assign(fold=fold)
    found = cross_validate(frame, NB, {"method": "column", "column": "fold"}, alpha="auto")
    assert folds_of(found, 160).tolist() == fold.tolist()
    assert (found.recipe.group_column, found.recipe.features) == (group, ["x"])
    again = cross_validation.cross_validate(table(frame), found.recipe, found.resampling)
    assert held_out(again) == approx(held_out(found))


@pytest.mark.parametrize(("resampling", "recipe"), [(None, {"ordered": True}), ({"method": "forward"}, {})])
def test_splits_in_time_lose_no_rows_to_a_group_or_a_copy(resampling, recipe):
    frame = pd.concat([visits(), visits()[:80]]).sample(frac=1, random_state=0)
    found = cross_validate(frame, NB, resampling, **recipe)
    assert found.outcomes.rows.tolist() == list(range(40, 240))
    assert found.recipe.group_column is None


def test_the_folds_of_tuning_keep_both_whole():
    frame = copied().assign(user_id=np.arange(160) // 2)
    (folds,) = inner_folds(with_duplicates_together(open_task(table(frame), Recipe(target="y"))))
    for column in ("text", "user_id"):
        assert (pd.Series(folds.ids).groupby(frame[column]).nunique() == 1).all()


def test_a_model_with_a_found_group_is_reproduced_retrained_and_updated():
    frame = visits()
    model = train(frame, NB, calibration="sigmoid")
    for again in (training.train(table(frame), model.recipe), retrain(model, table(frame), None)):
        assert again.recipe == model.recipe
        assert posteriors(again, frame) == approx(posteriors(model, frame))
    assert not update(model, records(frame[:2]), []).warnings
    with pytest.raises(InvalidInputError, match="patient_id"):  # it would be calibrated on known patients
        retrain(model, table(frame[["x", "y"]]), None)


@pytest.mark.parametrize("resampling", RANDOM_METHODS)
@pytest.mark.parametrize(
    "beside",
    [{}, {"id": range(160)}, {"Unnamed: 0": np.arange(160) * 7}, {"day": pd.date_range("2024", periods=160)}],
    ids=["alone", "a row id", "an index", "a date"],
)
def test_copies_stay_in_one_fold(beside, resampling):
    frame = copied().assign(**beside)
    found = cross_validate(table(frame, rows_each=50), NB, resampling)
    assert is_whole(found, frame.text)
    assert found.recipe.duplicates == "together"
    assert codes(found.warnings) - {"identifier_column", "date_column"} == {"duplicates_found"}
    assert not is_whole(cross_validate(frame, NB, resampling, duplicates="independent"), frame.text)


def test_two_recipes_get_the_same_splits():
    frame = copied().assign(x=np.arange(160) % 100 % 7)
    first, second = cross_validate(frame, NB), cross_validate(frame, LR, features=["x"])
    assert folds_of(first, 160).tolist() == folds_of(second, 160).tolist()


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_leave_one_out_leaves_a_rows_copies_out_with_it(algorithm):
    frame = copied(30, 20)
    found = cross_validate(frame, algorithm, LEAVE_ONE_OUT)
    for row in (0, 25, 49):
        others = frame[frame.text != frame.text[row]]
        assert held_out(found)[row] == approx(
            posteriors(train(others, algorithm), frame[row : row + 1])[0], abs=1e-6
        )
    assert "duplicate_rows" not in codes(found.warnings)


def test_a_calibration_is_not_made_sure_by_copies():
    frame, fresh = copied(150, 150), copied(400, 0)[150:]
    sure, honest = (
        np.abs(posteriors(train(frame, NB, calibration="sigmoid", duplicates=each), fresh) - 0.5).mean()
        for each in ("independent", None)
    )
    assert honest < 0.1 < sure


def test_rows_that_are_alike_by_chance_are_independent_unless_asked():
    grid = pd.DataFrame(np.random.default_rng(0).integers(7, size=(600, 2))).add_prefix("x").astype(str)
    for labels in (grid.x0 < grid.x1, np.arange(600) % 2):
        assert cross_validate(grid.assign(y=labels), NB).recipe.duplicates is None
    assert is_whole(cross_validate(grid.assign(y=labels), NB, duplicates="together"), grid.x0 + grid.x1)


def test_a_text_that_most_subjects_share_does_not_make_them_one_group():
    frame = copied(160, 0).assign(user_id=np.arange(160) // 4)
    frame.loc[::4, ["text", "y"]] = "thank you", "a"
    found = cross_validate(frame, NB)
    assert is_whole(found, frame.user_id)
    assert found.resampling.folds == 10


def test_many_copies_are_not_counted_as_independent_evidence():
    frame = pd.concat([copied(100, 0)] * 3)
    found = cross_validate(frame, NB)
    assert len(np.unique(found.outcomes.groups)) == 100
    assert roc_auc_score(frame.y == "b", held_out(found)[:, 1]) < 0.65


@pytest.mark.parametrize(("copies", "expected"), [(0, None), (200, None), (500, "together")])
@pytest.mark.parametrize("seed", range(3))
def test_a_large_table_has_copies_from_a_fiftieth_of_its_rows(copies, expected, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(40_000, 3)).round(4)).add_prefix("x")
    frame = frame.assign(y=random.integers(2, size=40_000)).iloc[np.r_[:40_000, :copies]]
    task = with_duplicates_together(open_task(table(frame, rows_each=9000), Recipe(target="y")))
    assert task.recipe.duplicates == expected


def test_rows_that_are_equal_only_in_a_recipes_features_are_pointed_out():
    frame = copied().assign(x=np.random.default_rng(0).normal(size=160))
    assert "duplicate_rows" in codes(cross_validate(frame, NB, features=["text"]).warnings)
    numbers = frame.assign(z=np.arange(160) % 100 / 7).drop(columns="text")
    assert "duplicate_rows" in codes(cross_validate(numbers, NB, features=["z"]).warnings)


def test_a_partition_with_no_labels_takes_no_part():
    frame = copied().assign(kind="k", x=1.5, patient_id=np.arange(160) // 2)
    frame = pd.concat([frame[:40].assign(y=None), frame], ignore_index=True)
    found = cross_validate(table(frame, rows_each=40), NB)
    assert found.outcomes.rows.min() == 40
    assert is_whole(found, frame.text.where(frame.y.notna()))


@pytest.mark.parametrize(
    ("name", "spelling"), [("device", "iPhone{}"), ("subject", "CS1{}"), ("account_code", "4{}0")]
)
def test_a_kind_of_thing_is_a_feature_and_no_subject(name, spelling):
    kinds = np.arange(240) % 12
    found = cross_validate(
        {name: list(map(spelling.format, kinds)), "x": np.arange(240) / 7, "y": kinds % 2}, NB
    )
    assert (found.recipe.group_column, name in found.recipe.features) == (None, True)


@pytest.mark.parametrize(("column", "recipe"), [("id", {}), ("w", {"weight_column": "w"})])
def test_neither_a_small_tables_id_nor_a_weight_hides_copies(column, recipe):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(22, 5))).add_prefix("x").assign(y=[0, 1] * 11)
    frame = pd.concat([rows, rows]).assign(**{column: np.arange(1, 45)})
    assert is_whole(cross_validate(frame, NB, **recipe), frame.x0)
