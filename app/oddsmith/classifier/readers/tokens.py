"""The tokeniser cuts texts into words or characters, and joins those into n-grams, many texts at a time."""

import re
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from operator import add
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Bag, sorted_csr
from oddsmith.tabular.values.cells import UNSPACED

Unit: TypeAlias = Literal["words", "characters"]

_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
# This table lower-cases ASCII and blanks its punctuation. The bytes of wider characters pass through.
_PLAIN = bytes(byte if byte > 127 or byte in _WORD_BYTES else 32 for byte in range(256)).lower()
# In fewer bytes than this, the regular expression alone is quicker than the calls to Arrow.
_FEW_BYTES = 4096
_ASCII_WORD = re.compile(r"\w\w+")
_SPACES = re.compile(r"\s\s+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


@dataclass(frozen=True)
class Tokens:
    """Tokens hold the distinct n-grams of some texts, and the index and row of each occurrence."""

    strings: pa.StringArray
    ids: Ints
    rows: Ints
    lengths: Floats

    def counted(self, codes: Ints, width: int) -> Bag:
        """Count each row's n-grams. `codes` has each one's place among `width` words, or -1 to skip it."""
        return counted(np.where(codes < 0, width, codes).take(self.ids), self.rows, self.lengths, width)


def counted(codes: Ints, rows: Ints, lengths: Floats, width: int) -> Bag:
    """Make a bag from each occurrence's word and row. The code `width` marks a word to skip."""
    # One sort of (row, word) keys groups the occurrences, and narrow keys sort fastest.
    key_type: Any = np.uint32 if (len(lengths) + 1) * (width + 1) < 2**32 else np.uint64
    stride = key_type(width + 1)
    keys = rows.astype(key_type) * stride
    np.add(keys, codes, out=keys, casting="unsafe")
    if codes.max(initial=0) == width:
        keys = keys[codes < width]
    keys.sort()
    is_edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    keys = keys.take(edges[:-1])
    words = (keys - keys // stride * stride).astype(np.int32)
    bounds = keys.searchsorted(np.arange(len(lengths) + 1, dtype=key_type) * stride).astype(np.int32)
    counts = np.subtract(edges[1:], edges[:-1], dtype=np.float64)
    return Bag(sorted_csr(counts, words, bounds, width), lengths)


def word_ngrams(text: str, ngrams: tuple[int, int]) -> tuple[list[str], int]:
    """Return one text's n-grams and its length in words. For a short text this is quicker than Arrow."""
    tokens = _words_of(text)
    following = [f" {word}" for word in tokens] if ngrams[1] > 1 else tokens
    runs, strings = tokens, list(tokens) if ngrams[0] == 1 else []
    for reach in range(1, ngrams[1]):
        runs = list(map(add, runs, following[reach:]))
        strings += runs if reach >= ngrams[0] - 1 else ()
    return strings, len(tokens)


def tokenise(texts: pa.StringArray, unit: Unit, ngrams: tuple[int, int]) -> Tokens:
    present = texts.fill_null("") if texts.null_count else texts
    units, ids, sizes = _words(present) if unit == "words" else _characters(present)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), sizes)
    lengths = sizes.astype(np.float64)
    if texts.null_count:
        lengths[texts.is_null().to_numpy(zero_copy_only=False)] = np.nan
    single = Tokens(units, ids, rows, lengths)
    return single if ngrams == (1, 1) else _ngrams(single, ngrams, " " if unit == "words" else "")


def _words(texts: pa.StringArray) -> tuple[pa.StringArray, Ints, Ints]:
    """Return the distinct words, the index of every occurrence in order, and the count in each text."""
    _, offsets, content = texts.buffers()
    if content.size < _FEW_BYTES:
        return _words_by_pattern(texts.to_pylist())
    plain = pa.py_buffer(content.to_pybytes().translate(_PLAIN))
    split = pc.ascii_split_whitespace(
        pa.Array.from_buffers(texts.type, len(texts), [None, offsets, plain], 0, texts.offset)
    )
    pieces = split.values.dictionary_encode()
    words, words_by_piece = _words_in_pieces(pieces.dictionary)
    found = words_by_piece.take(pieces.indices)
    return words, found.values.to_numpy(), np.diff(found.offsets.to_numpy()[split.offsets.to_numpy()])


def _words_in_pieces(pieces: pa.StringArray) -> tuple[pa.StringArray, pa.ListArray]:
    """Return the distinct words in these space-free strings, and each string's list of word indices."""
    is_ascii = pc.string_is_ascii(pieces).to_numpy(zero_copy_only=False)
    is_word = is_ascii & (pc.binary_length(pieces).to_numpy() > 1)
    words, sizes = pieces.filter(is_word), is_word.astype(np.int32)
    ids = np.arange(len(words), dtype=np.int32)
    if not is_ascii.all():
        others, other_ids, sizes[~is_ascii] = _words_by_pattern(pieces.filter(~is_ascii).to_pylist())
        encoded = pa.concat_arrays([words, others]).dictionary_encode()
        in_two_runs = encoded.indices.to_numpy()[np.concatenate([ids, other_ids + len(words)])]
        ids = np.empty_like(in_two_runs)
        ids[np.argsort(np.repeat(~is_ascii, sizes), kind="stable")] = in_two_runs
        words = encoded.dictionary
    return words, pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32), ids)


