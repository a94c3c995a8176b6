"""This module finds the columns that hold text, whatever their type, and how that text is written."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.table import Table, cells_in_rows, sample_rows
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import decoded
from oddsmith.tabular.values.cells import UNSPACED

_SAMPLE_ROWS = 5000
_SAMPLE_CELLS = 200
_LONGEST_CELL = 300
# Fewer levels than this are a closed list of options, however wordy. Whole sentences need half as many.
_FEWEST_LEVELS = 20
_SENTENCE_WORDS = 5

_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD_BREAK = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")
_PIECE = re.compile(rf"[{UNSPACED}]{{2}}|[^\W_{UNSPACED}]+")
# No word is so long, so this is text without spaces in any other script, or a sequence such as DNA.
_LONG_RUN = re.compile(r"[^\W\d_]{16,}")
_WORD = re.compile(r"\w\w")
_PATH_OR_MAIL = re.compile(r"^[/\\]|\w[\\@]\w|://|\w/\S*[/.]\w")


@dataclass(frozen=True)
class TextProfile:
    """A text profile describes a sample of a column. `mean_length` and `alphabet` count characters."""

    is_unspaced: bool
    mean_length: float
    alphabet: int
    has_sentences: bool
    """`has_sentences` is true if the cells are longer than a name or an address usually is."""


def text_profiles(table: Table, columns: Iterable[Column]) -> dict[str, TextProfile]:
    """Profile the text columns, and the categories whose levels are sentences, paths or addresses."""
    columns = [column for column in columns if not column.undecided_dates]
    columns = [column for column in columns if column.type == "text" or _levels(column) >= _FEWEST_LEVELS / 2]
    sample = cells_in_rows(table, [column.name for column in columns], sample_rows(table, _SAMPLE_ROWS))
    profiles = {}
    for column in columns:
        strings = decoded(sample[column.name]).cast(pa.string())
        distinct = strings.drop_null().unique()
        some = distinct[:: len(distinct) // _SAMPLE_CELLS + 1]
        cells = pc.utf8_slice_codeunits(some, 0, _LONGEST_CELL).to_pylist()
        if column.type == "text" or (cells and _are_phrases(cells, column)):
            joined, mean_length = "\n".join(cells), pc.mean(pc.utf8_length(strings).fill_null(0)).as_py()
            # Emoji and single letters are no words, so only their characters can tell such texts apart.
            is_unspaced = _is_unspaced(joined) or (len(cells) > 1 and not _WORD.search(joined))
            words_a_sentence = 2 if is_unspaced else _SENTENCE_WORDS
            has_sentences = len(_PIECE.findall(joined)) >= words_a_sentence * len(cells)
            profiles[column.name] = TextProfile(is_unspaced, mean_length, len(set(joined)), has_sentences)
    return profiles


def longest_text(columns: Iterable[Column], profiles: Mapping[str, TextProfile]) -> Column | None:
    """Return the column whose texts are longest on average, or None if there are no columns."""
    lengths = {name: profile.mean_length for name, profile in profiles.items()}
    return max(columns, key=lambda column: lengths.get(column.name, 0), default=None)


def _levels(column: Column) -> int:
    return column.profile.distinct if column.profile and column.type == "category" else 0


def _are_phrases(cells: list[str], column: Column) -> bool:
    # Two or three characters are a town where they repeat, and a query or a name where they never do.
    if column.profile and column.profile.identifier and fmean(bool(_UNSPACED.search(c)) for c in cells) > 0.5:
        return True
    has_few_levels = _levels(column) < _FEWEST_LEVELS
    if has_few_levels and fmean(len(_PIECE.findall(cell)) for cell in cells) < _SENTENCE_WORDS:
        return False
    return fmean(map(_is_phrase, cells)) > 0.5


def _is_phrase(cell: str) -> bool:
    """Say whether a cell is like "12 High Street" or "/shop/shoes", and unlike "New York" or "SKU-12-B"."""
    if len(_UNSPACED.findall(cell)) >= 4 or _LONG_RUN.search(cell):
        return True
    pieces = _PIECE.findall(cell)
    words = sum(len(piece) > 1 and not any(map(str.isdigit, piece)) for piece in pieces)
    return (words >= 2 and len(pieces) >= 3) or (words >= 1 and _PATH_OR_MAIL.search(cell) is not None)


def _is_unspaced(text: str) -> bool:
    """Say whether a tenth of the words are in a script like Chinese, with no spaces put between them."""
    if 2 * sum(map(len, _LONG_RUN.findall(text))) > len(text):
        return True
    characters = len(_UNSPACED.findall(text))
    words, breaks = len(_PIECE.findall(text)), len(_WORD_BREAK.findall(text))
    return characters / 2 >= words / 10 and characters > 6 * breaks
