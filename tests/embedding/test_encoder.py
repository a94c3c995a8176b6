import hashlib
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

from oddsmith.embedding.batching import TextBatcher
from oddsmith.embedding.encoder import SentenceEncoder, loaded_encoder
from oddsmith.embedding.files import EncoderFiles
from oddsmith.errors import InvalidInputError
from tests.embedding.encoders import REAL, WORDS, tiny_encoder, token_vectors
from tests.service import eventually


def opened(name):
    return SentenceEncoder(name, EncoderFiles.fetch(name), threads=2)


@pytest.fixture(scope="module")
def real():
    return opened(REAL)


@pytest.mark.parametrize(
    ("config", "pooled"),
    [
        ({}, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda states: np.arange(1, len(states) + 1) @ states),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True},
            lambda states: np.r_[states[0], states.mean(axis=0)],
        ),
        (
            {"pooling_mode": ["mean_sqrt_len_tokens", "cls"]},
            lambda states: np.r_[states.sum(axis=0) / len(states) ** 0.5, states[0]],
        ),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        (
            {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": False},
            lambda states: states.max(axis=0),
        ),
    ],
)
def test_tokens_are_pooled_as_its_files_say_and_scaled_to_length_one(tmp_path, config, pooled):
    texts = ["red cat two", "dog", "blue blue one"]
    found = opened(tiny_encoder(tmp_path, **{"1_Pooling/config.json": config})).encode(texts).vectors
    expected = np.array(
        [pooled(token_vectors()[[WORDS.index(word) for word in text.split()]]) for text in texts]
    )
    assert found == approx(expected / np.linalg.norm(expected, axis=1, keepdims=True), abs=1e-6)


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({}, 8),
        ({"sentence_bert_config.json": {"max_seq_length": 20}}, 20),
        ({"sentence_bert_config.json": {"max_seq_length": 8192}}, 512),
        ({"tokenizer_config.json": {"model_max_length": 5}}, 5),
        ({"tokenizer_config.json": {"model_max_length": 1e30}}, 8),
        ({"tokenizer_config.json": {"model_max_length": 30}}, 30),
        (
            {
                "tokenizer_config.json": {"model_max_length": 10**30},
                "config.json": {"max_position_embeddings": 40},
            },
            40,
        ),
        (
            {
                "sentence_bert_config.json": {"max_seq_length": 20},
                "tokenizer_config.json": {"model_max_length": 5},
            },
            20,
        ),
    ],
)
def test_it_reads_as_many_tokens_as_its_files_say(tmp_path, files, most):
    vectors, is_cut, _ = opened(tiny_encoder(tmp_path, **files)).encode(
        ["red " * most, "red " * most + "dog", "red " * (most - 1) + "dog"]
    )
    assert is_cut.tolist() == [False, True, False]
    assert np.array_equal(vectors[0], vectors[1]) and not np.array_equal(vectors[0], vectors[2])


def test_the_digest_is_of_the_graph_the_tokenizer_and_the_settings_wherever_they_lie(tmp_path):
    folder = tiny_encoder(tmp_path)
    parts = [(tmp_path / name).read_bytes() for name in ("model.onnx", "tokenizer.json")]
    parts.append(b'{"max_tokens": 8, "pooling": "mean"}')
    (tmp_path / "onnx").mkdir()
    shutil.move(tmp_path / "model.onnx", tmp_path / "onnx")
    expected = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
    assert EncoderFiles.fetch(folder).sha256 == expected


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.onnx", None, "no onnx/model.onnx or model.onnx"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("model.onnx", "version https://git-lfs.example/spec/v1", "failed on a trial text"),
        ("tokenizer.json", "{}", "failed on a trial text"),
        ("config.json", "{", "cannot be used"),
        ("1_Pooling/config.json", '{"pooling_mode": "median"}', "pooling is median"),
        ("model.onnx_data", "weights", "must be within it"),
    ],
)
def test_a_folder_that_is_no_encoder_is_refused_with_the_cause(tmp_path, file, content, cause):
    folder = tiny_encoder(tmp_path, **{"1_Pooling/config.json": {}})
    (tmp_path / file).unlink() if content is None else (tmp_path / file).write_text(content)
    with pytest.raises(InvalidInputError, match=f"not a usable sentence encoder.*{cause}.*Name a folder"):
        opened(folder)


