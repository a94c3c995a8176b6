"""Read sentence-transformers' files into an encoder's settings, and apply its pooling and dense layers.

The encoder's digest covers the settings. A setting is left out where it would change nothing, so an encoder
that needs none keeps its digest. Whatever cannot be honoured raises a ValueError that names it.
"""

import base64
import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from oddsmith.embedding.batching import Vectors
from oddsmith.engine.arrays import Floats, divide_or_zero

_MOST_TOKENS = 512
"""Every text is cut to at most this many tokens, since attention's cost is quadratic in the length."""

TOKENIZER = "tokenizer.json"
DENSE_WEIGHTS = "model.safetensors"

_TRANSFORMER = "sentence_*_config.json"
# Older releases of sentence-transformers write flags, and join the vectors in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2"}

# A pooling takes (tokens, dimensions) states, and the position in its text of the first of them, from 0.
POOLINGS: dict[str, Callable[[Vectors, int], Any]] = {
    "mean": lambda states, _: states.mean(axis=0, dtype=np.float64),
    "cls": lambda states, _: states[0],
    "max": lambda states, _: states.max(axis=0),
    "lasttoken": lambda states, _: states[-1],
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=0, dtype=np.float64) / np.sqrt(len(states)),
    "weightedmean": lambda states, first: np.average(states, 0, first + 1 + np.arange(len(states))),
}
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": special.expit,
    "GELU": lambda x: x * special.ndtr(x),
    "SiLU": lambda x: x * special.expit(x),
}


def read_settings(folder: Path, prefix: str | None, *, graph_pools: bool) -> dict[str, Any]:
    """Read an encoder's settings from its folder. A `prefix` replaces the default prompt.

    If `graph_pools` is set, the graph was exported with its modules inside, and they are not applied again.
    """
    modules, model = _listed_modules(folder), _json(folder / "config_sentence_transformers.json")
    homes = [path for kind, path in modules if kind == "Transformer"] + [folder]
    transformer: Any = next((_json(file) for home in homes for file in sorted(home.glob(_TRANSFORMER))), {})
    tokenizer = _json(folder / TOKENIZER)
    _require_plain_text_model(folder, model, transformer, tokenizer)
    pooling_home = next((path for kind, path in modules if kind == "Pooling"), folder / "1_Pooling")
    pooling = _json(pooling_home / "config.json")
    layers = [] if graph_pools else _read_layers(modules)
    modes = _pooling_modes(folder, pooling, has_modules=bool(modules))
    if prefix is None and (prompt := model.get("default_prompt_name")):
        prefix = model.get("prompts", {})[prompt]
    skips_prefix = bool(prefix) and pooling.get("include_prompt") is False
    if skips_prefix and graph_pools:
        raise ValueError("its pooling must leave the prompt out, and its graph pools all the tokens")
    further = {
        "prefix": prefix,
        "skips_prefix": skips_prefix,
        "lower_case": bool(transformer.get("do_lower_case")) and not _lowers(tokenizer.get("normalizer")),
        "layers": layers,
        "dimensions": model.get("truncate_dim"),
    }
    # mean_sqrt_len_tokens is a multiple of the mean, and so the same once the vector is scaled to length 1.
    if modes == ["mean_sqrt_len_tokens"] and not layers:
        modes = ["mean"]
    settings = {"max_tokens": _max_tokens(folder, transformer, tokenizer), "pooling": "+".join(modes)}
    return settings | {name: value for name, value in further.items() if value}


def _listed_modules(folder: Path) -> list[tuple[str, Path]]:
    """List the kind and folder of each module. A module of another package keeps its whole name."""
    modules = []
    for module in _json(folder / "modules.json") or ():
        kind, path = module["type"], Path(module["path"])
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"its module {kind} lies outside its folder")
        is_built_in = kind.startswith("sentence_transformers.")
        modules.append((kind.rpartition(".")[2] if is_built_in else kind, folder / path))
    return modules


def _require_plain_text_model(folder: Path, model: Any, transformer: Any, tokenizer: Any) -> None:
    side = _json(folder / "tokenizer_config.json").get("truncation_side")
    side = side or (tokenizer.get("truncation") or {}).get("direction", "").lower()
    usual = {
        "model_type": (model.get("model_type"), "SentenceTransformer"),
        "transformer_task": (transformer.get("transformer_task"), "feature-extraction"),
        "processing_kwargs": (transformer.get("processing_kwargs"), None),
        "modality": ("message" in transformer.get("modality_config", ()) and "message", None),
        "truncation_side": (side, "right"),
    }
    for name, (found, expected) in usual.items():
        if found and found != expected:
            raise ValueError(f"its {name} is {found}, which is not supported")


def _max_tokens(folder: Path, transformer: Any, tokenizer: Any) -> int:
    """Return the length that the encoder was tuned for, or else the most that its tokenizer and graph take.

    The truncation in tokenizer.json is the last resort, since it is whatever was set when the file was saved.
    """
    config = _json(folder / "tokenizer_config.json")
    wanted = transformer.get("max_seq_length") or config.get("model_max_length") or config.get("max_len")
    limits = wanted, _json(folder / "config.json").get("max_position_embeddings")
    stated = [each for each in limits if isinstance(each, int) and each > 0]
    return min(*stated or [(tokenizer.get("truncation") or {}).get("max_length", _MOST_TOKENS)], _MOST_TOKENS)


