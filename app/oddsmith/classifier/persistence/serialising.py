"""This module turns a classifier into bytes and back: packed for the store, or as JSON for export."""

import base64
import hashlib
import math
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.document import (
    FORMAT_VERSION,
    Document,
    from_document,
    invalid_document,
    invalid_field,
    to_document,
)
from oddsmith.errors import InvalidInputError, quoted

FORMAT = "oddsmith-model"

_TYPES: dict[str, np.dtype[Any]] = {"float64": np.dtype("<f8"), "int32": np.dtype("<i4")}


class ExportedArray(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["float64", "int32"]
    shape: list[NonNegativeInt] = Field(max_length=2)
    base64: str = Field(description="The values are in row order, and little-endian.")


class ExportedModel(BaseModel):
    """An exported model is plain data. Nothing in it is ever run."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["oddsmith-model"]
    format_version: int
    model: dict[str, Any] = Field(
        description="This has the recipe, the terms, and their columns, classes, levels and words."
    )
    arrays: dict[str, ExportedArray]
    sha256: str = Field(
        description="This digest is of the content, so it survives a change of spacing or key order."
    )


def pack(classifier: Classifier) -> bytes:
    """Write a line of JSON and then the arrays' bytes, with each array starting at a multiple of eight."""
    document = _with_plain_types(to_document(classifier))
    contents = [[name, array.dtype.name, array.shape] for name, array in document.arrays.items()]
    head = orjson.dumps({"format_version": FORMAT_VERSION, "arrays": contents, "model": document.header})
    parts = [head + b" " * (-(len(head) + 1) % 8) + b"\n"]
    for array in document.arrays.values():
        parts += [array.tobytes(), bytes(-array.nbytes % 8)]
    return b"".join(parts)


def header_bytes(content: bytes) -> int:
    """Return the length in bytes of a packed model's JSON header. It predicts the time to unpack."""
    return content.index(b"\n") + 1


def unpack(content: bytes) -> Classifier:
    offset = header_bytes(content)
    head, arrays = orjson.loads(memoryview(content)[:offset]), {}
    _require_readable(head["format_version"])
    for name, kind, shape in head["arrays"]:
        array = arrays[name] = np.frombuffer(content, _TYPES[kind], math.prod(shape), offset).reshape(shape)
        offset += array.nbytes + -array.nbytes % 8
    return from_document(Document(head["model"], arrays, head["format_version"]))


def export(classifier: Classifier) -> bytes:
    document = _with_plain_types(to_document(classifier))
    arrays = {
        name: {
            "type": array.dtype.name,
            "shape": array.shape,
            "base64": base64.b64encode(array.tobytes()).decode(),
        }
        for name, array in document.arrays.items()
    }
    envelope = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _digest(document)}
    return orjson.dumps(envelope | {"model": document.header, "arrays": arrays})


def read_export(content: bytes) -> Classifier:
    """Load an exported model. Anyone may have written the bytes, so all of them are checked."""
    exported = _parse(content)
    arrays = {name: _decode(name, array) for name, array in exported.arrays.items()}
    document = Document(exported.model, arrays, exported.format_version)
    try:
        is_intact = _digest(document) == exported.sha256
    except (RecursionError, orjson.JSONEncodeError):
        is_intact = False
    if not is_intact:
        raise invalid_document('its content does not match its "sha256", so it was changed after the export')
    classifier = from_document(document)
    try:
        Predictor(classifier)
    except ValueError as error:
        raise invalid_document(str(error).rstrip(".")) from None
    return classifier


def _parse(content: bytes) -> ExportedModel:
    try:
        found = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise invalid_document(f"it is cut off, or is not JSON ({where})") from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise invalid_document(f'its "format" is not "{FORMAT}"')
    _require_readable(found.get("format_version"))
    try:
        return ExportedModel.model_validate(found)
    except ValidationError as error:
        raise invalid_field(error) from None


def _require_readable(version: object) -> None:
    if type(version) is not int or version < 1:
        raise invalid_document('its "format_version" is not a whole number from 1')
    if version > FORMAT_VERSION:
        raise InvalidInputError(
            "newer_format",
            f"This model has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "It comes from a newer Oddsmith: upgrade this one.",
        )


def _decode(name: str, exported: ExportedArray) -> NDArray[Any]:
    try:
        content = base64.b64decode(exported.base64, validate=True)
        return np.frombuffer(content, _TYPES[exported.type]).reshape(exported.shape).copy()
    except ValueError:
        fault = f"the array {quoted(name)} does not hold the values that its shape needs"
        raise invalid_document(fault) from None


def _with_plain_types(document: Document) -> Document:
    arrays = {
        name: np.ascontiguousarray(array, _TYPES["int32" if array.dtype.kind == "i" else "float64"])
        for name, array in document.arrays.items()
    }
    return Document(document.header, arrays)


def _digest(document: Document) -> str:
    digest = hashlib.sha256(orjson.dumps(_with_numbers_as_bits(document.header), option=orjson.OPT_SORT_KEYS))
    for name, array in sorted(document.arrays.items()):
        digest.update(orjson.dumps([name, array.dtype.name, array.shape]))
        digest.update(array.tobytes())
    return digest.hexdigest()


def _with_numbers_as_bits(value: Any) -> Any:
    """Replace each number by its hex float, so that 1 and 1.0 give the same digest."""
    if isinstance(value, dict):
        return {key: _with_numbers_as_bits(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) is str else _with_numbers_as_bits(item) for item in value]
    return {"": (value + 0.0).hex()} if type(value) in (int, float) else value