def _words_by_pattern(texts: list[str]) -> tuple[pa.StringArray, Ints, Ints]:
    found = list(map(_words_of, texts))
    numbers: dict[str, int] = {}
    ids = [numbers.setdefault(word, len(numbers)) for words in found for word in words]
    sizes = np.array([*map(len, found)], np.intp)
    return pa.array(list(numbers), pa.string()), np.array(ids, np.int32), sizes


def _words_of(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _word_pattern()).findall(_lowered(text))


@cache
def _word_pattern() -> re.Pattern[str]:
    # Python's \w leaves out combining marks, and so would cut Hindi or Thai words at every vowel.
    variation_selectors = range(0xFE00, 0xFE10)
    marks = "".join(
        chr(point)
        for point in range(0x300, 0x1F000)
        if unicodedata.category(chr(point)) in ("Mn", "Mc") and point not in variation_selectors
    )
    return re.compile(rf"\w[\w{marks}]+")


def _lowered(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def as_characters(text: str) -> str:
    """Lower-case a text and collapse its spaces, as is done before cutting character n-grams from it."""
    return _SPACES.sub(" ", _lowered(text))


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _characters(texts: pa.StringArray) -> tuple[pa.StringArray, Ints, Ints]:
    plain = [as_characters(text) for text in texts.to_pylist()]
    encoded = pa.array(code_points("".join(plain))).dictionary_encode()
    characters = pa.array([chr(point) for point in encoded.dictionary.to_pylist()], pa.string())
    return characters, encoded.indices.to_numpy(), np.array([len(text) for text in plain], np.intp)


def _ngrams(single: Tokens, ngrams: tuple[int, int], separator: str) -> Tokens:
    """Join tokens into n-grams.

    Each n-gram is numbered as a pair of an (n-1)-gram and a token, so that only the distinct ones are spelt
    out.
    """
    shortest, longest = ngrams
    strings, ids, starts = single.strings, single.ids, np.arange(len(single.ids))
    found = [(strings, ids, single.rows)]
    for reach in range(1, longest):
        fits = starts + reach < len(single.ids)
        fits[fits] = single.rows[starts[fits] + reach] == single.rows[starts[fits]]
        starts = starts[fits]
        pairs = pa.array(ids[fits].astype(np.int64) << 32 | single.ids[starts + reach]).dictionary_encode()
        distinct = pairs.dictionary.to_numpy()
        strings = pc.binary_join_element_wise(
            strings.take(distinct >> 32), single.strings.take(distinct & 0xFFFFFFFF), separator
        )
        ids = pairs.indices.to_numpy()
        found.append((strings, ids, single.rows[starts]))
    all_strings, all_ids, all_rows = zip(*found[shortest - 1 :], strict=True)
    firsts = np.cumsum([0, *map(len, all_strings)], dtype=np.int32)
    ids = np.concatenate([own + first for own, first in zip(all_ids, firsts, strict=False)])
    return Tokens(pa.concat_arrays(all_strings), ids, np.concatenate(all_rows), single.lengths)


def summed_into_words(text: str, ngrams: Sequence[str], scores: Floats) -> tuple[list[str], Floats]:
    """Move the (ngrams, classes) scores of character n-grams, such as "rd h", to the words that they lie in.

    An n-gram's score is divided equally among the letters of all its occurrences. N-grams of a script with no
    spaces stay as they are. Return the words, which may repeat, and their (words, classes) scores.
    """
    text = as_characters(text)
    words = list(_WORD.finditer(text))
    stays = np.array([bool(_UNSPACED.search(ngram)) for ngram in ngrams])
    places = {ngram: place for place, ngram in enumerate(ngrams) if not stays[place]}
    if not (words and places):
        return list(ngrams), scores
    # A space goes with the word before it, which matters only for an n-gram that has nothing else.
    word_at = np.searchsorted([word.start() for word in words[1:]], np.arange(len(text)), side="right")
    is_letter = np.array([not character.isspace() for character in text])

    found_words, found_ngrams = [], []  # Each letter of each occurrence adds an entry to both.
    for length in set(map(len, places)):
        found = np.array([places.get(text[at : at + length], -1) for at in range(len(text) - length + 1)])
        starts = np.flatnonzero(found >= 0)
        spans = starts[:, None] + np.arange(length)
        counts = is_letter[spans] | ~is_letter[spans].any(axis=1, keepdims=True)
        found_words.append(word_at[spans[counts]])
        found_ngrams.append(np.repeat(found[starts], counts.sum(axis=1)))
    rows, columns = np.concatenate(found_words), np.concatenate(found_ngrams)
    shares = sparse.coo_array((1 / np.bincount(columns)[columns], (rows, columns)), (len(words), len(ngrams)))
    kept = np.flatnonzero(stays)
    names = [*(word[0] for word in words), *(ngrams[place] for place in kept.tolist())]
    return names, np.concatenate([shares.tocsr() @ scores, scores[kept]])
