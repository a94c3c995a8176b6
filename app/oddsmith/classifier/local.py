"""`oddsmith.load` runs an exported model in the user's own process."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Protocol, TypeVar, overload

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals import Series

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.task.targets import label_values
from oddsmith.embedding.source import NO_ENCODERS, FetchedEncoder
from oddsmith.tabular.frames import by_unique_name, column_name, json_cell


class _DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...


FrameT = TypeVar("FrameT", bound=_DataFrame)


class LoadedModel:
    """A loaded model predicts with no server. Any number of threads may share one."""

    __slots__ = ("_predictor",)

    def __init__(self, path: str | PathLike[str], encoder: str | PathLike[str] | None = None) -> None:
        classifier, source = read_export(Path(path).read_bytes()), NO_ENCODERS
        if classifier.encoder is not None:
            if encoder is not None:
                source = FetchedEncoder.of(fspath(encoder), classifier.encoder)
            source.load(classifier.encoder)
        self._predictor = Predictor(classifier, source)

    @overload
    def predict(self, rows: FrameT) -> FrameT: ...
    @overload
    def predict(self, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]: ...
    def predict(self, rows: Any) -> Any:
        """Return the `predictions` that the service would give. A row that it would refuse is a ValueError.

        A data frame gets a frame of its own library, with a `predicted_label` of the target's own type
        and a `p_CLASS` for each class. The warnings of its rows are raised as Python warnings.
        """
        if isinstance(rows, pa.RecordBatch | pa.RecordBatchReader):
            rows = pa.table(rows)
        frame = nw.from_native(rows, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            return nw.from_native(self._predict_frame(frame.collect())).lazy().to_native()
        if isinstance(frame, nw.DataFrame):
            return self._predict_frame(frame)
        if isinstance(rows, Mapping):
            raise ValueError("predict takes a list of rows. For one row, pass [row].")
        return self._predictor.predict([json_cell(row) for row in rows])[0]

    def _predict_frame(self, frame: nw.DataFrame[Any]) -> Any:
        index = nw.maybe_get_index(frame)
        name = partial(column_name, known=self._predictor.classifier.columns)
        own = [(name(column.name), _cells(column)) for column in frame.iter_columns()]
        levels = [
            (name(label), index.get_level_values(level))
            for level, label in enumerate(() if index is None else index.names)
            if index is not None and label is not None and name(label) not in dict(own)
        ]
        cells, _ = by_unique_name(levels + own)
        predictions = self.predict(
            dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)
        )
        _warn(predictions)
        classifier, labels = self._predictor.classifier, [each["label"] for each in predictions]
        values = label_values(classifier.target, classifier.classes)
        # Only pandas allows a column that mixes numeric labels with an action such as "review".
        if frame.implementation.is_pandas() or values.keys() >= set(labels):
            labels = [values.get(label, label) for label in labels]
        columns = {"predicted_label": labels}
        for label in classifier.classes:
            columns[f"p_{label}"] = [each["posteriors"][label] for each in predictions]
        made = nw.from_dict(columns, backend=frame.implementation).to_native()
        if index is not None:
            made.index = index
        return made


def _warn(predictions: Iterable[Mapping[str, Any]]) -> None:
    """Raise one warning for each code and column, pointing at the line that called `predict`."""
    firsts, counts = dict[Any, tuple[int, str]](), Counter[Any]()
    for row, prediction in enumerate(predictions, 1):
        for warning in prediction.get("warnings", ()):
            key = warning["code"], warning.get("column")
            firsts.setdefault(key, (row, f"{warning['message']} ({warning['code']})"))
            counts[key] += 1
    for key, (row, message) in firsts.items():
        others = f" and {counts[key] - 1:,} more" if counts[key] > 1 else ""
        warnings.warn(f"Row {row}{others}: {message}", stacklevel=4)


def _cells(column: Series[Any]) -> list[Any]:
    """List a column's cells. Float32 goes through numpy, since `to_list` would add digits to it."""
    return list(column.fill_null(math.nan).to_numpy()) if column.dtype == nw.Float32 else column.to_list()
