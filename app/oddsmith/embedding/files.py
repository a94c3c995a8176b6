"""Fetch an encoder's files from a folder or a model hub. They are data: no code from a hub is ever run."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from oddsmith.embedding.modules import DENSE_WEIGHTS, POOLINGS, TOKENIZER, read_settings
from oddsmith.errors import ConflictError, InvalidInputError, quoted

POOLED_OUTPUT = "sentence_embedding"

_GRAPHS = "onnx/model.onnx", "model.onnx"
_SETTINGS = "modules.json", "*config.json", "config_sentence_transformers.json", f"*Dense*/{DENSE_WEIGHTS}"
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"

_PACKAGES = "onnxruntime", "tokenizers", "huggingface_hub"


@dataclass(frozen=True)
class EncoderFiles:
    """EncoderFiles holds an encoder's ONNX graph, its tokenizer and its settings as JSON."""

    graph: bytes
    tokenizer: bytes
    settings: bytes

    @classmethod
    def fetch(cls, name: str) -> Self:
        """Read an encoder from a local folder, or else download it from Hugging Face.

        `name` is a path, `NAME` or `NAME@REVISION`. A final `?prefix=TEXT` puts that text before every input.
        """
        require_extra()
        place, prefix = _split(name)
        folder = folder_of(name) or _download(place)
        file = next((folder / each for each in _GRAPHS if (folder / each).is_file()), None)
        if file is None or not (folder / TOKENIZER).is_file():
            raise not_an_encoder(name, f"it has no {TOKENIZER if file else ' or '.join(_GRAPHS)}")
        if any(file.parent.glob(f"{file.name}?data*")):
            raise not_an_encoder(name, "its weights lie in a file beside the graph, and must be within it")
        try:
            graph = file.read_bytes()
            settings = read_settings(folder, prefix, graph_pools=_pools(graph))
            return cls(graph, (folder / TOKENIZER).read_bytes(), json.dumps(settings).encode())
        except (OSError, ValueError) as error:
            raise not_an_encoder(name, f"its files cannot be used ({quoted(error, 200)})") from None
        except (LookupError, TypeError, AttributeError) as error:
            fault = f"its files are not as sentence-transformers writes them ({quoted(repr(error), 200)})"
            raise not_an_encoder(name, fault) from None

    @cached_property
    def sha256(self) -> str:
        """Return one digest of the graph, tokenizer and settings. Models store it, so it must not change."""
        return self._digest_with(self.settings)

    def as_named_by(self, sha256: str, max_tokens: int) -> Self | None:
        """Return these files with the settings that give them the digest `sha256`, or None if none do.

        Besides the current settings, try those of earlier releases, which held only a length and a pooling.
        """
        plain = (json.dumps({"max_tokens": max_tokens, "pooling": each}).encode() for each in POOLINGS)
        settings = next((each for each in (self.settings, *plain) if self._digest_with(each) == sha256), None)
        return None if settings is None else replace(self, settings=settings)

    def _digest_with(self, settings: bytes) -> str:
        return hashlib.sha256(self._digests + hashlib.sha256(settings).digest()).hexdigest()

    @cached_property
    def _digests(self) -> bytes:
        return hashlib.sha256(self.graph).digest() + hashlib.sha256(self.tokenizer).digest()


def folder_of(name: str) -> Path | None:
    """Return the local folder that an encoder's name refers to, or None if there is none."""
    place, _ = _split(name)
    return folder if (folder := Path(place).expanduser()).is_dir() else None


def not_an_encoder(name: str, fault: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_encoder",
        f"{quoted(name, 200)} is not a usable sentence encoder: {fault}. Name a folder or a Hugging Face "
        f"model that has {_GRAPHS[0]} and {TOKENIZER}, such as {_EXAMPLE}.",
    )


def _download(name: str) -> Path:
    import httpx2
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    repository, _, revision = name.partition("@")
    try:
        wanted = [*_GRAPHS, TOKENIZER, *_SETTINGS]
        return Path(snapshot_download(repository, revision=revision or None, allow_patterns=wanted))
    except HFValidationError:
        raise not_an_encoder(name, "there is no such folder") from None
    except (OSError, httpx2.HTTPError) as error:
        cause = quoted(str(error).strip().partition("\n")[0], 200)
        raise not_an_encoder(
            name, f"there is no such folder, and it could not be downloaded ({cause})"
        ) from None


def _split(name: str) -> tuple[str, str | None]:
    """Split `PLACE?prefix=TEXT` into the place and the prefix, which is None if there is none.

    A prefix that ends in a colon gets a space after it, since the service's settings trim spaces.
    """
    place, has_prefix, spelt = name.partition("?prefix=")
    return place, unquote(spelt) + " " * spelt.endswith(":") if has_prefix else None


def _pools(graph: bytes) -> bool:
    """Say whether the ONNX graph does its own pooling. Return False if it cannot be loaded."""
    import onnxruntime

    if POOLED_OUTPUT.encode() in graph:
        with suppress(Exception):
            session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
            return any(each.name == POOLED_OUTPUT for each in session.get_outputs())
    return False


class MissingExtraError(ConflictError, ImportError):
    """An encoder is needed where its packages are not installed."""


def require_extra() -> None:
    """Refuse to go on without the packages of the extra `text`, which are imported only when needed."""
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise MissingExtraError(
            "missing_extra",
            f"A sentence encoder needs {', '.join(missing)}. Install Oddsmith with its extra, as in "
            'pip install ".[text]", wherever it serves or runs jobs.',
        )
    # ONNX Runtime would otherwise report to its makers over the network. It reads this as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
