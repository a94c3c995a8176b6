"""From a request's tensors to the rows that a predictor takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.classifier.model import Classifier
from oddsmith.errors import TooLargeError, listed, quoted
from oddsmith.service.inference_protocol.schemas import InputTensor
from oddsmith.service.inference_protocol.tensors import invalid_tensor, read_tensors
from oddsmith.service.models.schemas import limit_rows
from oddsmith.tabular.schema import find_name

# About what the largest JSON body can hold. As bytes, or compressed, many more would fit.
MAX_CELLS = 5_000_000
_ADVICE = "Send fewer at a time, or upload them and use /score."


def to_rows(
    classifier: Classifier, tensors: Sequence[InputTensor], binary: memoryview
) -> list[dict[str, Any]]:
    _check_sizes(tensors)
    vectors = _vector_columns(classifier, tensors)
    names = _column_names(classifier, tensors, vectors)
    columns = read_tensors(tensors, binary, vectors)
    if len(names) > len(tensors):
        columns = [columns[0][at :: len(names)] for at in range(len(names))]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _check_sizes(tensors: Sequence[InputTensor]) -> None:
    first = tensors[0]
    for tensor in tensors:
        if tensor.shape[0] != first.shape[0]:
            raise invalid_tensor(
                tensor,
                f"has the shape {tensor.shape}, but {quoted(first.name)} has {first.shape}. "
                "Give every input the same number of rows.",
            )
    limit_rows(range(first.shape[0]), _ADVICE)
    if (cells := sum(math.prod(tensor.shape) for tensor in tensors)) > MAX_CELLS:
        raise TooLargeError(
            "too_large", f"The request has {cells:,} cells, and the limit is {MAX_CELLS:,}. {_ADVICE}"
        )


def _vector_columns(classifier: Classifier, tensors: Sequence[InputTensor]) -> dict[str, str]:
    """For each tensor that holds vectors, its column. A model that has only that one takes it by any name."""
    columns = {name: column for name, column in classifier.columns.items() if column.type == "vector"}
    only = next(iter(columns)) if columns and len(tensors) == len(classifier.columns) == 1 else None
    found = {}
    for tensor in tensors if columns else ():
        name = find_name(tensor.name, columns) or only
        if name is None or tensor.datatype == "BYTES":
            continue
        if _width(tensor) != columns[name].dimensions or tensor.datatype == "BOOL":
            raise invalid_tensor(
                tensor,
                f"is {tensor.datatype} of the shape {tensor.shape}. The column {quoted(name)} holds vectors: "
                f"send numbers of the shape [rows, {columns[name].dimensions}].",
            )
        found[tensor.name] = name
    return found


def _column_names(
    classifier: Classifier, tensors: Sequence[InputTensor], vectors: Mapping[str, str]
) -> list[str]:
    if len(tensors) == 1 and vectors:
        return list(vectors.values())
    if len(tensors) == 1 and _is_matrix(classifier, tensors[0]):
        return _matrix_names(classifier, tensors[0])
    names: dict[str, None] = {}
    for tensor in tensors:
        if tensor.name in names:
            raise invalid_tensor(tensor, "is given twice. Keep one.")
        if _width(tensor) != 1 and tensor.name not in vectors:
            raise invalid_tensor(
                tensor, f"has the shape {tensor.shape}. Among several inputs, each is [rows] or [rows, 1]."
            )
        names[tensor.name] = None
    return list(names)


def _width(tensor: InputTensor) -> int:
    return math.prod(tensor.shape[1:])


def _is_matrix(classifier: Classifier, tensor: InputTensor) -> bool:
    is_unnamed = find_name(tensor.name, classifier.columns) is None
    return _width(tensor) != 1 or (is_unnamed and tensor.datatype != "BYTES")


def _matrix_names(classifier: Classifier, tensor: InputTensor) -> list[str]:
    """The model's features, with or without the constant columns that it was also given."""
    features = list(classifier.used_columns)
    names = list(classifier.columns) if _width(tensor) == len(classifier.columns) else features
    advice = f"one input for each feature, named {listed(features)}"
    if any(classifier.columns[name].type != "number" for name in names):
        raise invalid_tensor(
            tensor, f"cannot stand for all the features, as they are not all numbers. Send {advice}."
        )
    if not names or _width(tensor) != len(names):
        raise invalid_tensor(
            tensor, f"has the shape {tensor.shape}. Send [rows, {len(features)}], or else {advice}."
        )
    return names
