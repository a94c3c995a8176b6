"""The tokeniser against scikit-learn's, which states the same rule as one regular expression."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from oddsmith.classifier.readers.tokens import tokenise
from oddsmith.classifier.readers.words import WordReader
from oddsmith.tabular.schema import Column

TEXTS = st.lists(st.none() | st.text("aB_7 \n\x00.-éÉßЖ中’—\xa0😀", max_size=25), min_size=1, max_size=6)  # noqa: RUF001


def counted(texts, unit="words", ngrams=(1, 1), before=""):
    """Much text `before` them makes them part of a large array."""
    tokens = tokenise(pa.array([before, *texts], pa.string())[1:], unit, ngrams)
    terms = tokens.strings.to_pylist()
    assert len(set(terms)) == len(terms)
    counts = tokens.counted(np.arange(len(terms)), len(terms)).counts.toarray()
    return [{term: count for term, count in zip(terms, row, strict=True) if count} for row in counts]


@pytest.mark.parametrize(("unit", "analyzer"), [("words", "word"), ("characters", "char")])
@given(
    texts=TEXTS, ngrams=st.sampled_from([(1, 1), (1, 2), (2, 4)]), before=st.sampled_from(["x", "x" * 5000])
)
def test_it_finds_what_scikit_learn_finds(unit, analyzer, texts, ngrams, before):
    analyse = CountVectorizer(analyzer=analyzer, ngram_range=ngrams).build_analyzer()
    assert counted(texts, unit, ngrams, before) == [Counter(analyse(text or "")) for text in texts]


@given(
    texts=TEXTS,
    ngrams=st.sampled_from([(1, 1), (1, 5), (2, 4), (3, 8)]),
    step=st.integers(1, 3),
    other_letters=st.sampled_from([0, 300]),  # 300⁸ is too large for an integer
)
def test_known_character_ngrams_are_counted_as_scikit_learn_counts_them(texts, ngrams, step, other_letters):
    texts = [text if text and text.strip() else None for text in texts]
    analyse = CountVectorizer(analyzer="char", ngram_range=ngrams).build_analyzer()
    # The vocabulary also has n-grams that span two texts, and some of a length that is not counted.
    known = list(dict.fromkeys(analyse(" ".join(filter(None, texts)))))[::step]
    known += ["", "a" * 9, *(chr(0x5000 + at) * ngrams[0] for at in range(other_letters))]
    reader = WordReader((Column("text", "text"),), "characters", ngrams).with_vocabularies([known])
    found = reader.from_rows([{"text": text} for text in texts]).counts.toarray()
    by_text = (Counter(analyse(text or "")) for text in texts)
    assert found.tolist() == [[counts[ngram] for ngram in known] for counts in by_text]


def test_combining_marks_stay_in_their_words():
    assert counted(["हिन्दी भाषा", "Cafe\u0301 café"]) == [{"हिन्दी": 1, "भाषा": 1}, {"café": 2}]


@given(
    texts=st.lists(st.none() | st.text("ab É\u0301é字.\n", max_size=12), min_size=1, max_size=4),
    unit=st.sampled_from(["words", "characters"]),
    ngrams=st.sampled_from([(1, 1), (1, 3), (2, 2), (3, 4)]),
)
def test_a_few_short_texts_are_counted_as_a_dataset_of_them_is(texts, unit, ngrams):
    column, cells = (
        Column("text", "text"),
        pa.array([text if text and text.strip() else None for text in texts], pa.string()),
    )
    tokens = tokenise(cells, unit, ngrams)
    reader = WordReader((column,), unit, ngrams).with_vocabularies([tokens.strings.to_pylist()[::2]])
    expected = tokens.counted(reader.codes_of(tokens.strings), reader.width)
    rows = [{"text": text} for text in texts]
    for found in (reader.from_rows(rows), reader.from_arrays([column], [cells], 0)):
        found.counts.check_format()
        assert np.array_equal(found.counts.toarray(), expected.counts.toarray())
        assert np.array_equal(found.lengths, expected.lengths, equal_nan=True)