def _pooling_modes(folder: Path, pooling: Any, *, has_modules: bool) -> list[str]:
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if pooling.get(flag)]
    named = pooling.get("pooling_mode") or flagged
    if not (named or has_modules):
        config = _json(folder / "config.json")
        is_causal = any(each.endswith("ForCausalLM") for each in config.get("architectures") or ())
        named = "lasttoken" if is_causal and config.get("is_causal", True) else None
    modes = [named] if isinstance(named, str) else named or ["mean"]
    for mode in modes:
        if mode not in POOLINGS:
            raise ValueError(f"its pooling is {mode}, and not one of {', '.join(POOLINGS)}")
    return modes


def _lowers(normalizer: Any) -> bool:
    parts = (normalizer or {}).get("normalizers", [normalizer or {}])
    return any(each.get("type") == "Lowercase" or each.get("lowercase") for each in parts)


def _read_layers(modules: list[tuple[str, Path]]) -> list[dict[str, Any]]:
    """List the Dense and Normalize layers after the pooling. Omit a final Normalize, which is always done."""
    layers: list[dict[str, Any]] = []
    for place, (kind, path) in enumerate(module for module in modules if module[0] != "Dropout"):
        if kind not in ([("Transformer",), ("Pooling",)][place] if place < 2 else ("Dense", "Normalize")):
            raise ValueError(f"its module {kind} is not supported at place {place + 1} of modules.json")
        if place >= 2:
            config = _json(path / "config.json")
            ends = {config.get("module_input_name"), config.get("module_output_name")}
            if config.get("use_residual") or ends - {None, "sentence_embedding"}:
                raise ValueError(
                    f"its module {kind} has a residual, or does not act on the sentence's vector"
                )
            layers.append({"kind": kind} | (_read_dense(path, config) if kind == "Dense" else {}))
    while layers and layers[-1]["kind"] == "Normalize":
        layers.pop()
    return layers


def _read_dense(path: Path, config: Any) -> dict[str, Any]:
    function = config.get("activation_function", "torch.nn.Tanh")
    activation = function.rpartition(".")[2]
    if not function.startswith("torch.") or activation not in _ACTIVATIONS:
        raise ValueError(f"its module Dense has the activation {function}, which is not supported")
    if not (path / DENSE_WEIGHTS).is_file():
        raise ValueError(f"its module Dense has no {path.name}/{DENSE_WEIGHTS}, and a pickle is never opened")
    tensors, shape = (path / DENSE_WEIGHTS).read_bytes(), (config["out_features"], config["in_features"])
    bias = _tensor(tensors, "linear.bias", shape[:1]) if config.get("bias", True) else bytes(4 * shape[0])
    return {
        "activation": activation,
        "weight": base64.b64encode(_tensor(tensors, "linear.weight", shape)).decode(),
        "bias": base64.b64encode(bias).decode(),
    }


def _tensor(tensors: bytes, name: str, shape: tuple[int, ...]) -> bytes:
    """Return a tensor as float32. A safetensors file is a header's length, that JSON header, and the data."""
    start = 8 + int.from_bytes(tensors[:8], "little")
    entry = json.loads(tensors[8:start])[name]
    if tuple(entry["shape"]) != shape:
        raise ValueError(
            f"its module Dense has a {name} of the shape {entry['shape']}, and not {list(shape)}"
        )
    offset = start + entry["data_offsets"][0]
    values = np.frombuffer(tensors, _FLOATS[entry["dtype"]], math.prod(shape), offset)
    if entry["dtype"] == "BF16":  # A bfloat16 is the upper half of a float32.
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype("<f4").tobytes()


def _json(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}


class Pooler:
    """A Pooler turns the states of a text's tokens into its vector, as an encoder's settings say.

    It takes one text at a time, so that the rounding of a vector does not depend on its batch.
    """

    def __init__(self, settings: Mapping[str, Any], skipped_tokens: int) -> None:
        self._poolings = [POOLINGS[mode] for mode in settings["pooling"].split("+")]
        self._layers = [_layer(each) for each in settings.get("layers", ())]
        self._dimensions, self._skipped = settings.get("dimensions"), skipped_tokens

    def vector(self, states: Vectors) -> Floats:
        """Return a text's vector from its (tokens, dimensions) states, or from states already pooled."""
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
    return partial(_dense, weight.reshape(len(bias), -1), bias, _ACTIVATIONS[layer["activation"]])


def _dense(weight: Floats, bias: Floats, activation: Callable[[Floats], Floats], vector: Floats) -> Floats:
    """Return f(W·x + b), for a W of (outputs, inputs)."""
    if len(vector) != weight.shape[1]:
        raise ValueError(f"its module Dense takes {weight.shape[1]} numbers, and is given {len(vector)}")
    return activation(weight @ vector + bias)
