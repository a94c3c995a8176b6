"""`OddsmithClassifier` is a scikit-learn estimator. It fits in process, by the code that the service runs."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from scipy import sparse

from oddsmith.classifier.in_memory import Target, score_columns, train_on_columns
from oddsmith.classifier.inference.matching import match_keys
from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.persistence import serialising
from oddsmith.classifier.recipe.recipe import Label, Recipe
from oddsmith.classifier.recipe.rules import action_names
from oddsmith.cores import usable_cores
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.errors import DataWarning, listed
from oddsmith.tabular.column_types.sparse import FEATURES
from oddsmith.tabular.frames import FrameColumn, by_unique_name, column_name, flat_columns, json_cell
from oddsmith.tabular.names import clean_name, find_name
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import PADDING

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags, estimator_html_repr
    from sklearn.utils.multiclass import type_of_target
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
    from threadpoolctl import ThreadpoolController
except ImportError as error:
    raise ImportError('The estimator needs the extra "sklearn", as in pip install ".[sklearn]".') from error

__all__ = ["OddsmithClassifier", "OddsmithWarning"]

_MOST_DENSE_CELLS = 100_000_000
_MOST_PICTURES = 12
_READ_OPTIONS = [
    "types",
    "missing",
    "missing_in",
    "not_missing",
    "decimal",
    "date_order",
    "case_sensitive",
    "literal",
]
_LABEL = TypeAdapter[str](Label)
_LIMITING = threading.Lock()

_FrameOrArray: TypeAlias = nw.DataFrame[Any] | NDArray[Any] | sparse.csr_array


class OddsmithWarning(UserWarning):
    """An OddsmithWarning is one that the service would put in its reply. Test its `code`."""

    def __init__(self, message: str, code: str = "", column: str | None = None) -> None:
        super().__init__(message)
        self.code, self.column = code, column


@dataclass(repr=False, eq=False)
class OddsmithClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """This estimator fits Naive Bayes or a logistic regression to raw columns, and by default chooses which.

    `X` is a data frame, with any text, categories, dates and missing values, or an array, or a sparse
    matrix, which becomes one sparse column named `features`. The parameters are the fields of the service's
    recipe, and None leaves one at its default. `target` only names `y` in the exported model, and keeps a
    column of that name out of the features.

    A fit sets `classes_`, `n_features_in_`, `feature_names_in_` and `recipe_`, which has each choice made.
    """

    algorithm: str = "auto"
    _: KW_ONLY
    target: str | None = None
    features: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    families: Mapping[str, Any] | None = None
    number_family: str | Mapping[str, Any] | None = None
    positive_class: str | float | None = None
    alpha: float | str | None = None
    priors: Mapping[Any, float] | str | None = None
    missing: str | None = None
    l2: float | str | None = None
    l1: float | str | None = None
    penalty: str | None = None
    smooth: Sequence[str] | bool | str | None = None
    interactions: Sequence[Sequence[str]] | str | None = None
    monotone: Mapping[str, str] | None = None
    weight_column: str | bool | None = None
    group_column: str | bool | None = None
    duplicates: str | None = None
    ordered: bool | None = None
    calibration: str | None = None
    decision: Mapping[str, Any] | None = None
    fit_to_loss: bool | None = None
    time_column: str | bool | None = None
    half_life: float | None = None
    encoder: str | PathLike[str] | bool | None = None
    keep_words: bool | None = None
    class_names: bool | None = None
    unlabelled: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, upload: Mapping[str, Any] | None = None) -> Self:
        """Fit the model. A row whose `sample_weight` is 2 counts as two rows.

        `upload` has options for reading `X`, spelt as in an upload's query: `{"not_missing": "NA,-999"}`.
        """
        given = {
            name: _as_field(name, value) for name, value in self.get_params().items() if value is not None
        }
        y_name = clean_name(column_name(getattr(y, "name", None)))
        recipe, options = Recipe.model_validate({"target": y_name or "target"} | given), _read_options(upload)
        X = self._checked(X)
        validate_data(self, X, y, skip_check_array=True)
        columns, renamed = _named_columns(X)
        names = list(columns)
        if self.target is not None:
            columns.pop(find_name(recipe.target, columns) or "", None)
        classes, target = _read_target(y, may_lack_labels=recipe.unlabelled == "learn")
        check_consistent_length(X, target.codes)
        if sample_weight is not None:
            if recipe.weight_column:
                raise ValueError('Both sample_weight and "weight_column" give weights. Remove one.')
            sample_weight = _read_weights(sample_weight, X.shape[0])
        with _threads() as threads:
            flat = flat_columns(
                columns, nested={name for name in columns if options.asked_type(name) != "sparse"}
            )
            classifier, found = train_on_columns(flat, target, sample_weight, recipe, options, threads)
        self._classifier, self._names, self._is_named = classifier, names, isinstance(X, nw.DataFrame)
        self._is_sparse = sparse.issparse(X)
        # `_places` has the index in `classes_` of each of the model's classes, which are sorted as text.
        self._places = np.array([target.labels.index(label) for label in classifier.classes])
        self.classes_, self.recipe_ = classes, classifier.recipe.model_dump(mode="json")
        if sample_weight is not None:  # the column that holds them is not one of X's
            self.recipe_["weight_column"] = self.weight_column
        _warn([*renamed, *found], stacklevel=3)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label by the decision rule.

        Under a rule that may hand a row off, the array holds objects, and such a row gets the action's name.
        """
        log_posteriors = self._log_posteriors(X)
        labels, actions = self.classes_[self._places], self._hand_offs()
        if actions:
            labels = np.array([*labels.tolist(), *actions], object)
        chosen: NDArray[Any] = labels[self._classifier.actions(log_posteriors)]
        return chosen

    def predict_proba(self, X: Any) -> Floats:
        """Return the (rows, classes) posteriors, in the order of `classes_`."""
        return np.exp(self._by_class(self._log_posteriors(X)))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of the posteriors, which stay exact where those round to 0 or 1."""
        return self._by_class(self._log_posteriors(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A row that is handed off counts as wrong, so handing off wins no search."""
        check_is_fitted(self)
        if not self._hand_offs() and self.unlabelled != "learn":
            return float(super().score(X, y, sample_weight))
        labels = column_or_1d(_as_labels(y))
        tested = _has_label(labels)
        weights = None if sample_weight is None else np.asarray(sample_weight)[tested]
        return float(np.average(self.predict(X)[tested] == labels[tested], weights=weights))

    def effects(self) -> list[dict[str, Any]]:
        """List what each column and interaction adds to the log-odds, as the route `/effects` does."""
        check_is_fitted(self)
        labels = dict(zip(self._classifier.classes, self.classes_[self._places].tolist(), strict=True))
        return [
            each.as_json() | {"features": list(each.features), "class": labels[each.label]}
            for each in partial_effects(self._classifier)
        ]

    def export(self, path: str | PathLike[str]) -> None:
        """Write the model as the file that `POST /models/import` and `oddsmith.load` take."""
        check_is_fitted(self)
        Path(path).write_bytes(serialising.export(self._classifier))

    def _checked(self, table: Any) -> _FrameOrArray:
        """Return a data frame of any library as one of narwhals, a sparse matrix as CSR, or else an array."""
        frame = nw.from_native(table, pass_through=True)
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        if isinstance(frame, nw.DataFrame):
            if 0 in frame.shape:
                raise ValueError(f"X has the shape {frame.shape}. Give at least one row and one column.")
            return frame
        array = check_array(table, accept_sparse=True, dtype=None, ensure_all_finite=False, estimator=self)
        return sparse.csr_array(array) if sparse.issparse(array) else array

    def _log_posteriors(self, table: Any) -> Floats:
        """Score a table, and return (classes, rows) in the order of the model's own classes."""
        check_is_fitted(self)
        table = self._checked(table)
        columns = _named_columns(table)[0] if isinstance(table, nw.DataFrame) else {}
        if columns and (self._is_named or columns.keys() >= set(self._names)):
            columns = match_keys(columns, set(self._names), "X").renamed(columns)
        else:
            validate_data(self, table, reset=False, skip_check_array=True)
            # The table is given the form that the model was fitted to.
            if self._is_sparse and not sparse.issparse(table):
                table = sparse.csr_array(np.asarray(table, np.float64))
            elif sparse.issparse(table) and not self._is_sparse:
                table = _made_dense(table)
            columns = dict(zip(self._names, _named_columns(table)[0].values(), strict=True))
        # A column of dicts gave the model columns named `outer.inner`.
        used = self._classifier.used_columns.keys()
        outer = {name[:at] for name in used - set(self._names) for at in range(len(name)) if name[at] == "."}
        needed = [name for name in self._names if name in used or name in outer]
        if absent := [name for name in needed if name not in columns]:
            raise ValueError(
                f"X lacks {listed(absent)}, which the model uses. Add each, even if it is empty."
            )
        with _threads() as threads:
            flat = flat_columns({name: columns[name] for name in needed}, nested=outer)
            log_posteriors, found = score_columns(self._classifier, flat, table.shape[0], threads)
        _warn(found, stacklevel=4)
        return log_posteriors

    def _by_class(self, log_posteriors: Floats) -> Floats:
        """Lay scores out as (rows, `classes_`). The model lacks a class whose rows all had weight 0."""
        by_class = np.full((log_posteriors.shape[1], len(self.classes_)), -np.inf)
        by_class[:, self._places] = log_posteriors.T
        return by_class

    def _hand_offs(self) -> list[str]:
        return action_names(self._classifier.recipe.decision, [])

    def _html_repr(self) -> str:
        """Give a notebook scikit-learn's diagram and, once the model is fitted, its strongest effects."""
        # These are not at the top, since only a notebook needs the templates.
        from oddsmith.drawing.effects import effect_picture
        from oddsmith.drawing.rendering import render

        diagram: str = estimator_html_repr(self)
        if not self.__sklearn_is_fitted__():
            return diagram
        effects = partial_effects(self._classifier)
        pictures = [effect_picture(each, self._classifier) for each in effects[:_MOST_PICTURES]]
        return diagram + str(render("drawing/notebook.html", pictures=pictures, total=len(effects)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_classifier")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model in its stored form, which every later release opens."""
        packed = {"_classifier": serialising.pack(self._classifier)} if self.__sklearn_is_fitted__() else {}
        return vars(self) | packed

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_classifier" in state:
            self._classifier = serialising.unpack(state["_classifier"])


def _made_dense(matrix: Any) -> NDArray[Any]:
    if matrix.shape[0] * matrix.shape[1] > _MOST_DENSE_CELLS:
        raise ValueError(
            f"The model was fitted to dense columns, so X, of the shape {matrix.shape}, would be made dense. "
            f"The limit is {_MOST_DENSE_CELLS:,} cells. Pass fewer rows at once, or fit to a sparse matrix."
        )
    dense: NDArray[Any] = matrix.toarray(order="F")
    return dense


def _named_columns(table: _FrameOrArray) -> tuple[dict[str, FrameColumn], list[DataWarning]]:
    """Key the columns by name, and warn of names that repeat. An array's are `x0`, `x1` and so on."""
    if isinstance(table, sparse.csr_array):
        return {FEATURES: table}, []
    if isinstance(table, np.ndarray):
        return {f"x{at}": column for at, column in enumerate(table.T)}, []
    columns: Iterable[Any] = table.iter_columns()
    return by_unique_name([(column_name(column.name), column) for column in columns])


def _read_target(y: Any, *, may_lack_labels: bool) -> tuple[NDArray[Any], Target]:
    """Return the distinct labels in scikit-learn's order, and the target that spells them as text."""
    y = column_or_1d(_as_labels(y), warn=True)
    # Only the distinct labels are sorted, since sorting all of Python's strings would slow a quick fit.
    distinct = np.fromiter(dict.fromkeys(y), object) if y.dtype == object else np.unique(y)
    if None in map(json_cell, distinct):
        if not may_lack_labels:
            raise ValueError(
                "Input y contains NaN or None. Give each row a label, drop those that have none, or set "
                'unlabelled="learn".'
            )
        has_label, codes = _has_label(y), np.full(len(y), -1)
        classes, target = _read_target(y[has_label].tolist(), may_lack_labels=False)
        codes[has_label] = target.codes
        return classes, replace(target, codes=codes)
    if (kind := type_of_target(distinct, "y")) not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. Give y as whole numbers, booleans or strings.")
    classes = np.sort(distinct)
    labels = [_LABEL.validate_python(json_cell(each)).strip(PADDING) for each in classes]
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {listed(labels)}. A classifier needs at least two.")
    return classes, Target(labels, classes.searchsorted(y), is_text=isinstance(classes[0], str))


def _has_label(y: NDArray[Any]) -> Bools:
    has_label = np.array([json_cell(each) is not None for each in y])
    if not has_label.any():
        raise ValueError("No row of y has a label. Give some rows of each class theirs.")
    return has_label


def _as_labels(y: Any) -> NDArray[Any]:
    """Return labels as an array. A NaN among strings stays missing, where numpy would spell it "nan"."""
    # Left to itself, `column_or_1d` turns the nullable types of pandas into floats.
    array = np.asarray(y)
    return np.asarray(y, object) if array.dtype.kind == "U" and "nan" in array else array


def _read_weights(given: Any, rows: int) -> Floats:
    weights: Floats = check_array(
        given, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has the shape {weights.shape}. Give one weight for each of {rows:,} rows."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some rows a weight above zero.")
    return weights


def _as_field(name: str, value: Any) -> Any:
    """Spell a parameter as JSON would. A column's label may be a number, and so may a class that is a key."""
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return [_as_field("column", each) for each in value]
    value = fspath(value) if isinstance(value, PathLike) else json_cell(value)
    return str(value) if name.endswith("column") and type(value) is int else _with_text_keys(value)


def _with_text_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {_LABEL.validate_python(json_cell(key)): _with_text_keys(inner) for key, inner in value.items()}


def _read_options(upload: Mapping[str, Any] | None) -> ReadOptions:
    if unknown := [name for name in upload or () if name not in _READ_OPTIONS]:
        raise ValueError(f"upload has {listed(unknown)}. Use only {listed(_READ_OPTIONS)}.")
    return TypeAdapter(ReadOptions).validate_python(upload) if upload else ReadOptions()


def _warn(found: Iterable[DataWarning], stacklevel: int) -> None:
    for each in found:
        warning = OddsmithWarning(f"{each.message} ({each.code})", each.code, each.column)
        warnings.warn(warning, stacklevel=stacklevel)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _threads() -> Iterator[int]:
    """Yield the number of threads to use, and meanwhile hold BLAS to one, as the service does.

    The number obeys the limits that joblib gives each worker under `n_jobs`, and `threadpool_limits`. A call
    that starts while another holds BLAS sees a limit of one, so it has nothing to set or to restore.
    """
    with _LIMITING:
        threads = min([usable_cores(), *(each["num_threads"] for each in _thread_pools().info())])
        held = _thread_pools().limit(limits=1, user_api="blas") if threads > 1 else nullcontext()
    with held:
        yield threads
