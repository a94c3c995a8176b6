"""A version's summary is stored without the long fields that it has in common with its base's.

Those list the model's columns, and would take many times the room of an update itself.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

Summary: TypeAlias = Mapping[str, Any]

# Stands in a stored summary for the base's value. No column list or mapping of families is a string.
_AS_IN_BASE = "as in base"
# None stands for a whole field, and a mapping for some of the fields within one.
_SHARED: Summary = {"features": None, "recipe": {"features": None, "families": None}}


def without_shared(summary: Summary, base: Summary, shared: Summary = _SHARED) -> dict[str, Any]:
    own = dict(summary)
    for field in shared.keys() & summary.keys() & base.keys():
        if shared[field] is not None:
            own[field] = without_shared(summary[field], base[field], shared[field])
        elif summary[field] == base[field]:
            own[field] = _AS_IN_BASE
    return own


def with_shared(own: Summary, base: Summary, shared: Summary = _SHARED) -> dict[str, Any]:
    """The inverse of `without_shared`."""
    summary = dict(own)
    for field in shared.keys() & own.keys() & base.keys():
        if shared[field] is not None:
            summary[field] = with_shared(own[field], base[field], shared[field])
        elif own[field] == _AS_IN_BASE:
            summary[field] = base[field]
    return summary
