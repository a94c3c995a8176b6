"""Pydantic's complaints as a few short sentences, which name the field and never echo a large input."""

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.errors import InvalidInputError, quoted

MOST_FAULTS = 3
_PLACES = {"body": "Field", "query": "Query option", "path": "Path part", "header": "Header"}
_NOT_AN_OBJECT = ("model_type", "model_attributes_type", "dict_type")


def invalid_request(faults: Sequence[Mapping[str, Any]], body: object) -> InvalidInputError:
    """`faults` are pydantic's, each `loc` starting with "body", "query", "path" or "header"."""
    # A misspelt field also leaves the right one missing, and is the more useful half of the story.
    ordered = sorted(faults[:100], key=lambda fault: fault["type"] != "extra_forbidden")
    sentences = list(dict.fromkeys(_sentence(fault, body) for fault in ordered))
    more = " There are further faults." if len(sentences) > MOST_FAULTS else ""
    code = "unknown_option" if ordered[0]["type"] == "extra_forbidden" else "invalid_request"
    return InvalidInputError(code, " ".join(sentences[:MOST_FAULTS]) + more)


def _sentence(fault: Mapping[str, Any], body: object) -> str:
    place, *steps = fault["loc"]
    if place == "body":
        steps = _steps_in(body, steps, ends_outside=fault["type"] == "missing")
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
    subject = f"{_PLACES[place]} {quoted(path, longest=120)}" if path else f"The {place}"
    if fault["type"] == "missing":
        return f"{subject} is required."
    if fault["type"] == "extra_forbidden":
        return f"{subject} is not known here. Check its spelling against /docs."
    if fault["type"] in _NOT_AN_OBJECT:
        return f"{subject} must be a JSON object."
    if fault["type"] == "union_tag_invalid":
        context = fault["ctx"]
        choice = f"{context['discriminator']} is {quoted(context['tag'])}"
        return f"{subject}: {choice}, but must be one of {context['expected_tags']}."
    message = str(fault["msg"]).removeprefix("Value error, ").removesuffix(".")
    return f"{subject}: {message[:400]}."


def _steps_in(body: Any, steps: Sequence[str | int], *, ends_outside: bool) -> list[str | int]:
    """The steps that the user wrote, without the names that pydantic gives to a union's branches."""
    kept = []
    for step in steps[:-1] if ends_outside else steps:
        in_list = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if in_list or (isinstance(body, dict) and step in body):
            kept.append(step)
            body = body[step]
    return [*kept, *steps[-1:]] if ends_outside else kept
