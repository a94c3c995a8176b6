"""This module turns pydantic's errors into short sentences that name the field and echo no large input."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from oddsmith.errors import InvalidInputError, TooLargeError, listed, quoted

Body = TypeVar("Body", bound=BaseModel)
ErrorDetails: TypeAlias = Mapping[str, Any]
Location: TypeAlias = Sequence[str | int]

MAX_ERRORS = 3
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
_MAX_MISSPELLING_LENGTH = 60


def validated(model: type[Body], body: object, place: Literal["body", "query"] = "body") -> Body:
    """Validate a parsed body or query. A validator's `TooLargeError` passes through as it is."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        errors: list[ErrorDetails] = [
            {**each, "loc": (place, *each["loc"])} for each in error.errors(include_url=False)
        ]
        for each in errors:
            if isinstance(cause := each.get("ctx", {}).get("error"), TooLargeError):
                raise cause from None
        raise invalid_request(errors, body, model) from None


def invalid_request(errors: Sequence[ErrorDetails], body: object, body_type: object) -> InvalidInputError:
    """Turn pydantic's `errors` into one of ours. Each `loc` starts with body, query, path or header."""
    # Unknown fields come first. A misspelt one also leaves the right one missing, which says less.
    ordered = sorted(errors[:100], key=lambda details: details["type"] != "extra_forbidden")
    sentences = list(dict.fromkeys(_sentence(details, body, body_type) for details in ordered))
    more = " There are further faults." if len(sentences) > MAX_ERRORS else ""
    code = "unknown_option" if ordered[0]["type"] == "extra_forbidden" else "invalid_request"
    return InvalidInputError(code, " ".join(sentences[:MAX_ERRORS]) + more)


def _sentence(details: ErrorDetails, body: object, body_type: object) -> str:
    kind, context = details["type"], details.get("ctx", {})
    subject = _faulty_part(details, body)
    place, *steps = details["loc"]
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
        found = f"has no {quoted(field)}"
        if "tag" in context:
            found = f"has the {quoted(field)} {quoted(context['tag'])}"
        return f"{subject} {found}. Give one of {listed(tags, most=20) or 'those in /docs'}."
    message = str(details["msg"]).removeprefix("Value error, ").removesuffix(".")
    return f"{subject}: {message[:400]}."


def _faulty_part(details: ErrorDetails, body: object) -> str:
    """Name the place of an error, as in `Field "rows[3].age"`."""
    place, *steps = details["loc"]
    if place == "body":
        steps = _steps_in(body, steps, last_is_missing=details["type"] == "missing")
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
    return f"{_PLACES[place]} {quoted(path, longest=120)}" if path else f"The {place}"


def _steps_in(body: Any, steps: Location, *, last_is_missing: bool) -> list[str | int]:
    """Keep the steps of a location that the user wrote, and drop pydantic's names for a union's branches."""
    kept = []
    for step in steps[:-1] if last_is_missing else steps:
        in_list = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if in_list or (isinstance(body, dict) and step in body):
            kept.append(step)
            body = body[step]
    return [*kept, *steps[-1:]] if last_is_missing else kept


def _suggestion(unknown: str, models: Sequence[type[BaseModel]]) -> str:
    known = list(dict.fromkeys(name for model in models for name in _field_types(model)))
    if nearest := get_close_matches(unknown[:_MAX_MISSPELLING_LENGTH].lower(), known, n=1):
        return f"Did you mean {quoted(nearest[0])}?"
    return f"The fields are {listed(known, most=30)}." if known else "Check its spelling against /docs."


def _models_at(root: object, steps: Location) -> list[type[BaseModel]]:
    """List the pydantic models that may stand at a location: a path of fields, tags, indices and keys."""
    models = _models_in(root)
    for step in steps:
        tagged = [model for model in models if (step,) in _constants(model).values()]
        fields = [_field_types(model).get(str(step)) for model in models]
        models = tagged or [inner for field in fields for inner in _models_in(field)] or models
    return models


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    """List the pydantic models in a type, looking inside unions, lists, dicts and named aliases."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    parts = [annotation.__value__] if hasattr(annotation, "__value__") else get_args(annotation)
    return [model for part in parts for model in _models_in(part)]


def _field_types(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _constants(model: type[BaseModel]) -> dict[str, tuple[Any, ...]]:
    return {name: get_args(kind) for name, kind in _field_types(model).items() if get_origin(kind) is Literal}
