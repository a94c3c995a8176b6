"""This module takes a model from its scores to its posteriors and its label, through a Writer.

It follows `engine/calibration.py` and `engine/decisions.py`. Postgres stops at the underflow of an
exponential and at the logarithm of 0, so every step is kept clear of those.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.portable.scores import RULED_OUT, PieceWriter, finite, interpolate
from oddsmith.classifier.portable.writer import Symbol, Writer, not_exportable
from oddsmith.classifier.recipe.rules import action_names
from oddsmith.classifier.terms.pieces import Piece, TablePiece
from oddsmith.engine import decisions
from oddsmith.engine.calibration import ISOTONIC_MARGIN, MAX_LOG_ODDS, Calibration, Sigmoid, Temperature
from oddsmith.errors import listed

_LEAST_EXPONENT = -600.0
# Sums that are taken in another order differ in their last bits. Values this close count as equal, since a
# threshold is often the very posterior that many rows have.
_TIE = 1e-12


class Formula(NamedTuple):
    """A Formula has each row's posteriors, and the place of its label among `labels`."""

    posteriors: Symbol
    choice: Symbol
    labels: list[str]


def write_formula(writer: Writer, classifier: Classifier) -> Formula:
    pieces, posterior = _pieces(classifier), classifier.posterior
    softmax, log_priors = _Softmax(writer, len(classifier.classes)), finite(posterior.log_priors[:, 0])
    raw = scores = PieceWriter(writer).total(classifier.intercept, pieces)
    if classifier.calibration is not None:
        scores = softmax.calibrated(scores, classifier.calibration)
    if posterior.priors is not None:
        scores = scores + finite(posterior.prior_shift[:, 0])
    if any(isinstance(each, TablePiece) and np.isinf(each.scores).any() for each in pieces):
        # A row that no class can produce gets the priors.
        best = writer.largest(scores if scores is raw else writer.apply("min", writer.largest(raw), scores))
        scores = writer.where(best >= RULED_OUT / 10, scores, log_priors)
    posteriors, decision = softmax.shares(scores), classifier.recipe.decision
    choice = _choice(writer, classifier, scores, posteriors)
    return Formula(posteriors, choice, action_names(decision, classifier.classes))


def _pieces(classifier: Classifier) -> list[Piece]:
    """Collect the pieces of all the model's terms, or refuse a model that has a term with none."""
    found = [(feature.term, feature.pieces()) for feature in classifier.features]
    if names := {name: None for term, pieces in found if pieces is None for name in term.columns}:
        if sparse := [name for name in names if classifier.columns[name].type == "sparse"]:
            fault = f"{listed(sparse)} as a sparse column, for which neither SQL nor ONNX has a common type"
        else:
            fault = f"{listed(names)} as text, which neither SQL nor ONNX can split into words as it does"
        raise not_exportable(
            f'The model reads {fault}. Train it with that in "exclude", or export it as JSON.'
        )
    return [piece for _, pieces in found for piece in pieces or ()]


class _Softmax:
    """A _Softmax writes the steps that take a row's scores to shares, or to calibrated scores."""

    def __init__(self, writer: Writer, classes: int) -> None:
        self._writer, self._classes = writer, classes

    def shares(self, scores: Symbol) -> Symbol:
        powers = self._exp(scores - self._writer.largest(scores))
        return powers / self._total(powers)

    def calibrated(self, scores: Symbol, calibration: Calibration) -> Symbol:
        writer = self._writer
        if isinstance(calibration, Temperature):
            return writer.apply("max", scores - self._log_total(scores), -MAX_LOG_ODDS) * calibration.factor
        odds = writer.clip(self._log_odds(scores), -MAX_LOG_ODDS, MAX_LOG_ODDS)
        if isinstance(calibration, Sigmoid):
            odds = odds * calibration.slope[:, 0] + calibration.shift[:, 0]
            if self._classes == 2:
                return odds * np.array([0.0, 1.0])
            # log expit(z) = min(z, 0) - log(1 + exp(-|z|))
            below = writer.apply("min", odds, 0.0)
            return below - writer.apply("log", self._exp(below * 2.0 - odds) + 1.0)
        curves = [
            interpolate(writer, writer.take(odds, at), x, y[:, None])
            for at, (x, y) in enumerate(calibration.knots)
        ]
        chances = writer.join([1.0 - curves[0], curves[0]] if self._classes == 2 else curves)
        chances = writer.apply("max", chances, ISOTONIC_MARGIN**2)
        shares = chances / self._total(chances)
        return writer.apply("log", shares * (1 - self._classes * ISOTONIC_MARGIN) + ISOTONIC_MARGIN)

    def _log_odds(self, scores: Symbol) -> Symbol:
        """Return the log-odds of each class against the rest, or with two classes those of the second."""
        writer = self._writer
        if self._classes == 2:
            return writer.dot(scores, np.array([[-1.0], [1.0]]))
        shifted = scores - writer.largest(scores)
        powers = self._exp(shifted)
        total = self._total(powers)
        # For a class that is nearly certain, the total less its own share has lost its digits.
        is_dominant = powers >= total * 0.75
        rest_of_dominant = self._log_total(writer.where(is_dominant, RULED_OUT, shifted))
        rest = writer.apply("log", writer.apply("max", total - powers, 0.25))
        return shifted - writer.where(is_dominant, rest_of_dominant, rest)

    def _log_total(self, scores: Symbol) -> Symbol:
        """Return log Σ exp(s) over each row's scores s."""
        best = self._writer.largest(scores)
        return best + self._writer.apply("log", self._total(self._exp(scores - best)))

    def _exp(self, x: Symbol) -> Symbol:
        return self._writer.apply("exp", self._writer.apply("max", x, _LEAST_EXPONENT))

    def _total(self, x: Symbol) -> Symbol:
        return self._writer.dot(x, np.ones((self._classes, 1)))


def _choice(writer: Writer, classifier: Classifier, scores: Symbol, posteriors: Symbol) -> Symbol:
    """Return the place of each row's action under the model's own rule."""

    def best(values: Symbol, scale: float = 1) -> Symbol:
        return writer.first_true(values >= writer.largest(values) - _TIE * scale)

    def reaches(chance: Symbol, least: float) -> Symbol:
        return chance >= least - _TIE * min(least, 1000 * (1 - least))

    match classifier.rule(classifier.recipe.decision):
        case decisions.MaxPosterior():
            return best(scores)
        case decisions.MaxLikelihood():
            log_priors = classifier.posterior.log_priors[:, 0]
            return best(scores - np.where(np.isinf(log_priors), 0, log_priors))
        case decisions.MinLoss(loss=loss) if loss is not None:
            return best(writer.dot(posteriors, -loss), np.abs(loss).max() / 100)
        case decisions.MinConfidence(actions=actions, confidence=confidence):
            return writer.where(reaches(writer.largest(posteriors), confidence), best(scores), actions - 1.0)
        case decisions.Threshold(positive=positive, cut=cut, on_log_odds=on_log_odds):
            odds = writer.take(scores, positive) - writer.take(scores, 1 - positive)
            is_positive = (
                odds >= cut - _TIE * max(abs(cut), 1)
                if on_log_odds
                else reaches(writer.take(posteriors, positive), cut)
            )
            return writer.where(is_positive, float(positive), 1.0 - positive)
        case rule:
            raise NotImplementedError(type(rule))
