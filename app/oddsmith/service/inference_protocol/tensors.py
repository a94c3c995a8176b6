"""This module turns a request's tensors, JSON or binary, into rows, and a reply's tensors into bytes."""

import math
import struct
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.classifier.model import Classifier
from oddsmith.errors import InvalidInputError, TooLargeError, listed, quoted
from oddsmith.service.inference_protocol.schemas import Datatype, InputTensor
from oddsmith.service.models.schemas import limit_rows
from oddsmith.service.predictions.reading import USE_SCORING
from oddsmith.tabular.names import find_name

# The largest JSON body holds about this many cells. A binary or compressed one could hold many more.
MAX_CELLS = 5_000_000
_DTYPES: dict[Datatype, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    "UINT8": np.dtype("u1"),
    "UINT16": np.dtype("<u2"),
    "UINT32": np.dtype("<u4"),
    "UINT64": np.dtype("<u8"),
    "INT8": np.dtype("i1"),
    "INT16": np.dtype("<i2"),
    "INT32": np.dtype("<i4"),
    "INT64": np.dtype("<i8"),
    "FP16": np.dtype("<f2"),
    "BF16": np.dtype("<u2"),  # numpy has no such type; it is the upper half of an FP32
    "FP32": np.dtype("<f4"),
    "FP64": np.dtype("<f8"),
}
_LENGTH = struct.Struct("<I")


def rows_of_tensors(
    classifier: Classifier, tensors: Sequence[InputTensor], binary: memoryview
) -> list[dict[str, Any]]:
    """Turn a request's input tensors into rows, each of which maps the model's columns to their cells."""
    _check_sizes(tensors)
    vectors = _vector_columns(classifier, tensors)
    names = _column_names(classifier, tensors, vectors)
    columns = _read_tensors(tensors, binary, vectors)
    if len(names) > len(tensors):
        columns = [columns[0][at :: len(names)] for at in range(len(names))]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_bytes(datatype: Datatype, elements: list[Any]) -> bytes:
    """Encode a tensor's elements as the binary tensor extension specifies."""
    if datatype != "BYTES":
        return np.array(elements, _DTYPES[datatype]).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, elements))


def _check_sizes(tensors: Sequence[InputTensor]) -> None:
    first = tensors[0]
    for tensor in tensors:
        if tensor.shape[0] != first.shape[0]:
            raise _invalid_tensor(
                tensor,
                f"has the shape {tensor.shape}, but {quoted(first.name)} has {first.shape}. "
                "Give every input the same number of rows.",
            )
    limit_rows(range(first.shape[0]), USE_SCORING)
    if (cells := sum(math.prod(tensor.shape) for tensor in tensors)) > MAX_CELLS:
        raise TooLargeError(
            "too_large", f"The request has {cells:,} cells, and the limit is {MAX_CELLS:,}. {USE_SCORING}"
        )


