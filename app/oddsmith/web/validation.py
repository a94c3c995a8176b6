"""Pydantic's complaints as a few short sentences, which name the field and never echo a large input."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from oddsmith.errors import InvalidInputError, listed, quoted

Body = TypeVar("Body", bound=BaseModel)
Fault: TypeAlias = Mapping[str, Any]
Steps: TypeAlias = Sequence[str | int]

MOST_FAULTS = 3
_PLACES = {"body": "Field", "query": "Query option", "path": "Path part", "header": "Header"}
_PREDICATES = {
    "missing": "is required",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
    "int_parsing_size": "is out of range. Give a number with fewer digits",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "float_parsing": "must be a number",
}
_BOUNDS = {
    "greater_than": "more than",
    "greater_than_equal": "at least",
    "less_than": "less than",
    "less_than_equal": "at most",
}
_LONGEST_MISSPELLING = 60


def validated(model: type[Body], body: object) -> Body:
    """For a route that parses its own body."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        faults = [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors(include_url=False)]
        raise invalid_request(faults, body, model) from None


def invalid_request(faults: Sequence[Fault], body: object, body_type: object) -> InvalidInputError:
    """`faults` are pydantic's, each `loc` starting with "body", "query", "path" or "header"."""
    # A misspelt field also leaves the right one missing, and is the more useful half of the story.
    ordered = sorted(faults[:100], key=lambda fault: fault["type"] != "extra_forbidden")
    sentences = list(dict.fromkeys(_sentence(fault, body, body_type) for fault in ordered))
    more = " There are further faults." if len(sentences) > MOST_FAULTS else ""
    code = "unknown_option" if ordered[0]["type"] == "extra_forbidden" else "invalid_request"
    return InvalidInputError(code, " ".join(sentences[:MOST_FAULTS]) + more)


def _sentence(fault: Fault, body: object, body_type: object) -> str:
    kind, context, subject = fault["type"], fault.get("ctx", {}), _subject(fault, body)
    place, *steps = fault["loc"]
    root = body_type if place == "body" else None
    if kind in _PREDICATES:
        return f"{subject} {_PREDICATES[kind]}."
    if kind in _BOUNDS:
        [bound] = context.values()
        return f"{subject} must be {_BOUNDS[kind]} {str(bound).removesuffix('.0')}."
    if kind == "extra_forbidden":
        return f"{subject} is not known here. {_suggestion(str(steps[-1]), _models_at(root, steps[:-1]))}"
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        field = context["discriminator"].strip("'")
        tags = [tag for model in _models_at(root, steps) for tag in _constants(model).get(field, ())]
        found = (
            f"has the {quoted(field)} {quoted(context['tag'])}"
            if "tag" in context
            else f"has no {quoted(field)}"
        )
        return f"{subject} {found}. Give one of {listed(tags, most=20) or 'those in /docs'}."
    message = str(fault["msg"]).removeprefix("Value error, ").removesuffix(".")
    return f"{subject}: {message[:400]}."


def _subject(fault: Fault, body: object) -> str:
    place, *steps = fault["loc"]
    if place == "body":
        steps = _steps_in(body, steps, ends_outside=fault["type"] == "missing")
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
    return f"{_PLACES[place]} {quoted(path, longest=120)}" if path else f"The {place}"


def _steps_in(body: Any, steps: Steps, *, ends_outside: bool) -> list[str | int]:
    """The steps that the user wrote, without the names that pydantic gives to a union's branches."""
    kept = []
    for step in steps[:-1] if ends_outside else steps:
        in_list = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if in_list or (isinstance(body, dict) and step in body):
            kept.append(step)
            body = body[step]
    return [*kept, *steps[-1:]] if ends_outside else kept


def _suggestion(unknown: str, models: Sequence[type[BaseModel]]) -> str:
    known = list(dict.fromkeys(name for model in models for name in _field_types(model)))
    if nearest := get_close_matches(unknown[:_LONGEST_MISSPELLING].lower(), known, n=1):
        return f"Did you mean {quoted(nearest[0])}?"
    return f"The fields are {listed(known, most=30)}." if known else "Check its spelling against /docs."


def _models_at(root: object, steps: Steps) -> list[type[BaseModel]]:
    """The models that may stand at a fault's place. A step is a field, a union's tag, an index or a key."""
    models = _models_in(root)
    for step in steps:
        tagged = [model for model in models if (step,) in _constants(model).values()]
        fields = [_field_types(model).get(str(step)) for model in models]
        models = tagged or [inner for field in fields for inner in _models_in(field)] or models
    return models


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    """Those inside its unions, lists, dicts and named aliases too."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    parts = [annotation.__value__] if hasattr(annotation, "__value__") else get_args(annotation)
    return [model for part in parts for model in _models_in(part)]


def _field_types(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _constants(model: type[BaseModel]) -> dict[str, tuple[Any, ...]]:
    return {name: get_args(kind) for name, kind in _field_types(model).items() if get_origin(kind) is Literal}
