"""The embedding term reads a text as the vector that a sentence encoder gives it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.classifier.terms.base import AnyFeature, CellCheck
from oddsmith.classifier.terms.vectors import Vector
from oddsmith.classifier.terms.words import TextTerm
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.partitions import Examples
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.schema import Column

_SHARE_CUT_WORTH_A_WARNING = 0.1


@dataclass(frozen=True)
class Embedding(Vector):
    term: "EmbeddingTerm"
    reader: EmbeddingReader

    @property
    def total_variance(self) -> float:
        """Return the total variance that a regression scales the vector to: 2 beside tf-idf.

        Tf-idf rows have length 1 and share the vector's penalty, and 2 balances the two best.
        """
        return 2 if self.term.beside_tfidf else super().total_variance

    def encode(self, data: Floats) -> Floats:
        """Drop the two rows of flags that the reader puts after the dimensions."""
        return data[:-2].astype(np.float64)

    def pieces(self) -> None:
        return None

    def constant_columns(self) -> dict[str, bool]:
        return {}

    def cell_checks(self) -> list[CellCheck]:
        unknown = "has no word that the encoder knows"
        cut = f"is longer than the {self.reader.encoder.max_tokens} tokens that the encoder reads"
        return [
            CellCheck(self.reader, "no_known_words", unknown, self.reader.has_no_known_token),
            CellCheck(self.reader, "text_cut", cut, self.reader.is_cut),
        ]

    def count_cut(self, inputs: Inputs, labels: Ints) -> int:
        return int(np.count_nonzero(self.reader.is_cut(inputs[self.reader.key]) & (labels >= 0)))


class EmbeddingTerm(TextTerm):
    """An embedding term gives a regression a text's vector. Naive Bayes never has one."""

    kind: Literal["embedding"] = "embedding"
    encoder: EncoderId
    beside_tfidf: bool
    """If the column's family weights its words by tf-idf, the vector is scaled to suit that."""

    def feature(self, columns: tuple[Column, ...]) -> Embedding:
        return Embedding(self, EmbeddingReader(columns, self.encoder))


def cut_warnings(features: Iterable[AnyFeature], examples: Examples) -> Iterator[DataWarning]:
    """Warn of each column in which many of the training texts were longer than the encoder reads."""
    for each in (feature for feature in features if isinstance(feature, Embedding)):
        cut, rows = sum(examples.map(each.count_cut, examples.labels)), np.count_nonzero(examples.labels >= 0)
        if cut >= _SHARE_CUT_WORTH_A_WARNING * rows:
            message = (
                f"The encoder reads the first {each.reader.encoder.max_tokens} tokens of a text, and about "
                f"{round(cut / rows, 1):.0%} of those in column {quoted(each.term.columns[0])} are longer. "
                "Put what matters first, keep the words beside the vectors, or use an encoder that reads "
                "more."
            )
            yield DataWarning("text_cut", message, each.term.columns[0])
