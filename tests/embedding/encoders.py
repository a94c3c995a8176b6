"""Encoders to test with: the real one, and tiny ones whose every vector is known."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

REAL = "Xenova/all-MiniLM-L6-v2"
WORDS = ["[UNK]", *["red", "green", "blue", "cat", "dog", "bird", "one", "two", "three"]]
DIMENSIONS = 6


def token_vectors(seed=0):
    return np.random.default_rng(seed).normal(size=(len(WORDS), DIMENSIONS)).astype(np.float32)


def tiny_encoder(folder, seed=0, *, leaks=False, pools=False, **files):
    """A folder in which each word's state is its row of `token_vectors`. It reads eight words.

    One that `leaks` adds its batch's mean to each state. One that `pools` gives its states' maximum as
    `sentence_embedding`. `files` are more files, by their paths: bytes, or else JSON.
    """
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["states"])]
    if leaks:
        nodes += [
            helper.make_node("ReduceMean", ["states"], ["mean"]),
            helper.make_node("Add", ["states", "mean"], ["sum"]),
        ]
    if pools:
        nodes += [helper.make_node("ReduceMax", ["states"], ["sentence_embedding"], axes=[1], keepdims=0)]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [
            helper.make_tensor_value_info(
                nodes[-1].output[0], TensorProto.FLOAT, ["texts", *["tokens"] * (not pools), DIMENSIONS]
            )
        ],
        [numpy_helper.from_array(token_vectors(seed), "table")],
    )
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "vocab": {word: at for at, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    for path, content in ({"tokenizer.json": tokenizer} | files).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return str(folder)


def tickets(rows=60, seed=0):
    """Colours or animals, and a number."""
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % 2
    texts = [
        " ".join(
            [
                *random.choice(WORDS[1 + 3 * each : 4 + 3 * each], 3),
                *random.choice(WORDS[7:], 2),
                f"n{seed}x{at}",
            ]
        )
        for at, each in enumerate(labels)
    ]
    return {"text": texts, "y": [("colour", "animal")[each] for each in labels]}
