"""Treat the different decimal spellings of one float32 as the same number.

The float32 nearest to 0.1 arrives as 0.1 from a CSV writer, as 0.10000000149011612 from a program that widens
it first, and as 0.1000000015 from pandas's `to_json`. That hardly matters to a density, but a level, a
missing-value marker, a threshold and the edge of a bin are all compared exactly.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

_PANDAS_DECIMALS = 10


def _forms(values: _Floats) -> _Floats:
    """Return the float32 nearest to each value in its shortest, widened and rounded form, as (3, values)."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    widened = single.astype(np.float64)
    forms = np.array([single.astype(str).astype(np.float64), widened, widened.round(_PANDAS_DECIMALS)])
    # Whole numbers that share a float32 are more likely two ids or two times than one value.
    is_count = (widened == np.floor(widened)) & (np.abs(widened) <= 2**53)
    return np.where(is_count | (forms.astype(np.float32) != single), widened, forms)


@lru_cache(maxsize=1024)
def float32_forms(value: float) -> frozenset[float]:
    """Return the shortest, widened and rounded forms of `value` if it is a float32, and else itself."""
    return frozenset(in_each_form(np.array([value])).ravel().tolist())


def in_each_form(values: _Floats) -> _Floats:
    """Stack the values' shortest, widened and rounded float32 forms, as (3, ...).

    A value that is no form of a float32 stands unchanged in all three.
    """
    forms = _forms(values)
    return np.where((forms == values).any(axis=0), forms, values)


def cuts_between_float32s(cuts: _Floats, below: _Floats, above: _Floats) -> _Floats:
    """Nudge each cut point so that all the decimal spellings of a float32 fall on one side of it.

    A value that equals a cut counts as below it. `below` and `above` are the training values next to each
    cut, and they stay on their sides. Any other float32 goes to the side of its shortest form.
    """
    forms = _forms(cuts)
    least, most = forms.min(axis=0), forms.max(axis=0)
    goes_up = (above <= most) | ((below < least) & (cuts < forms[0]))
    moved = np.where(goes_up, np.nextafter(least, -np.inf), most).clip(below, np.nextafter(above, -np.inf))
    return np.where((least <= cuts) & (cuts < most), moved, cuts)
