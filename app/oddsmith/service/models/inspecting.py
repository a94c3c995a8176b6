"""A model's coefficients and effects are picked out and paged here, for the routes that show them."""

from collections.abc import Sequence

from oddsmith.classifier.inspection.coefficients import coefficients
from oddsmith.classifier.inspection.effects import PartialEffect, partial_effects
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import require_label
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.service.models.schemas import CoefficientList, EffectList
from oddsmith.tabular.names import find_name


def list_coefficients(classifier: Classifier, limit: int, offset: int) -> CoefficientList:
    table = coefficients(classifier)
    items = table.items(range(len(table))[offset : offset + limit])
    return CoefficientList(items=items, total=len(table))


def find_effects(classifier: Classifier, features: Sequence[str], label: str | None) -> list[PartialEffect]:
    """Return the effects that involve all these columns, for the class `label` if one is given."""
    wanted = [_feature_named(classifier, name) for name in features]
    if len(set(wanted)) < len(wanted) and wanted not in list(classifier.recipe.interactions or ()):
        raise InvalidInputError(
            "invalid_request",
            f'"feature" and "with" are both {quoted(features[0])}. A pair needs two columns.',
        )
    class_index = None if label is None else require_label(label, classifier.classes, "class")
    return partial_effects(classifier, class_index, wanted)


def _feature_named(classifier: Classifier, name: str) -> str:
    if (found := find_name(name, classifier.used_columns)) is None:
        detail = f"The model uses no column {quoted(name)}. Use one of {listed(classifier.used_columns, 20)}."
        raise InvalidInputError("unknown_column", detail)
    return found


def effect_to_draw(effects: Sequence[PartialEffect], features: Sequence[str], offset: int) -> PartialEffect:
    """Pick the effect at `offset`. If one column was named, count only its own effects, not interactions."""
    own = [each for each in effects if not features or len(each.features) == len(features)]
    if offset < len(own):
        return own[offset]
    if own:
        detail = f'"offset" is {offset:,}, which is past the last effect. Use at most {len(own) - 1:,}.'
    elif features:
        detail = f'The model has no pair of {" and ".join(map(quoted, features))}. Leave out "with".'
    else:
        detail = "The model has no effect to draw, since no column tells its classes apart."
    raise InvalidInputError("nothing_to_draw", detail)


def list_effects(effects: Sequence[PartialEffect], limit: int, offset: int) -> EffectList:
    items = [each.as_json() for each in effects[offset : offset + limit]]
    return EffectList(items=items, total=len(effects))
