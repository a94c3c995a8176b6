"""The type that a target's cells had, for turning class labels, which are always text, back into them."""

import json
import re
from collections.abc import Sequence
from typing import Literal

from oddsmith.tabular.schema import Column

LabelType = Literal["text", "number", "boolean"]

# A code such as 007, or one too long for an integer column, would not come back as it was spelt.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,2})?")


def label_type(target: Column, classes: Sequence[str]) -> LabelType:
    if target.declared_strings:
        return "text"
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return "boolean"
    is_number = all(map(_NUMBER.fullmatch, classes)) and len({*map(float, classes)}) == len(classes)
    return "number" if is_number else "text"


def label_values(target: Column, classes: Sequence[str]) -> dict[str, str | float]:
    """Return each class's value. Numbers are all whole, or else all floats."""
    if label_type(target, classes) == "text":
        return {label: label for label in classes}
    values = [json.loads(label.lower()) for label in classes]
    return dict(zip(classes, map(float, values) if float in map(type, values) else values, strict=True))
