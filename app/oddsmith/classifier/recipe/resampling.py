"""A request names a resampling method, and `make_folds` gives that method's splits."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from oddsmith.classifier.options import Options
from oddsmith.engine import resampling as splitting
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.folds import Folds
from oddsmith.errors import DataWarning, InvalidInputError, quoted

MAX_SPLITS = 1000

FoldCount: TypeAlias = Annotated[int, Field(ge=2, le=MAX_SPLITS)]
Repeats: TypeAlias = Annotated[int, Field(ge=1, le=MAX_SPLITS)]
TestFraction: TypeAlias = Annotated[float, Field(gt=0, lt=1, description="This share of the rows is tested.")]


class _RandomMethod(Options):
    method: str
    seed: int = Field(default=0, ge=0, lt=2**63)
    stratify: bool = Field(default=True, description="Keep the classes' shares alike in every part.")


class KFold(_RandomMethod):
    """Split the rows into folds, and test each on a model of the others. Do that `repeats` times."""

    method: Literal["kfold"] = "kfold"
    folds: FoldCount = 10
    repeats: Repeats = 1


class Holdout(_RandomMethod):
    """Set one test set aside: at random, or the last rows if they are ordered."""

    method: Literal["holdout"] = "holdout"
    test_fraction: TestFraction = 0.3


class Subsampling(_RandomMethod):
    """Set a random test set aside, several times over."""

    method: Literal["subsampling"] = "subsampling"
    repeats: Repeats = 10
    test_fraction: TestFraction = 0.3


class LeaveOneOut(Options):
    """Test each row, or each group, after training on all the others."""

    method: Literal["leave_one_out"] = "leave_one_out"


class FoldColumn(Options):
    """Take each row's fold from a column."""

    method: Literal["column"] = "column"
    column: str


class Forward(Options):
    """Test blocks of later rows, each after training on the rows before it."""

    method: Literal["forward"] = "forward"
    folds: Repeats = 5


Resampling: TypeAlias = Annotated[
    KFold | Holdout | Subsampling | LeaveOneOut | FoldColumn | Forward, Field(discriminator="method")
]


def default_resampling(ordered: bool) -> Resampling:
    return Forward() if ordered else KFold()


def make_folds(
    resampling: Resampling | None,
    labels: Ints,
    groups: Ints | None,
    ordered: bool,
    fold_codes: Ints | None = None,
    times: Floats | None = None,
) -> list[Folds] | None:
    """Return the folds of each repeat, or None for leave-one-out by row, which has a split for every row.

    The arrays have an entry for each row of the table, which is -1 if it is missing. Folds are numbered in
    the order of `fold_codes`.
    """
    chosen = resampling or default_resampling(ordered)
    if ordered and chosen.method in ("kfold", "subsampling", "leave_one_out"):
        field = "ordered" if times is None else "time_column"
        raise _refusal(
            f"The resampling method {quoted(chosen.method)} would train on later rows and test on earlier "
            f'ones, which "{field}" forbids. Use "forward" or "holdout".'
        )
    _require_enough(chosen, labels, groups, times)
    match chosen:
        case KFold(folds=folds, repeats=repeats, seed=seed, stratify=stratify):
            _limit_splits(folds * repeats, 'Lower "folds" or "repeats".')
            return splitting.k_fold(labels, groups, folds, repeats=repeats, seed=seed, stratify=stratify)
        case Holdout(test_fraction=fraction) if ordered:
            return _without_empty_folds(splitting.ordered_holdout(labels, groups, fraction, times))
        case Holdout(test_fraction=fraction, seed=seed, stratify=stratify):
            return splitting.holdout(labels, groups, fraction, seed=seed, stratify=stratify)
        case Subsampling(test_fraction=fraction, repeats=repeats, seed=seed, stratify=stratify):
            return splitting.holdout(labels, groups, fraction, repeats=repeats, seed=seed, stratify=stratify)
        case Forward(folds=folds):
            return _without_empty_folds(splitting.forward(labels, groups, folds, times))
        case LeaveOneOut():
            return None if groups is None else _leave_one_group_out(labels, groups)
        case FoldColumn(column=column):
            assert fold_codes is not None
            return _by_column(column, labels, groups, ordered, fold_codes, times)


