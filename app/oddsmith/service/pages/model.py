"""This module gathers a model's effects, top words and traffic for its page in the console."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from weakref import WeakKeyDictionary

from sqlalchemy import Connection

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inspection.effects import PartialEffect, partial_effects
from oddsmith.classifier.inspection.top_words import Words, top_words
from oddsmith.drawing.line_chart import ChartAxis, LineChart, Series
from oddsmith.service.traffic.recordings import Day, RecordingSetting, count_by_day, find_setting

_TOP_WORDS = 10
_FEWEST_DAYS_DRAWN, _MOST_DAYS_DRAWN = 7, 120


@dataclass(frozen=True)
class ModelEffects:
    effects: dict[str, list[PartialEffect]]
    """This has each class's effects, strongest first. A binary model has only the positive class."""
    words: dict[str, dict[str, Words]]
    """`words` has each text column's most telling words, by class."""

    def class_at(self, index: int) -> str:
        labels = list(self.effects)
        return labels[min(index, len(labels) - 1)]

    def strongest(self, label: str) -> float:
        """Return the largest finite strength of the class's effects, or 1. The page scales bars by it."""
        return next((each.strength for each in self.effects[label] if 0 < each.strength < math.inf), 1)

    def words_of(self, effects: Iterable[PartialEffect]) -> dict[str, dict[str, Words]]:
        return {name: self.words[name] for each in effects for name in each.features if name in self.words}


# A large vocabulary or a wide table takes seconds, so the result is kept while its model stays loaded.
_CACHE: WeakKeyDictionary[Predictor, ModelEffects] = WeakKeyDictionary()


def model_effects(predictor: Predictor) -> ModelEffects:
    if predictor not in _CACHE:
        classifier = predictor.classifier
        labels = classifier.classes if classifier.positive_class is None else [classifier.positive_class]
        by_class: dict[str, list[PartialEffect]] = {label: [] for label in labels}
        for effect in partial_effects(classifier):  # the classes share most of this call's work
            by_class[effect.label].append(effect)
        _CACHE[predictor] = ModelEffects(by_class, top_words(classifier, _TOP_WORDS))
    return _CACHE[predictor]


@dataclass(frozen=True)
class RecordedTraffic:
    setting: RecordingSetting
    predictions: int
    outcomes: int
    chart: LineChart | None


def traffic_of(connection: Connection, name: str | None) -> RecordedTraffic | None:
    if name is None or (setting := find_setting(connection, name)) is None:
        return None
    days = count_by_day(connection, setting)
    totals = sum(day.predictions for day in days), sum(day.outcomes for day in days)
    return RecordedTraffic(setting, *totals, _traffic_chart(days) if days else None)


def _traffic_chart(days: Sequence[Day]) -> LineChart:
    """Chart the predictions and outcomes of each recent day. A day with no rows is drawn as 0."""
    by_date, last = {day.date: day for day in days}, days[-1].date
    span = min(max((last - days[0].date).days + 1, _FEWEST_DAYS_DRAWN), _MOST_DAYS_DRAWN)
    dates = [last - timedelta(days=back) for back in reversed(range(span))]
    shown = [by_date.get(each) or Day(each, 0, 0) for each in dates]
    time = ChartAxis.of_days("Day, in UTC", dates)
    counts = {
        "Predictions": [day.predictions for day in shown],
        "Outcomes received": [day.outcomes for day in shown],
    }
    series = [
        Series(label, list(zip(time.includes, values, strict=True)), dotted=span <= 31)
        for label, values in counts.items()
    ]
    return LineChart("Traffic by day", time, ChartAxis("Rows", "number", includes=[0, 4]), series)