def _vector_columns(classifier: Classifier, tensors: Sequence[InputTensor]) -> dict[str, str]:
    """Map each vector tensor's name to its column's. If the model has one column, any name matches it."""
    columns = {name: column for name, column in classifier.columns.items() if column.type == "vector"}
    only = next(iter(columns)) if columns and len(tensors) == len(classifier.columns) == 1 else None
    found = {}
    for tensor in tensors if columns else ():
        name = find_name(tensor.name, columns) or only
        if name is None or tensor.datatype == "BYTES":
            continue
        if _width(tensor) != columns[name].dimensions or tensor.datatype == "BOOL":
            raise _invalid_tensor(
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
            raise _invalid_tensor(tensor, "is given twice. Keep one.")
        if _width(tensor) != 1 and tensor.name not in vectors:
            raise _invalid_tensor(
                tensor, f"has the shape {tensor.shape}. Among several inputs, each is [rows] or [rows, 1]."
            )
        names[tensor.name] = None
    return list(names)


def _width(tensor: InputTensor) -> int:
    return math.prod(tensor.shape[1:])


def _is_matrix(classifier: Classifier, tensor: InputTensor) -> bool:
    """Return whether a lone tensor stands for all the features, and not for the one column that it names."""
    is_unnamed = find_name(tensor.name, classifier.columns) is None
    return _width(tensor) != 1 or (is_unnamed and tensor.datatype != "BYTES")


def _matrix_names(classifier: Classifier, tensor: InputTensor) -> list[str]:
    """Name a matrix's columns: the model's features, with or without the constant columns it ignores."""
    features = list(classifier.used_columns)
    names = list(classifier.columns) if _width(tensor) == len(classifier.columns) else features
    advice = f"one input for each feature, named {listed(features)}"
    if any(classifier.columns[name].type != "number" for name in names):
        raise _invalid_tensor(
            tensor, f"cannot stand for all the features, as they are not all numbers. Send {advice}."
        )
    if not names or _width(tensor) != len(names):
        raise _invalid_tensor(
            tensor, f"has the shape {tensor.shape}. Send [rows, {len(features)}], or else {advice}."
        )
    return names


def _invalid_tensor(tensor: InputTensor, fault: str) -> InvalidInputError:
    return InvalidInputError("invalid_tensor", f"Input {quoted(tensor.name)} {fault}")


def _read_tensors(tensors: Sequence[InputTensor], binary: memoryview, vectors: Container[str]) -> list[Any]:
    """Read each tensor as a flat list, or as a (rows, dimensions) array if it is named in `vectors`.

    `binary` holds the bytes of the binary tensors, one after another.
    """
    sizes = [tensor.parameters.binary_data_size if tensor.parameters else None for tensor in tensors]
    if (declared := sum(filter(None, sizes))) != len(binary):
        raise InvalidInputError(
            "invalid_tensor",
            f"The inputs' binary_data_size adds up to {declared:,}, but {len(binary):,} bytes follow the "
            "JSON. Check each size, and the header Inference-Header-Content-Length.",
        )
    found: list[Any] = []
    for tensor, size in zip(tensors, sizes, strict=True):
        if tensor.data is None and size is not None:
            elements = _from_bytes(tensor, binary[:size])
            binary = binary[size:]
        elif tensor.data is not None and size is None:
            elements = _checked(tensor, _flattened(tensor, tensor.data))
        else:
            raise _invalid_tensor(tensor, 'needs either "data" or the parameter "binary_data_size".')
        if tensor.name in vectors:
            found.append(np.array(elements, np.float64).reshape(tensor.shape[0], _width(tensor)))
        else:
            found.append(elements if isinstance(elements, list) else elements.tolist())
    return found


def _flattened(tensor: InputTensor, data: list[Any]) -> list[Any]:
    if len(tensor.shape) == 2 and data and isinstance(data[0], list):
        width = tensor.shape[1]
        for at, row in enumerate(data):
            if not isinstance(row, list) or len(row) != width:
                raise _invalid_tensor(
                    tensor, f"has the shape {tensor.shape}, but its row {at + 1} is not a list of {width:,}."
                )
        data = list(chain.from_iterable(data))
    if len(data) != math.prod(tensor.shape):
        raise _wrong_size(tensor, f"{math.prod(tensor.shape):,} elements", len(data))
    return data


def _checked(tensor: InputTensor, elements: list[Any]) -> list[Any]:
    fits = _test_of(tensor.datatype)
    for at, element in enumerate(elements):
        if element is not None and not fits(element):
            raise _invalid_tensor(
                tensor,
                f"is {tensor.datatype}, which cannot hold its element {at + 1}, {quoted(element)}. "
                "Change the datatype, or send null for what is unknown.",
            )
    return elements


def _test_of(datatype: Datatype) -> Callable[[Any], bool]:
    if "INT" in datatype:
        limits = np.iinfo(_DTYPES[datatype])
        low, high = limits.min, limits.max
        return lambda element: type(element) in (int, float) and low <= element <= high and element % 1 == 0
    types = {"BOOL": (bool,), "BYTES": (str,)}.get(datatype, (int, float))
    return lambda element: type(element) in types


def _from_bytes(tensor: InputTensor, raw: memoryview) -> list[Any] | NDArray[Any]:
    count = math.prod(tensor.shape)
    if tensor.datatype == "BYTES":
        return _texts(tensor, raw, count)
    dtype = _DTYPES[tensor.datatype]
    if len(raw) != count * dtype.itemsize:
        raise _wrong_size(tensor, f"{count * dtype.itemsize:,} bytes of {tensor.datatype}", len(raw))
    array = np.frombuffer(raw, dtype)
    if tensor.datatype == "BF16":
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array


def _texts(tensor: InputTensor, raw: memoryview, count: int) -> list[str]:
    """Decode a binary BYTES tensor, in which each element is its length in four bytes and then its UTF-8."""
    texts: list[str] = []
    end = 0
    while len(texts) < count and (start := end + _LENGTH.size) <= len(raw):
        end = start + _LENGTH.unpack_from(raw, end)[0]
        try:
            texts.append(str(raw[start:end], "utf-8"))
        except UnicodeDecodeError:
            raise _invalid_tensor(tensor, f"is not UTF-8 in its element {len(texts) + 1}.") from None
    if len(texts) != count or end != len(raw):
        raise _invalid_tensor(
            tensor,
            f"has the shape {tensor.shape}, but its {len(raw):,} bytes are not {count:,} elements. "
            "Send each as its length in four bytes, little-endian, and then its UTF-8.",
        )
    return texts


def _wrong_size(tensor: InputTensor, wanted: str, found: int) -> InvalidInputError:
    return _invalid_tensor(
        tensor, f"has the shape {tensor.shape}, which takes {wanted}, but its data has {found:,}."
    )
