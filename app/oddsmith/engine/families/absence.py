"""Whether a cell is missing, as evidence of its own beside the family that reads the cell."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Bag
from oddsmith.engine.families.bernoulli import Coins, coins
from oddsmith.engine.families.numbers import NumberFamily
from oddsmith.engine.statistics.moments import Moments


@dataclass(frozen=True)
class Absence(NumberFamily):
    is_standardised: ClassVar[bool] = False

    def encode(self, data: Floats | Bag) -> Floats:
        return np.isnan(data.lengths[None] if isinstance(data, Bag) else data).astype(np.float64)

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> Coins:
        # Like a level never seen, a gap in a column that had none gives no evidence.
        return coins(by_class, overall, alpha, overall.varies)

    def usual_range(self, statistics: Moments) -> None:
        return None
