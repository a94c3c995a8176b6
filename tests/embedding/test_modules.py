"""What sentence-transformers' files ask for is done, or refused by name."""

import json

import numpy as np
import pytest
from pytest import approx

from oddsmith.embedding.files import EncoderFiles
from oddsmith.errors import InvalidInputError
from tests.embedding.encoders import DIMENSIONS, REAL, WORDS, tiny_encoder, token_vectors
from tests.embedding.test_encoder import opened

WEIGHT = np.random.default_rng(1).integers(-8, 8, (4, DIMENSIONS)) / 8
BIAS = np.array([0.5, -0.25, 0, 1])
PROMPT = {"prompts": {"query": "one two ", "other": "dog "}, "default_prompt_name": "query"}


def modules(*kinds):
    listed = [
        {
            "path": f"{at}_{kind}" if at else "",
            "type": kind if "." in kind else f"sentence_transformers.models.{kind}",
        }
        for at, kind in enumerate(["Transformer", "Pooling", *kinds])
    ]
    return {"modules.json": listed}


def dense(folder="2_Dense", dtype="F32", **config):
    header, data = {}, b""
    for name, values in (("linear.bias", BIAS), ("linear.weight", WEIGHT)):
        spelt = {"F32": values.astype("<f4"), "BF16": values.astype("<f4").view("<u2")[..., 1::2]}[
            dtype
        ].tobytes()
        header[name] = {
            "dtype": dtype,
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + len(spelt)],
        }
        data += spelt
    head = json.dumps(header).encode()
    return {
        f"{folder}/config.json": {"in_features": DIMENSIONS, "out_features": 4} | config,
        f"{folder}/model.safetensors": len(head).to_bytes(8, "little") + head + data,
    }


def states(text):
    return token_vectors()[[WORDS.index(word) for word in text.split()]]


def mean(text):
    return states(text).mean(axis=0)


def unit(vector):
    return vector / np.linalg.norm(vector)


HONOURED = {
    "a dense layer": (modules("Dense") | dense(), np.tanh(WEIGHT @ mean("red cat") + BIAS)),
    "bfloat16, and no bias": (
        modules("Dense", "Normalize")
        | dense(dtype="BF16", bias=False, activation_function="torch.nn.Identity"),
        WEIGHT @ mean("red cat"),
    ),
    "a dense layer after a normalisation": (
        modules("Normalize", "Dropout", "Dense") | dense("4_Dense"),
        np.tanh(WEIGHT @ unit(mean("red cat")) + BIAS),
    ),
    "a graph that has its layers inside": (
        modules("Dense") | dense() | {"pools": True},
        states("red cat").max(axis=0),
    ),
    "a default prompt": ({"config_sentence_transformers.json": PROMPT}, mean("one two red cat")),
    "a prompt that is not pooled": (
        {
            "config_sentence_transformers.json": PROMPT,
            "1_Pooling/config.json": {"pooling_mode": "weightedmean", "include_prompt": False},
        },
        [3, 4] @ states("red cat"),
    ),
    "fewer dimensions": ({"config_sentence_transformers.json": {"truncate_dim": 3}}, mean("red cat")[:3]),
    "a causal model": ({"config.json": {"architectures": ["Qwen3ForCausalLM"]}}, mean("cat")),
}


@pytest.mark.parametrize("case", HONOURED)
def test_a_vector_is_what_the_modules_make(tmp_path, case):
    files, expected = HONOURED[case]
    assert opened(tiny_encoder(tmp_path, **files)).encode(["red cat"]).vectors[0] == approx(
        unit(expected), abs=1e-6
    )


def test_a_text_is_put_in_lower_case(tmp_path):
    folder = tiny_encoder(tmp_path, **{"sentence_bert_config.json": {"do_lower_case": True}})
    assert opened(folder).encode(["RED Cat"]).vectors[0] == approx(unit(mean("red cat")), abs=1e-6)


@pytest.mark.parametrize(
    ("prefix", "read"), [("", "red"), ("bird%20", "bird red"), ("bird:", "bird [UNK] red")]
)
def test_a_prefix_replaces_the_default_prompt_and_is_no_known_word(tmp_path, prefix, read):
    folder = tiny_encoder(tmp_path, **{"config_sentence_transformers.json": PROMPT})
    found = opened(f"{folder}?prefix={prefix}").encode(["red", "unheard of"])
    assert found.vectors[0] == approx(unit(mean(read)), abs=1e-6)
    assert found.is_unknown.tolist() == [False, True]


def test_the_real_encoder_reads_a_prefix_as_the_start_of_the_text():
    expected = opened(REAL).encode(["query: my card is late"]).vectors
    assert np.array_equal(opened(f"{REAL}?prefix=query:").encode(["my card is late"]).vectors, expected)


def test_only_what_changes_a_vector_changes_the_digest(tmp_path):
    def digest(name, files):
        return EncoderFiles.fetch(tiny_encoder(tmp_path / name, **files)).sha256

    idle = modules("Normalize") | {
        "sentence_bert_config.json": {"max_seq_length": 8, "do_lower_case": False},
        "config_sentence_transformers.json": PROMPT | {"default_prompt_name": None},
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True, "include_prompt": False},
    }
    assert digest("idle", idle) == digest("bare", {})
    others = [digest(str(at), files) for at, (files, _) in enumerate(HONOURED.values())]
    assert len({digest("bare", {}), *others}) == 1 + len(HONOURED)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (modules("LayerNorm"), "module LayerNorm is not supported"),
        (modules("custom_st.Dense"), "module custom_st.Dense is not supported"),
        (modules("Dense") | dense(activation_function="torch.nn.Mish"), "torch.nn.Mish"),
        (modules("Dense") | dense(use_residual=True), "Dense has a residual"),
        (modules("Dense") | dense(in_features=5), "Dense has a linear.weight of the shape"),
        (modules("Dense", "Dense") | dense() | dense("3_Dense"), "Dense takes 6 numbers, and is given 4"),
        (modules("Dense") | {"2_Dense/pytorch_model.bin": b""}, "Dense has no 2_Dense/model.safetensors"),
        ({"modules.json": [{"type": "Dense", "path": "../other"}]}, "outside its folder"),
        ({"modules.json": [{}]}, "not as sentence-transformers writes them"),
        ({"config_sentence_transformers.json": {"model_type": "CrossEncoder"}}, "CrossEncoder"),
        ({"config_sentence_transformers.json": PROMPT | {"prompts": {"query": "red " * 8}}}, "leaves none"),
        ({"tokenizer_config.json": {"truncation_side": "left"}}, "truncation_side is left"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, files, cause):
    with pytest.raises(InvalidInputError, match=cause):
        opened(tiny_encoder(tmp_path, **files))
