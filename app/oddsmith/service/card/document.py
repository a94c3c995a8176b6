"""`card_reply` gathers what is stored about one model, and renders it as the model's card."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fastapi import Response
from markupsafe import Markup
from sqlalchemy import Connection

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import MaxPosteriorRule
from oddsmith.drawing.rendering import render
from oddsmith.errors import NotFoundError
from oddsmith.service.card.effects import card_effects
from oddsmith.service.card.redaction import Redactor
from oddsmith.service.db.catalog import DRIFT_CHECKS, EVALUATIONS, MODELS, made_from
from oddsmith.service.db.database import Database
from oddsmith.service.db.tables import events
from oddsmith.service.drift import report as drift_report
from oddsmith.service.drift.schemas import DriftCheck
from oddsmith.service.evaluations import report as evaluation_report
from oddsmith.service.evaluations.schemas import Evaluation
from oddsmith.service.evaluations.store import read_data
from oddsmith.service.events.store import list_events
from oddsmith.service.models.schemas import Model
from oddsmith.service.models.versions import Version
from oddsmith.service.pages import listing
from oddsmith.service.web.documents import document_reply

_MOST_EVALUATIONS, _MOST_IN_FULL = 100, 10
_MOST_VERSIONS = _MOST_EVENTS = 50
_MOST_PERIODS = 60
# A monitor adds one of these on every run, and they would push the changes out of the history.
_FINDINGS = "healthy", "alarm", "no_traffic", "failed"
_MOST_FINDINGS = 10


def card_reply(database: Database, model_id: str, classifier: Classifier, is_browsing: bool) -> Response:
    with database.read() as connection:
        entry = MODELS.find(connection, model_id)
        model, version = Model.model_validate(entry.fields()), Version(entry)
        evaluations, evaluation_count = _evaluations(connection, model)
        checks, _ = DRIFT_CHECKS.page(connection, 1, 0, made_from(DRIFT_CHECKS, model.id))
        history = _history(connection, model.name)
        versions = (
            listing.models(connection, MODELS.named(model.name), 1, _MOST_VERSIONS) if model.name else None
        )
        references = listing.references(
            connection, model, *evaluations, *(versions.items if versions else ())
        )
    dataset = version.trained_on.open(database)
    redactor, columns = Redactor(classifier, dataset), dataset.names if dataset else classifier.columns
    used = {model.target, *classifier.used_columns, *classifier.role_columns}
    reports = {each.id: _evaluation_report(database, each, redactor) for each in evaluations[:_MOST_IN_FULL]}
    check = DriftCheck.model_validate(checks[0].fields()) if checks else None
    return document_reply(
        "card/card.html",
        f"{entry.reference}-card",
        way_back=is_browsing and f"/ui/models/{model.id}",
        now=datetime.now(UTC),
        model=model,
        version=version,
        classifier=classifier,
        classes=sorted(
            zip(model.classes, classifier.class_counts.tolist(), strict=True), key=lambda c: -c[1]
        ),
        learned_traffic_until=(end := version.trained_on.traffic_before) and datetime.fromtimestamp(end, UTC),
        unused_columns=[name for name in columns if name not in used],
        warnings=[*map(redactor.warning, model.warnings)],
        effects=card_effects(classifier, redactor),
        evaluations=evaluations,
        evaluation_count=evaluation_count,
        reports=reports,
        default_rule=MaxPosteriorRule(),
        check=check,
        drift_report=check and _drift_report(database, check, redactor),
        versions=versions,
        references=references,
        **history,
    )


def _evaluations(connection: Connection, model: Model) -> tuple[list[Evaluation], int]:
    """Return the model's newest tests, then its recipe's cross-validations, and how many there are."""
    entries, count = EVALUATIONS.page(connection, _MOST_EVALUATIONS, 0, made_from(EVALUATIONS, model.id))
    if model.dataset is not None:
        wanted = made_from(EVALUATIONS, dataset=model.dataset) & EVALUATIONS.table.c.model_id.is_(None)
        for each in EVALUATIONS.page(connection, _MOST_EVALUATIONS, 0, wanted)[0]:
            if (recipe := each.summary.get("recipe")) and _is_of(model, Recipe.model_validate(recipe)):
                entries, count = [*entries, each], count + 1
    return [Evaluation.model_validate(each.fields()) for each in entries[:_MOST_EVALUATIONS]], count


def _is_of(model: Model, tested: Recipe) -> bool:
    """Say whether a cross-validation of this recipe speaks of the model."""
    return (bool(model.candidates) or not tested.compares_candidates) and tested.may_lead_to(model.recipe)


def _history(connection: Connection, name: str | None) -> dict[str, Any]:
    is_own, is_finding = events.c.name == name, events.c.type.in_(_FINDINGS)
    return {
        "changes": list_events(connection, is_own & ~is_finding, _MOST_EVENTS),
        "findings": list_events(connection, is_own & is_finding, _MOST_FINDINGS),
    }


def _evaluation_report(database: Database, whole: Evaluation, redactor: Redactor) -> Markup | None:
    """Render the parts of an evaluation's report that hold no cell, or None if it was deleted meanwhile."""
    with suppress(NotFoundError):
        shown = redactor.evaluation(whole)
        context = evaluation_report.report_context(database, shown, read_data(database, whole.id))
        withheld = len(whole.segments or ()) - len(shown.segments or ())
        return _nested(render("card/evaluation.html", **context, withheld_segments=withheld), 2)
    return None


def _drift_report(database: Database, check: DriftCheck, redactor: Redactor) -> Markup:
    shown = check.model_copy(update={"warnings": [*map(redactor.warning, check.warnings)]})
    context = drift_report.report_context(database, shown) | {"most_periods": _MOST_PERIODS}
    return _nested(render("drift/summary.html", **context) + render("drift/findings.html", **context), 1)


def _nested(report: Markup, depth: int) -> Markup:
    """Lower a report's headings by `depth` levels, and drop its sections' ids, which would repeat.

    Users' text has been escaped by now, so only our own tags can match.
    """
    lowered = re.sub(r"(</?h)([23])>", lambda tag: f"{tag[1]}{int(tag[2]) + depth}>", str(report))
    return Markup(re.sub(r'<section id="[\w-]+"', "<section", lowered))
