"""Define how a classifier names its encoder, and where it gets that encoder from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field, with_config

from oddsmith.embedding.encoder import Embeddings, SentenceEncoder, loaded_encoder
from oddsmith.embedding.files import EncoderFiles
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import InvalidInputError, quoted


@with_config(extra="forbid")
@dataclass(frozen=True)
class EncoderId:
    """An EncoderId identifies a model's encoder by its `sha256`, since a name may later mean other files.

    Models store these fields.
    """

    name: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    dimensions: Annotated[int, Field(ge=1)]
    max_tokens: Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class EncoderSource:
    """An EncoderSource finds and loads encoders. This base class knows no encoders.

    `default` names the encoder that `auto` tries.
    """

    default: str | None = None

    def known(self) -> list[EncoderId]:
        """List the encoders. If two share a name, the current one comes first."""
        return []

    def find(self, name: str) -> EncoderId | None:
        return next((each for each in self.known() if each.name == name), None)

    def named(self, name: str) -> EncoderId:
        """Return the encoder of this name, or refuse the name."""
        if found := self.find(name):
            return found
        known = self.known()
        names = ", ".join(quoted(each, 200) for each in dict.fromkeys(each.name for each in known))
        advice = f"Use one of {names}, or start" if known else "There is none yet: start"
        raise InvalidInputError(
            "unknown_encoder",
            f'"encoder" is {quoted(name, 200)}, which this service does not have. '
            f"{advice} it with --encoder NAME.",
        )

    def load(self, encoder: EncoderId) -> SentenceEncoder:
        raise InvalidInputError(
            "unknown_encoder",
            f"This model reads text with the encoder {quoted(encoder.name, 200)}. Say where that is, as in "
            f"oddsmith.load(path, encoder={quoted(encoder.name, 200)}).",
        )

    def encode(
        self, encoder: EncoderId, texts: Sequence[str], first_row: int, progress: Progress = no_progress
    ) -> Embeddings:
        """Encode some distinct texts. `first_row` tells a cache which partition they are from."""
        return self.load(encoder).encode(texts, progress)


NO_ENCODERS = EncoderSource()


@dataclass(frozen=True, kw_only=True)
class FetchedEncoder(EncoderSource):
    """A FetchedEncoder supplies one encoder from a folder or a hub, for `oddsmith.load`."""

    loaded: SentenceEncoder

    @classmethod
    def of(cls, name: str, wanted: EncoderId) -> Self:
        files = _fetch_exactly(name, wanted)
        return cls(loaded=loaded_encoder(name, wanted.sha256, lambda: files))

    def load(self, encoder: EncoderId) -> SentenceEncoder:
        return self.loaded


@dataclass(frozen=True)
class NamedEncoders(EncoderSource):
    """NamedEncoders fetches an encoder by its own name, from a folder or a hub, for one fit or prediction.

    It caches its embeddings, since a fit or a prediction encodes its texts ahead, and then asks again.
    """

    _encoded: dict[tuple[str, ...], Embeddings] = field(default_factory=dict)

    def find(self, name: str) -> EncoderId:
        files = EncoderFiles.fetch(name)
        loaded = loaded_encoder(name, files.sha256, lambda: files)
        return EncoderId(name, files.sha256, loaded.dimensions, loaded.max_tokens)

    def load(self, encoder: EncoderId) -> SentenceEncoder:
        return loaded_encoder(encoder.name, encoder.sha256, lambda: _fetch_exactly(encoder.name, encoder))

    def encode(
        self, encoder: EncoderId, texts: Sequence[str], first_row: int, progress: Progress = no_progress
    ) -> Embeddings:
        if (key := (encoder.sha256, *texts)) not in self._encoded:
            self._encoded[key] = super().encode(encoder, texts, first_row, progress)
        return self._encoded[key]


def _fetch_exactly(name: str, wanted: EncoderId) -> EncoderFiles:
    """Fetch an encoder's files, and refuse any but those that a model was trained with."""
    fetched = EncoderFiles.fetch(name)
    if (files := fetched.as_named_by(wanted.sha256, wanted.max_tokens)) is None:
        raise InvalidInputError(
            "encoder_differs",
            f"{quoted(name, 200)} has the digest {fetched.sha256}, but the model was trained with "
            f"{quoted(wanted.name, 200)} of the digest {wanted.sha256}. Name a folder with those very "
            "files, or their revision as NAME@COMMIT.",
        )
    return files