def unused_rows(repeats: list[Folds], labels: Ints) -> list[DataWarning]:
    """Warn of the rows that were dropped to keep both whole groups and the order of time."""
    unused = np.count_nonzero((repeats[0].ids < 0) & (labels >= 0))
    message = (
        f"Some groups span several periods. Each keeps the rows of one period, so {unused:,} rows were "
        "neither trained nor tested on."
    )
    return [DataWarning("unused_rows", message)] if unused else []


def _refusal(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_resampling", detail)


def _require_enough(chosen: Resampling, labels: Ints, groups: Ints | None, times: Floats | None) -> None:
    match chosen:
        case KFold(folds=folds):
            needed = folds
        case Forward(folds=folds):
            needed = folds + 1
        case _:
            needed = 2
    if (found := splitting.count_units(labels, groups, times)) < needed:
        units = "rows with a target" if groups is None else "groups"
        if times is not None:
            units = "different times" if groups is None else "different times of different groups"
        advice = 'Lower "folds" in "resampling".' if found >= 2 else "Use more data."
        raise _refusal(
            f"This {quoted(chosen.method)} resampling needs at least {needed} {units}, "
            f"and the dataset has {found}. {advice}"
        )


def _limit_splits(count: int, advice: str) -> None:
    if count > MAX_SPLITS:
        raise _refusal(f"This resampling makes {count:,} splits, and the limit is {MAX_SPLITS:,}. {advice}")


def _without_empty_folds(repeats: list[Folds]) -> list[Folds]:
    if not all(each.sizes().all() for each in repeats):
        raise _refusal(
            "The groups overlap so much in time that a split would be left with no rows. "
            'Lower "folds", set "group_column" to false, or drop "ordered".'
        )
    return repeats


def _leave_one_group_out(labels: Ints, groups: Ints) -> list[Folds]:
    members = splitting.number_groups(labels, groups)
    _limit_splits(int(members.max()) + 1, 'It has one for each group: use "kfold", which keeps groups whole.')
    return splitting.predefined(labels, members)


def _by_column(
    column: str, labels: Ints, groups: Ints | None, ordered: bool, codes: Ints, times: Floats | None
) -> list[Folds]:
    name = f"The fold column {quoted(column)}"
    rows = np.flatnonzero(labels >= 0)
    if codes[rows].min() < 0:
        raise _refusal(
            f"{name} is empty in row {rows[np.argmax(codes[rows] < 0)] + 1}. Give every row a fold."
        )
    numbers = np.cumsum(np.bincount(codes[rows]) > 0) - 1
    if numbers[-1] == 0:
        raise _refusal(f"{name} has only one value. It needs one for each of at least two folds.")
    _limit_splits(int(numbers[-1]) + 1, f"{name} should have a few distinct values.")

    folds = _folds_in_time_order(name, labels, codes, times)[rows] if ordered else numbers[codes[rows]]
    if groups is not None:
        members = splitting.number_groups(labels, groups)
        first_rows = np.unique(members, return_index=True)[1][members]
        if (strays := np.flatnonzero(folds != folds[first_rows])).size:
            raise _refusal(
                f"{name} parts rows {rows[first_rows[strays[0]]] + 1} and {rows[strays[0]] + 1}, which are "
                'of one group. Give each group one fold, or drop "group_column".'
            )
    return splitting.predefined(labels, folds, ordered=ordered)


def _folds_in_time_order(name: str, labels: Ints, codes: Ints, times: Floats | None) -> Ints:
    """Number each labelled row's fold in the order of time. Refuse folds that overlap in time."""
    rows = splitting.in_time_order(labels, times)
    numbers = splitting.number_groups(labels[rows], codes[rows])
    steps = np.diff(numbers)
    if times is not None and (parted := np.flatnonzero((steps != 0) & (np.diff(times[rows]) == 0))).size:
        raise _refusal(
            f"{name} parts rows {rows[parted[0]] + 1} and {rows[parted[0] + 1] + 1}, which are of one time. "
            "Give each time one fold."
        )
    if (returns := np.flatnonzero(steps < 0)).size:
        demand = '"ordered", each fold must be a run of consecutive rows'
        if times is not None:
            demand = '"time_column", each fold must be one span of time'
        raise _refusal(f"{name} returns to an earlier fold in row {rows[returns[0] + 1] + 1}. With {demand}.")
    folds = np.full(len(labels), -1)
    folds[rows] = numbers
    return folds
