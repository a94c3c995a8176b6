"""An effect's points as every picture takes them, and how they are told in words."""

from dataclasses import dataclass

from oddsmith.classifier.features.shapes import Value
from oddsmith.classifier.inspection.effects import PartialEffect
from oddsmith.service.drawing.wording import signed

WIDTH = 360
MISSING = "missing"


@dataclass(frozen=True)
class Mark:
    """Unlike the JSON's point, it keeps the sign of an infinite `log_odds`."""

    at: tuple[Value, ...]
    log_odds: float
    rows: float | None

    @property
    def figure(self) -> str:
        return signed(self.log_odds)

    @property
    def reading(self) -> str:
        """For its tooltip."""
        return f"{self.figure} log-odds" + ("" if self.rows is None else f", rows: {row_count(self.rows)}")


def marks_of(effect: PartialEffect) -> list[Mark]:
    at, scores, rows = effect.shape.points(effect.output)
    log_odds = [score - effect.mean for score in scores[:, effect.output].tolist()]
    return list(map(Mark, at, log_odds, rows))


def row_count(rows: float) -> str:
    """Rows have weights, and are shared between knots, so they need not be whole."""
    return f"{rows:,.0f}" if 10 <= rows < 1e7 else f"{rows:.2g}"
