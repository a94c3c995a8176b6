"""This module chooses and draws the effects of a model's card, within a bound on its size."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from markupsafe import Markup

from oddsmith.classifier.inspection.effects import PartialEffect, partial_effects
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.terms.shapes import WordShape
from oddsmith.drawing.effects import effect_picture
from oddsmith.service.card.redaction import Redactor

_MOST_PICTURES = 300
# One heat map may be as large as thirty other pictures.
_MOST_CHARACTERS = 4_000_000


class DrawnEffect(NamedTuple):
    effect: PartialEffect
    picture: Markup


@dataclass(frozen=True)
class CardEffects:
    """CardEffects hold a card's pictures, and what it says of the effects that have none."""

    strongest: list[PartialEffect]
    """Each column and each interaction has its strongest class's effect here, the strongest first."""
    drawn: list[DrawnEffect]
    left_out: int
    """This many more effects could have been drawn, but for the bound."""
    vectors: list[str]
    identifiers: list[str]
    """These columns are not drawn, since their values would identify rows."""


def card_effects(classifier: Classifier, redactor: Redactor) -> CardEffects:
    by_features: dict[tuple[str, ...], list[PartialEffect]] = defaultdict(list)
    for each in partial_effects(classifier):
        by_features[each.features].append(each)
    strongest = [own[0] for own in by_features.values()]
    vectors = [each.features[0] for each in strongest if _is_vector(each)]
    shapes = redactor.shapes(each for each in strongest if not _is_vector(each))
    identifiers = [name for name in classifier.used_columns if (name,) not in shapes and name not in vectors]
    # Every column, and then every interaction, is drawn for its strongest class before any gets a second.
    in_turn = list(chain(*zip(*map(by_features.__getitem__, sorted(shapes, key=len)), strict=True)))
    drawn, size = list[DrawnEffect](), 0
    for effect in in_turn[:_MOST_PICTURES]:
        picture = Markup(effect_picture(replace(effect, shape=shapes[effect.features]), classifier))
        drawn.append(DrawnEffect(effect, picture))
        if (size := size + len(picture)) > _MOST_CHARACTERS:
            break
    places = {features: place for place, features in enumerate(shapes)}
    drawn.sort(key=lambda each: (places[each.effect.features], each.effect.output))
    return CardEffects(strongest, drawn, len(in_turn) - len(drawn), vectors, identifiers)


def _is_vector(effect: PartialEffect) -> bool:
    return isinstance(effect.shape, WordShape) and effect.shape.pictured == 0 < len(effect.shape.scores)
