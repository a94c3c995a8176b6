"""The strip under a curve, which shows where the training rows lie."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oddsmith.classifier.features.shapes import NumberShape
from oddsmith.service.models.pictures.scales import NumberScale

_NARROWEST = 3
# A bar so many times as tall as any other, such as that of 0 for "none", would flatten the rest.
_SPIKE = 4


class HistogramBar(NamedTuple):
    """A bar of the histogram. `height` is a share of the strip's."""

    left: float
    width: float
    height: float
    rows: float
    is_cut: bool


def histogram(places: Sequence[float], rows: Sequence[float], start: float, end: float) -> list[HistogramBar]:
    """A bar's area is in proportion to its point's rows, unless it is cut. The axis runs `start` to `end`."""
    # A bin's rows are listed at its top, so its first point has none. A knot's lie on both sides of it.
    are_bins = len(places) > 1 and not any(rows[:1])
    held = [(place, weight) for place, weight in zip(places, rows, strict=True) if weight > 0]
    tops = [place for place, _ in held]
    edges = [places[0], *tops] if are_bins else [start, *(sum(two) / 2 for two in pairwise(tops)), end]
    spans = [((left + right) / 2, max(right - left, _NARROWEST)) for left, right in pairwise(edges)]
    densities = [weight / width for (_, weight), (_, width) in zip(held, spans, strict=False)]
    second, first = sorted([0, 0, *densities])[-2:]
    full = 1.5 * second if first > _SPIKE * second > 0 else first or 1
    return [
        HistogramBar(middle - width / 2, width, min(density / full, 1), weight, is_cut=density > full)
        for (middle, width), density, (_, weight) in zip(spans, densities, held, strict=False)
    ]


def spread(shape: NumberShape, scale: NumberScale) -> tuple[float, ...]:
    """The places of the mean less a standard deviation, the mean, and the mean plus one, within the range."""
    if not shape.weights.sum() > 0:
        return ()
    # In units of the largest, so that no square overflows.
    unit = float(np.abs(shape.nodes).max()) or 1
    nodes, shares = shape.nodes / unit, shape.weights / shape.weights.sum()
    mean = float(shares @ nodes)
    deviation = math.sqrt(shares @ (nodes - mean) ** 2)
    return tuple(scale.place((mean + side * deviation) * unit) for side in (-1, 0, 1))
