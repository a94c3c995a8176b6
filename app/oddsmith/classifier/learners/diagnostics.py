"""The warnings of a fit: about its features, and from its solver."""

from oddsmith.classifier.features.base import Features, Usage
from oddsmith.classifier.model import Classifier
from oddsmith.engine.logistic.diagnosis import Diagnosis
from oddsmith.errors import DataWarning, quoted

_MOST_COLUMNS_NAMED = 20

_SEPARATION = DataWarning(
    "separation",
    "Some rows can be told apart perfectly, so without a penalty their weights have no finite "
    'best value. Set "l2" above 0.',
)
_COLLINEAR = DataWarning(
    "collinear",
    "Some features are exact combinations of others, so their weights are one choice among many that fit "
    'equally well. Remove the redundant features, or set "l2" above 0.',
)
_NOT_CONVERGED = DataWarning(
    "not_converged",
    'The fit stopped short of its optimum. Raise "l2", or remove features that nearly repeat others.',
)
_NO_FEATURES = DataWarning(
    "no_features",
    "Every column was left out, or is empty, constant or without words, so the model gives every row the "
    'same posteriors. Name a column that varies in "features".',
)


def fit_warnings(classifier: Classifier) -> list[DataWarning]:
    """About its features, and then its solver's own."""
    features = classifier.features
    return [
        *constant_warnings(features),
        *(warning for feature in features for warning in feature.warnings()),
        *no_features(features, classifier.usage),
        *classifier.warnings,
    ]


def solver_warnings(diagnosis: Diagnosis) -> list[DataWarning]:
    faults = {
        _SEPARATION: diagnosis.separated,
        _COLLINEAR: diagnosis.collinear,
        _NOT_CONVERGED: not diagnosis.converged and not diagnosis.separated,
    }
    return [warning for warning, applies in faults.items() if applies]


def no_features(features: Features, usage: Usage) -> list[DataWarning]:
    return [] if any(feature.varies(usage) for feature in features) else [_NO_FEATURES]


def constant_warnings(features: Features) -> list[DataWarning]:
    names = [name for feature in features for name in feature.constant_columns()]
    warnings = [
        DataWarning(
            "constant_column",
            f"Column {quoted(name)} never varies in training, so its values are left out.",
            name,
        )
        for name in names[:_MOST_COLUMNS_NAMED]
    ]
    if len(names) > _MOST_COLUMNS_NAMED:
        rest = len(names) - _MOST_COLUMNS_NAMED
        warnings.append(
            DataWarning("constant_column", f"{rest:,} more columns never vary, and are left out too.")
        )
    return warnings
