"""This route serves a model's first page, with its trial row, decision rule, effects and top words."""

import math
import random
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Response

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inspection.effects import PartialEffect, partial_effects
from oddsmith.classifier.inspection.top_words import Words, read_by_characters, top_words, top_words_among
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import MinLossRule, find_label
from oddsmith.classifier.terms.categorical import Categorical
from oddsmith.drawing.effects import effect_picture
from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.database import Database
from oddsmith.service.models.routes import ServedModel
from oddsmith.service.pages import listing
from oddsmith.service.pages.dataset import offered_segments
from oddsmith.service.pages.listing import SHORT_LIST, ClassIndex, PageNumber
from oddsmith.service.pages.model import model_context
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.traffic.recordings import find_setting
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.names import find_name

router = APIRouter(include_in_schema=False)

_EFFECTS_A_PAGE = 6
_TOP_WORDS = 10
_TEXTS_SEARCHED, _CHARACTERS_SEARCHED = 2000, 2000
_MOST_LEVELS_OFFERED = 100


@router.get("/ui/models/{ref}")
@heavy_read
def overview(
    served: ServedModel,
    visit: Visit,
    database: Store,
    row: PageNumber = 1,
    effects: PageNumber = 1,
    class_index: ClassIndex = 0,
    evaluations: PageNumber = 1,
) -> Response:
    with database.read() as connection:
        evaluated = listing.evaluations(connection, evaluations, SHORT_LIST, model=served.id)
        context = model_context(connection, served, *evaluated.items)
        is_recorded = find_setting(connection, served.name or "") is not None
    classifier, dataset_id = served.classifier, context["model"].dataset
    known = _model_effects(served.predictor)
    chosen = known.class_at(class_index)
    shown = listing.paginate(known.effects[chosen], effects, _EFFECTS_A_PAGE)
    by_characters = _words_by_characters(database, classifier, dataset_id, shown.items)
    return render_page(
        visit,
        "model.html",
        **context,
        columns=classifier.columns,
        segment_columns=offered_segments(classifier.columns.values()),
        levels=_offered_levels(classifier),
        trial=_trial_row(database, classifier, dataset_id, row - 1),
        costs=_cost_rule_to_complete(classifier),
        classes=list(known.effects),
        chosen=chosen,
        effects=shown,
        pictures=[effect_picture(effect, classifier) for effect in shown.items],
        strongest=known.strongest(chosen),
        words=known.words_of(shown.items) | by_characters,
        by_characters=by_characters,
        evaluations=evaluated,
        is_recorded=is_recorded,
    )


@dataclass(frozen=True)
class _ModelEffects:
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
_CACHE: WeakKeyDictionary[Predictor, _ModelEffects] = WeakKeyDictionary()


def _model_effects(predictor: Predictor) -> _ModelEffects:
    if predictor not in _CACHE:
        classifier = predictor.classifier
        labels = classifier.classes if classifier.positive_class is None else [classifier.positive_class]
        by_class: dict[str, list[PartialEffect]] = {label: [] for label in labels}
        for effect in partial_effects(classifier):  # the classes share most of this call's work
            by_class[effect.label].append(effect)
        _CACHE[predictor] = _ModelEffects(by_class, top_words(classifier, _TOP_WORDS))
    return _CACHE[predictor]


def _words_by_characters(
    database: Database, classifier: Classifier, dataset_id: str | None, effects: Iterable[PartialEffect]
) -> dict[str, dict[str, Words]]:
    """Search the model's dataset for the top words of those effects' texts that are read by characters.

    A text gets no classes if that dataset is gone.
    """
    features, found = read_by_characters(classifier), dict[str, dict[str, Words]]()
    for name in (each.features[0] for each in effects if each.features[0] in features):
        found[name] = {}
        with suppress(NotFoundError):
            dataset = open_dataset(database, dataset_id or "")
            # The rows are spread over the first chunk, since a file may be sorted by its classes.
            cells = dataset.load(0, [find_name(name, dataset.names) or name]).column(0)
            spread = cells[:: math.ceil(len(cells) / _TEXTS_SEARCHED)].drop_null().to_pylist()
            texts = [str(each)[:_CHARACTERS_SEARCHED] for each in spread]
            found[name] = top_words_among(features[name], texts, classifier.classes, _TOP_WORDS)
    return found


@dataclass(frozen=True)
class _TrialRow:
    """A _TrialRow fills in the form "Try a row". `another` is a random row's index, for a link to it."""

    cells: dict[str, Any]
    index: int | None = None
    actual: object = None
    another: int | None = None


def _trial_row(database: Database, classifier: Classifier, dataset_id: str | None, index: int) -> _TrialRow:
    """Return a row of the model's dataset, text columns first, or blanks if the dataset is gone."""
    names = list(classifier.used_columns or classifier.columns)
    names.sort(key=lambda name: classifier.columns[name].type != "text")
    if dataset_id is not None:
        with suppress(NotFoundError):
            dataset = open_dataset(database, dataset_id)
            index %= dataset.row_count
            (row,) = to_rows(next(dataset.batches(index, index + 1)))
            cells = {name: row[name] for name in names}
            return _TrialRow(cells, index, row[classifier.target.name], random.randrange(dataset.row_count))
    return _TrialRow(dict.fromkeys(names))


def _offered_levels(classifier: Classifier) -> dict[str, list[str]]:
    """Return the levels of each category that has few enough of them for a menu."""
    return {
        name: levels
        for feature in classifier.features
        if isinstance(feature, Categorical)
        for name, levels in zip(feature.term.columns, feature.reader.vocabularies, strict=True)
        if classifier.columns[name].type == "category" and len(levels) <= _MOST_LEVELS_OFFERED
    }


def _cost_rule_to_complete(classifier: Classifier) -> dict[str, Any] | None:
    """Return the model's cost rule for the hand-off form to complete, or None if it has another rule.

    The rule has a row for every class, and no cost for its first extra action, which the form asks for.
    """
    rule, classes = classifier.recipe.decision, classifier.classes
    if not isinstance(rule, MinLossRule):
        return None
    rows = {find_label(label, classes): costs for label, costs in rule.loss.items()}
    loss = {
        label: {
            action: cost for action, cost in rows.get(at, {}).items() if find_label(action, rule.actions) != 0
        }
        for at, label in enumerate(classes)
    }
    return rule.model_dump(mode="json", exclude_none=True) | {"loss": loss}
