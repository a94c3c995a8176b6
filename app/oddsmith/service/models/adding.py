"""Stores the model that a job made, as the next version of a name, and has it go live or be held back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlalchemy import Connection

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.targets import label_type
from oddsmith.errors import DataWarning
from oddsmith.service.db.catalog import MODELS, Entry, WriteConflictError
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.promotion import PromotionEvidence, decide
from oddsmith.service.models.schemas import ModelSummary
from oddsmith.service.models.store import DELTA_BYTES, write_model
from oddsmith.service.models.versions import Corrections, TrainedOn, Version, live_version


def promotion_of_child(
    connection: Connection, ref: str, parent: Entry, promote: bool | None, *, has_new_rows: bool = False
) -> bool | None:
    """Return the `promote` to decide by: the request's own, or else False if the parent is not live.

    This locks the name, so as not to undo a rollback or a deletion.

    A retraining that adds rows queues with its dataset, and not with its model, so another child may have
    gone live meanwhile. WriteConflictError then makes the job start again from that child, unless this job
    has the new rows and would only repeat the same recipe.
    """
    if MODELS.find_for_update(connection, parent.id).live:
        return promote
    live = MODELS.find(connection, ref)
    current, own = Version.of(live), Version.of(parent)
    if current.parent_id is None or live.created_at <= parent.created_at:
        return bool(promote)
    if has_new_rows and current.recipe == own.recipe:
        return promote
    raise WriteConflictError


class _AddVersion(Protocol):
    def __call__(self, name: str | None, evidence: PromotionEvidence, promote: bool | None) -> None: ...


@contextmanager
def adding(
    attempt: Attempt,
    classifier: Classifier,
    source: TrainedOn,
    parent: Entry | None = None,
    corrections: Corrections | None = None,
    warnings: Sequence[DataWarning] = (),
) -> Iterator[tuple[Connection, _AddVersion]]:
    """Write a model, open the job's last transaction, and yield it with the call that adds the model in it.

    `warnings`, and those that compare it with the live version, are kept in the summary and not in the
    classifier, so that neither an export nor an update carries them on.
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

        def add(name: str | None, evidence: PromotionEvidence, promote: bool | None) -> None:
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
            if evidence.kept_corrections and not corrections:  # an update stores its own corrections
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