def test_a_path_that_leads_nowhere_is_not_asked_of_a_hub(tmp_path):
    with pytest.raises(InvalidInputError, match=r"there is no such folder\."):
        opened(str(tmp_path / "absent"))


def test_an_encoder_whose_vectors_depend_on_their_batch_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="depends on the others in its batch"):
        opened(tiny_encoder(tmp_path, leaks=True))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"needs onnxruntime.*\[text\]"):
        opened(tiny_encoder(tmp_path))


def test_a_process_loads_one_copy(tmp_path):
    files, reads = EncoderFiles.fetch(tiny_encoder(tmp_path, seed=17)), []
    with ThreadPoolExecutor(4) as pool:
        found = set(
            pool.map(
                lambda name: loaded_encoder(name, files.sha256, lambda: reads.append(name) or files), "abcd"
            )
        )
    assert len(found) == len(reads) == 1


@pytest.mark.parametrize(
    ("may_pad", "expected"),
    [(False, [[1], [2, 2], [3], [20, 20]]), (True, [[1], [2, 2, 3], [20, 20]])],
)
def test_texts_of_like_lengths_that_wait_together_share_a_batch_and_its_error(may_pad, expected):
    batches, go_on = [], threading.Event()

    def run(texts):
        batches.append(sorted(map(len, texts)))
        go_on.wait(60)
        if len(texts[0]) == 20:
            raise MemoryError
        return np.array([text[:1] for text in texts])

    batcher = TextBatcher(run, threads=1, may_pad=may_pad)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(list, batcher.map([[0]]))]
        eventually(lambda: batches)
        calls += [
            pool.submit(list, batcher.map([[at] * length])) for at, length in enumerate([2, 20, 3, 20, 2], 1)
        ]
        eventually(lambda: len(batcher._waiting) == 5)
        go_on.set()
    assert sorted(batches) == expected
    assert [calls[at].result()[0][1].item() for at in (0, 1, 3, 5)] == [0, 1, 3, 5]
    assert all(isinstance(calls[at].exception(), MemoryError) for at in (2, 4))


def test_the_real_encoder_gives_the_published_similarities(real):
    """From the quickstart of sentence-transformers, for all-MiniLM-L6-v2."""
    vectors = real.encode(
        ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    ).vectors
    assert (real.dimensions, real.max_tokens) == (384, 512)
    assert (vectors @ vectors.T)[np.triu_indices(3, 1)] == approx([0.6660, 0.1046, 0.1411], abs=2e-4)


def test_the_real_encoder_says_which_texts_it_knows_nothing_of(real):
    texts = ["😡😡😡", "😡 🎉", "\u200b", "late 😡", "[UNK]"]
    assert real.encode(texts).is_unknown.tolist() == [True, True, True, False, False]


def test_the_real_encoder_gives_a_text_one_vector_alone_or_among_others(real):
    texts = [f"{word} {'very ' * (at % 4)}late" for at, word in enumerate(WORDS * 2)] + [
        "\u200b",
        "a [SEP] b",
        "word " * 10**5,
    ]
    shares = []
    together = real.encode(texts, shares.append)
    assert together.vectors == approx(np.vstack([real.encode([text]).vectors for text in texts]), abs=1e-7)
    with ThreadPoolExecutor(16) as pool:
        concurrent = np.vstack([each.vectors for each in pool.map(real.encode, zip(texts))])
    assert concurrent == approx(together.vectors, abs=1e-7)
    assert np.flatnonzero(together.is_cut).tolist() == [len(texts) - 1]
    assert shares == sorted(shares) and shares[-1] == 1 and len(shares) > 3
