"""Oddsmith: Naive Bayes and logistic regression as a service.

`load` and the module `sklearn` are the whole public Python interface. Every other submodule is private, and
may change in any release.
"""

import os as _os
import typing as _typing

if _typing.TYPE_CHECKING:
    from oddsmith.classifier.local import LoadedModel as _LoadedModel

__all__ = ["load"]


def load(path: str | _os.PathLike[str], *, encoder: str | _os.PathLike[str] | None = None) -> "_LoadedModel":
    """Opens an exported model, whose `predict(rows)` needs no server. A damaged file is a ValueError.

    A model that has a sentence encoder must be told where that is: a folder, or a Hugging Face name.
    """
    # Not at the top, because the command line must limit BLAS's threads before numpy loads.
    from oddsmith.classifier.local import LoadedModel

    return LoadedModel(path, encoder)
