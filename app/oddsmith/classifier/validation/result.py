"""What a cross-validation or a test set gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.engine.outcomes import Outcomes
from oddsmith.errors import DataWarning


@dataclass(frozen=True)
class ValidationResult:
    target: str
    classes: Sequence[str]
    unseen_labels: Sequence[str]
    positive_class: str | None
    outcomes: Outcomes
    recipe: Recipe
    resampling: Resampling | None = None
    learning_curve: list[tuple[int, Outcomes]] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)
    weight_column: str | None = None
    """The column that the outcomes' weights came from."""
    can_rank: bool = True
    """Whether the scores may be ranked together."""
