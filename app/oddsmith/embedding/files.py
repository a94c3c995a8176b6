"""An encoder's files, from a folder or a model hub. They are data: none of a hub's code is ever run."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, cast, get_args

from oddsmith.embedding.extra import require_extra
from oddsmith.errors import InvalidInputError, quoted

Pooling: TypeAlias = Literal["mean", "cls", "max", "lasttoken"]

MOST_TOKENS = 512
"""Attention's time and memory grow with the square of this, whatever an encoder would allow."""

_GRAPHS = "onnx/model.onnx", "model.onnx"
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_POOLING_FLAGS: dict[str, Any] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "lasttoken",
    "pooling_mode_weightedmean_tokens": "weightedmean",
}
_SETTINGS = "sentence_bert_config.json", "tokenizer_config.json", "config.json", _POOLING
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class EncoderFiles:
    """All that decides a text's vector. `settings` is the JSON of its `pooling` and `max_tokens`."""

    graph: bytes
    tokenizer: bytes
    settings: bytes

    @classmethod
    def fetch(cls, name: str) -> Self:
        """From the folder of this name, or else from Hugging Face: `NAME` or `NAME@REVISION`."""
        require_extra()
        folder = Path(name).expanduser()
        return cls._read(name, folder if folder.is_dir() else _download(name))

    @classmethod
    def _read(cls, name: str, folder: Path) -> Self:
        graph = next((folder / each for each in _GRAPHS if (folder / each).is_file()), None)
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise not_an_encoder(name, f"it has no {_TOKENIZER if graph else ' or '.join(_GRAPHS)}")
        if any(graph.parent.glob(f"{graph.name}?data*")):
            raise not_an_encoder(name, "its weights lie in a file beside the graph, and must be within it")
        try:
            settings = {"max_tokens": _max_tokens(folder), "pooling": _pooling(folder)}
            return cls(graph.read_bytes(), (folder / _TOKENIZER).read_bytes(), json.dumps(settings).encode())
        except (OSError, ValueError) as error:
            raise not_an_encoder(name, f"its files cannot be used ({quoted(error, 200)})") from None

    @cached_property
    def sha256(self) -> str:
        """Of the three parts' own digests. Stored models name it, so it must never change."""
        parts = self.graph, self.tokenizer, self.settings
        return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def not_an_encoder(name: str, fault: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_encoder",
        f"{quoted(name, 200)} is not a usable sentence encoder: {fault}. Name a folder or a Hugging Face "
        f"model that has {_GRAPHS[0]} and {_TOKENIZER}, such as {_EXAMPLE}.",
    )


def _download(name: str) -> Path:
    import httpx2
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    repository, _, revision = name.partition("@")
    try:
        wanted = [*_GRAPHS, _TOKENIZER, *_SETTINGS]
        return Path(snapshot_download(repository, revision=revision or None, allow_patterns=wanted))
    except HFValidationError:
        raise not_an_encoder(name, "there is no such folder") from None
    except (OSError, httpx2.HTTPError) as error:
        cause = quoted(str(error).strip().partition("\n")[0], 200)
        raise not_an_encoder(
            name, f"there is no such folder, and it could not be downloaded ({cause})"
        ) from None


def _max_tokens(folder: Path) -> int:
    """The length that it was tuned for, where its files say, and else the most that it can take."""
    tuned = _setting(folder / "sentence_bert_config.json", "max_seq_length") or _setting(
        folder / _TOKENIZER, "truncation", "max_length"
    )
    possible = (
        _setting(folder / "tokenizer_config.json", "model_max_length"),
        _setting(folder / "config.json", "max_position_embeddings"),
    )
    return min(each for each in (tuned, *possible, MOST_TOKENS) if isinstance(each, int) and each > 0)


def _pooling(folder: Path) -> Pooling:
    """As sentence-transformers writes it: by name, or in older releases as flags."""
    named = _setting(folder / _POOLING, "pooling_mode")
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if _setting(folder / _POOLING, flag)]
    pooling = cast(Pooling, named or next(iter(flagged), "mean"))
    if pooling not in get_args(Pooling):
        raise ValueError(f"its pooling is {pooling}, and not one of {', '.join(get_args(Pooling))}")
    return pooling


def _setting(file: Path, *keys: str) -> Any:
    found = json.loads(file.read_bytes()) if file.is_file() else None
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found
