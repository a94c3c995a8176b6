"""Turns the states of a text's tokens into its vector, as sentence-transformers' modules do."""

import base64
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from oddsmith.embedding.batching import Vectors
from oddsmith.engine.arrays import Floats, divide_or_zero

# Each takes (tokens, dimensions) states, and the position in its text of the first of them, from 0.
POOLINGS: dict[str, Callable[[Vectors, int], Any]] = {
    "mean": lambda states, _: states.mean(axis=0, dtype=np.float64),
    "cls": lambda states, _: states[0],
    "max": lambda states, _: states.max(axis=0),
    "lasttoken": lambda states, _: states[-1],
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=0, dtype=np.float64) / np.sqrt(len(states)),
    "weightedmean": lambda states, first: np.average(states, 0, first + 1 + np.arange(len(states))),
}
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": special.expit,
    "GELU": lambda x: x * special.ndtr(x),
    "SiLU": lambda x: x * special.expit(x),
}


class Pooler:
    """Pools the states and applies the layers that an encoder's settings name.

    It takes one text at a time, so that the rounding of a vector does not depend on its batch.
    """

    def __init__(self, settings: Mapping[str, Any], skipped_tokens: int) -> None:
        self._poolings = [POOLINGS[mode] for mode in settings["pooling"].split("+")]
        self._layers = [_layer(each) for each in settings.get("layers", ())]
        self._dimensions, self._skipped = settings.get("dimensions"), skipped_tokens

    def vector(self, states: Vectors) -> Floats:
        """Take a text's (tokens, dimensions) states, or the (dimensions,) vector of a graph that pools."""
        if states.ndim == 2:
            first = min(self._skipped, len(states) - 1)
            states = np.concatenate([pooling(states[first:], first) for pooling in self._poolings])
        vector = states.astype(np.float64)
        for layer in self._layers:
            vector = layer(vector)
        return vector[: self._dimensions]


def unit_length(vectors: Floats) -> Floats:
    return divide_or_zero(vectors, np.linalg.norm(vectors, axis=-1, keepdims=True))


def _layer(layer: Mapping[str, Any]) -> Callable[[Floats], Floats]:
    if layer["kind"] == "Normalize":
        return unit_length
    weight, bias = (
        np.frombuffer(base64.b64decode(layer[each]), "<f4").astype(np.float64) for each in ("weight", "bias")
    )
    return partial(_dense, weight.reshape(len(bias), -1), bias, ACTIVATIONS[layer["activation"]])


def _dense(weight: Floats, bias: Floats, activation: Callable[[Floats], Floats], vector: Floats) -> Floats:
    """Return f(W·x + b), for a W of (outputs, inputs)."""
    if len(vector) != weight.shape[1]:
        raise ValueError(f"its module Dense takes {weight.shape[1]} numbers, and is given {len(vector)}")
    return activation(weight @ vector + bias)
