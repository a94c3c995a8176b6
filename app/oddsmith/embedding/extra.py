"""The packages of the extra `text`, which are imported only when an encoder is used."""

import os
from importlib.util import find_spec

from oddsmith.errors import ConflictError

_PACKAGES = "onnxruntime", "tokenizers", "huggingface_hub"


class MissingExtraError(ConflictError, ImportError):
    """An encoder is needed where its packages are not installed."""


def require_extra() -> None:
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise MissingExtraError(
            "missing_extra",
            f"A sentence encoder needs {', '.join(missing)}. Install Oddsmith with its extra, as in "
            'pip install ".[text]", wherever it serves or runs jobs.',
        )
    # ONNX Runtime would otherwise report to its makers over the network. It reads this as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
