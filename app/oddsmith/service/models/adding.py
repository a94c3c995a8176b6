"""How a job stores its model, as the next version of a name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlalchemy import Connection

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.label_types import label_type
from oddsmith.errors import DataWarning
from oddsmith.service.db.catalog import MODELS, Entry, WriteConflictError
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.promotion import Evidence, decide
from oddsmith.service.models.schemas import ModelSummary
from oddsmith.service.models.store import DELTA_BYTES, write_model
from oddsmith.service.models.versions import Corrections, TrainedOn, Version, live_version


def promotion_of_child(
    connection: Connection, ref: str, parent: Entry, promote: bool | None, *, has_new_rows: bool = False
) -> bool | None:
    """Return the `promote` to decide by: the request's own, or else False if the parent is not live.

    This locks the name, so as not to undo a rollback or a deletion.
    A retraining that adds rows queues with its dataset, so another child may have gone live meanwhile. The
    job then starts again from that one, unless it has the new rows and would only repeat its recipe.
    """
    if MODELS.find_for_update(connection, parent.id).live:
        return promote
    live = MODELS.find(connection, ref)
    if live.summary["parent"] is None or live.created_at <= parent.created_at:
        return bool(promote)
    if has_new_rows and live.summary["recipe"] == parent.summary["recipe"]:
        return promote
    raise WriteConflictError


class _Add(Protocol):
    def __call__(self, name: str | None, evidence: Evidence, promote: bool | None) -> None: ...


@contextmanager
def adding(
    attempt: Attempt,
    classifier: Classifier,
    source: TrainedOn,
    parent: Entry | None = None,
    corrections: Corrections | None = None,
    warnings: Sequence[DataWarning] = (),
) -> Iterator[tuple[Connection, _Add]]:
    """Open the job's last transaction, and give the call that makes the model visible in it.

    `warnings`, and those about its place among the name's versions, are no part of the classifier,
    so that neither an export nor an update carries them on.
    """
    content = attempt.draft(MODELS.new_id())
    placement = write_model(attempt.database, content, classifier, parent)
    summary = ModelSummary.model_validate(
        {
            "dataset": source.id,
            "target": classifier.target.name,
            "algorithm": classifier.algorithm,
            "classes": classifier.classes,
            "positive_class": classifier.positive_class,
            "row_count": classifier.row_count,
            "parent": parent and parent.id,
            "label_type": label_type(classifier.target, classifier.classes),
            "updatable": classifier.is_generative,
            "features": [
                {"name": name, "family": family} for name, family in classifier.used_columns.items()
            ],
            "recipe": classifier.recipe,
            "fit": classifier.fit_report,
            "candidates": classifier.candidates,
            "skipped": classifier.skipped,
            "warnings": [*classifier.warnings, *warnings],
        }
    )
    stored: dict[str, Any] = summary.model_dump(mode="json") | {
        DELTA_BYTES: placement.delta_bytes,
        "dataset_name": source.name,
    }
    stored |= {} if corrections is None else corrections.as_stored()
    new = Version.of(Entry(content.owner, datetime.now(UTC), stored))
    with attempt.finishing(MODELS.path(content.owner)) as connection:

        def add(name: str | None, evidence: Evidence, promote: bool | None) -> None:
            MODELS.lock(connection)
            live = live_version(connection, name)
            is_import = source.id is None and parent is None
            borrows_rule = live is not None and (
                new.decision is None if is_import else new.decision == live.decision
            )
            if name is None:  # nothing goes live, but how it differs from its parent is still worth a warning
                live, promote = None if parent is None else Version.of(parent), False
            verdict = decide(replace(new, borrows_rule=borrows_rule), live, evidence, promote)
            decided: dict[str, Any] = {
                "warnings": [*stored["warnings"], *map(asdict, verdict.warnings)],
                "held_back": verdict.held_back,
                "borrows_rule": borrows_rule,
            }
            if evidence.kept_corrections and not corrections:  # an update has its own
                decided["kept_corrections"] = evidence.kept_corrections.as_stored()
            MODELS.add(
                connection,
                content,
                stored | decided,
                name=name,
                promote=verdict.goes_live,
                base_id=placement.base_id,
            )

        yield connection, add
