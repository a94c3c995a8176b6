import numpy as np
import pytest

from oddsmith.classifier.recipe.resampling import (
    FoldColumn,
    Forward,
    Holdout,
    KFold,
    LeaveOneOut,
    Subsampling,
    make_folds,
    unused_rows,
)
from oddsmith.engine.folds import Split
from oddsmith.errors import InvalidInputError

LABELS = np.array([0, 1, -1, 0, 1, 0, 1])
COLUMN = FoldColumn(column="k")


def planned(resampling, groups=None, ordered=False, folds=None):
    groups, folds = (None if codes is None else np.array(codes) for codes in (groups, folds))
    return make_folds(resampling, LABELS, groups, ordered, folds)


def test_ordered_rows_go_forward_by_default():
    assert planned(None, ordered=True)[0].ids.tolist() == [0, 1, -1, 2, 3, 4, 5]


def test_an_ordered_holdout_tests_the_last_rows():
    assert planned(Holdout(), ordered=True)[0].ids.tolist() == [0, 0, -1, 0, 0, 1, 1]


def test_rows_lost_to_groups_that_span_periods_are_counted():
    (warning,) = unused_rows(planned(Holdout(), groups=[0, 1, 0, 0, 1, 0, 1], ordered=True), LABELS)
    assert "3 rows" in warning.message
    assert unused_rows(planned(Holdout(), groups=[0, 0, 0, 0, 1, 1, 1], ordered=True), LABELS) == []


def test_leave_one_out_leaves_out_whole_groups():
    assert planned(LeaveOneOut()) is None
    assert planned(LeaveOneOut(), groups=[5, 5, 1, 2, 5, 9, 2])[0].ids.tolist() == [0, 0, -1, 1, 0, 2, 1]


def test_a_fold_column_numbers_the_folds_that_are_used():
    (one,) = planned(COLUMN, folds=[4, 4, -1, 0, 0, 2, 2])
    assert one.ids.tolist() == [2, 2, -1, 0, 0, 1, 1]
    assert one.splits == (Split((1, 2), 0), Split((0, 2), 1), Split((0, 1), 2))


def test_an_ordered_fold_column_trains_only_on_earlier_folds():
    (one,) = planned(COLUMN, ordered=True, folds=[4, 4, -1, 0, 0, 2, 2])
    assert one.ids.tolist() == [0, 0, -1, 1, 1, 2, 2]
    assert one.splits == (Split((0,), 1), Split((0, 1), 2))


@pytest.mark.parametrize(
    ("resampling", "options", "words"),
    [
        (None, {}, "at least 10 rows with a target, and the dataset has 6"),
        (Forward(folds=6), {}, "at least 7 rows"),
        (KFold(folds=3), {"groups": [0, 0, 2, 1, 1, 1, 1]}, "at least 3 groups"),
        (Holdout(), {"groups": [0] * 7}, "at least 2 groups"),
        (KFold(folds=5, repeats=201), {}, "1,005 splits"),
        (KFold(folds=2), {"ordered": True}, '"kfold" would train on later rows'),
        (Subsampling(), {"ordered": True}, '"subsampling"'),
        (LeaveOneOut(), {"ordered": True}, '"leave_one_out"'),
        (COLUMN, {"folds": [0, 1, 0, -1, 0, 1, 0]}, '"k" is empty in row 4'),
        (COLUMN, {"folds": [1, 1, 0, 1, 1, 1, 1]}, "only one value"),
        (COLUMN, {"folds": [0, 0, 0, 1, 0, 1, 1], "ordered": True}, "earlier fold in row 5"),
        (COLUMN, {"folds": [0, 0, 0, 1, 1, 1, 1], "groups": [0, 1, 2, 3, 1, 3, 3]}, "rows 2 and 5"),
    ],
)
def test_what_cannot_be_done_is_refused(resampling, options, words):
    with pytest.raises(InvalidInputError, match=words):
        planned(resampling, **options)
