"""The sentence encoder that a recipe names, or that `auto` may try."""

from collections.abc import Iterable

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.embedding.encoder import CHARACTERS_A_TOKEN
from oddsmith.embedding.source import EncoderId, EncoderSource
from oddsmith.errors import InvalidInputError

# About ten minutes of two cores, for a small encoder. `auto` does not spend more on what may not help.
_MOST_TOKENS_TRIED = 4_000_000


def with_encoder_named(recipe: Recipe, source: EncoderSource) -> Recipe:
    """To do without the words is to ask for the service's own encoder."""
    if recipe.keep_words is not False or recipe.encoder:
        return recipe
    if source.default is None:
        detail = (
            '"keep_words": false needs an "encoder", and this service has none set. Name one, or remove it.'
        )
        raise InvalidInputError("invalid_recipe", detail)
    return recipe.changed(encoder=source.default)


def find_encoder(recipe: Recipe, source: EncoderSource) -> EncoderId | None:
    if isinstance(recipe.encoder, str):
        return source.named(recipe.encoder)
    is_open = recipe.algorithm == "auto" and recipe.encoder is None
    return source.named(source.default) if is_open and source.default else None


def is_worth_trying(encoder: EncoderId, texts: Iterable[TextProfile], rows: int) -> bool:
    tokens = sum(min(text.mean_length / CHARACTERS_A_TOKEN, encoder.max_tokens) for text in texts)
    return rows * tokens <= _MOST_TOKENS_TRIED
