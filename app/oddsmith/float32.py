"""The decimals that stand for one float32, which must all mean the same.

The float32 nearest to 0.1 reaches us as 0.1 from a CSV writer, as 0.10000000149011612 from a program that
widens it first, and as 0.1000000015 from pandas's `to_json`. A density hardly warnings, but a level, a
missing marker, a threshold and the edge of a bin each ask for an exact comparison.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

_PANDAS_DECIMALS = 10


def _forms(values: _Floats) -> _Floats:
    """(3, values): the float32 nearest to each value, in its shortest, widened and rounded decimal."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    widened = single.astype(np.float64)
    forms = np.array([single.astype(str).astype(np.float64), widened, widened.round(_PANDAS_DECIMALS)])
    # Whole numbers that share a float32 are more likely two ids or two times than one value.
    is_count = (widened == np.floor(widened)) & (np.abs(widened) <= 2**53)
    return np.where(is_count | (forms.astype(np.float32) != single), widened, forms)


@lru_cache(maxsize=1024)
def float32_forms(value: float) -> frozenset[float]:
    """All the decimals of the float32 that `value` is one decimal of; else just the value."""
    return frozenset(in_each_form(np.array([value])).ravel().tolist())


def in_each_form(values: _Floats) -> _Floats:
    """(3, ...): the values, with every one that is a decimal of a float32 in each of its decimals."""
    forms = _forms(values)
    return np.where((forms == values).any(axis=0), forms, values)


def cuts_between_float32s(cuts: _Floats, below: _Floats, above: _Floats) -> _Floats:
    """The cuts, each moved just far enough that it parts no float32 from its other decimals.

    A value is under a cut that it equals. `below` and `above` are the training values next to each cut,
    which stay on their sides. A float32 that is neither goes where its shortest decimal does.
    """
    forms = _forms(cuts)
    least, most = forms.min(axis=0), forms.max(axis=0)
    goes_up = (above <= most) | ((below < least) & (cuts < forms[0]))
    moved = np.where(goes_up, np.nextafter(least, -np.inf), most).clip(below, np.nextafter(above, -np.inf))
    return np.where((least <= cuts) & (cuts < most), moved, cuts)
