"""The options that the families of text share."""

from collections.abc import Iterable
from typing import Annotated, TypeAlias

from pydantic import AfterValidator, StrictInt
from typing_extensions import TypeAliasType

from oddsmith.classifier.features.base import AnyFeature
from oddsmith.classifier.features.family import Family, is_numeric, unsuitable_family
from oddsmith.classifier.features.words import Weighting, WordFeature
from oddsmith.classifier.options import optional
from oddsmith.classifier.readers.tokens import Unit
from oddsmith.classifier.readers.words import WordReader
from oddsmith.errors import quoted
from oddsmith.tabular.schema import Column

TokenUnit = TypeAliasType("TokenUnit", Unit)
WordWeighting = TypeAliasType("WordWeighting", Weighting)

LONGEST_NGRAM = 8
_TEXT_OPTIONS = ("tokens", "ngrams", "weighting", "min_count", "character_ngrams")


def _is_a_range(ngrams: tuple[int, int]) -> tuple[int, int]:
    if not 1 <= ngrams[0] <= ngrams[1] <= LONGEST_NGRAM:
        raise ValueError(f"give the shortest and the longest length, from 1 to {LONGEST_NGRAM}, as in [1, 2]")
    return ngrams


NgramRange: TypeAlias = Annotated[tuple[StrictInt, StrictInt], AfterValidator(_is_a_range)]


class WordFamily(Family):
    """A family that reads text as words, and numbers as they are."""

    tokens: TokenUnit | None = optional('Text: "words" (the default) or "characters".')
    ngrams: NgramRange | None = optional("Text: the shortest and longest run of tokens. Default [1, 1].")
    weighting: WordWeighting | None = optional('Text: "counts" (the default), "binary" or "tfidf".')
    min_count: StrictInt | None = optional(
        "Text: the fewest rows that a word must be in. Default 1.", ge=1, le=2**31
    )

    @property
    def token_unit(self) -> Unit | None:
        return self.tokens

    def for_column(self, column: Column) -> Family:
        if not is_numeric(column):
            defaults = {"tokens": "words", "ngrams": (1, 1), "weighting": "counts", "min_count": 1}
            return self.model_copy(update=defaults | self.model_dump())
        for option in _TEXT_OPTIONS:
            if getattr(self, option, None) is not None:
                raise unsuitable_family(
                    column, f"holds numbers, and {quoted(option)} is an option for text. Remove it."
                )
        return self

    def text_features(self, feature: type[WordFeature], columns: Iterable[Column]) -> list[AnyFeature]:
        """One for each column, since each has a vocabulary of its own."""
        assert self.tokens and self.ngrams and self.weighting and self.min_count
        return [
            feature(WordReader((column,), self.tokens, self.ngrams), self.weighting, self.min_count)
            for column in columns
        ]
