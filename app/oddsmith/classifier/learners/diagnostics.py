"""This module builds a fit's warnings: of constant or empty features, and of trouble in the solver."""

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.terms.base import Features
from oddsmith.engine.logistic.diagnosis import Diagnosis
from oddsmith.errors import MOST_WARNINGS, DataWarning, quoted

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


def fit_warnings(model: AdditiveModel, learner: Learner) -> list[DataWarning]:
    """Return the warnings about a fitted model's features, and then those of its solver."""
    return [
        *constant_warnings(model.features),
        *(warning for feature in model.features for warning in feature.warnings()),
        *no_features(model.features, learner),
        *model.warnings,
    ]


def solver_warnings(diagnosis: Diagnosis) -> list[DataWarning]:
    faults = {
        _SEPARATION: diagnosis.separated,
        _COLLINEAR: diagnosis.collinear,
        _NOT_CONVERGED: not diagnosis.converged and not diagnosis.separated,
    }
    return [warning for warning, applies in faults.items() if applies]


def no_features(features: Features, learner: Learner) -> list[DataWarning]:
    varies = (feature.varies(missing_is_evidence=learner.missing_is_evidence) for feature in features)
    return [] if any(varies) else [_NO_FEATURES]


def constant_warnings(features: Features) -> list[DataWarning]:
    names = [name for feature in features for name in feature.constant_columns()]
    fault = "never varies in training, so its values are left out"
    warnings = [
        DataWarning("constant_column", f"Column {quoted(name)} {fault}.", name)
        for name in names[:MOST_WARNINGS]
    ]
    if len(names) > MOST_WARNINGS:
        message = f"{len(names) - MOST_WARNINGS:,} more columns never vary, and are left out too."
        warnings.append(DataWarning("constant_column", message))
    return warnings
