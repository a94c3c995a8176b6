"""This module stores a job's new model as the next version of a name, and makes it live if allowed."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from sqlalchemy import Connection

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.targets import label_type
from oddsmith.errors import DataWarning
from oddsmith.service.db.catalog import MODELS, Entry, WriteConflictError
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.history import Occasion, tell_verdict
from oddsmith.service.models.promotion import PromotionEvidence, decide
from oddsmith.service.models.schemas import GateOutcome, ModelSummary
from oddsmith.service.models.store import DELTA_BYTES, write_model
from oddsmith.service.models.versions import Corrections, TrainedOn, Version, live_version


class ModelDraft:
    """A ModelDraft is a model that has been written, and that `add` makes visible as its job finishes.

    `warnings`, and those that compare it with the live version, are kept in the summary and not in the
    classifier, so that neither an export nor an update carries them on.
    """

    def __init__(
        self,
        attempt: Attempt,
        classifier: Classifier,
        source: TrainedOn,
        parent: Entry | None = None,
        corrections: Corrections | None = None,
        warnings: Sequence[DataWarning] = (),
    ) -> None:
        self._content, self._parent = attempt.draft(MODELS.new_id()), parent
        self._job, self.path = attempt.lease, MODELS.path(self._content.owner)
        self._base_id, delta_bytes = write_model(attempt.database, self._content, classifier, parent)
        self._summary = ModelSummary(
            dataset=source.id,
            target=classifier.target.name,
            algorithm=classifier.algorithm,
            classes=classifier.classes,
            positive_class=classifier.positive_class,
            row_count=classifier.row_count,
            parent=parent and parent.id,
            label_type=label_type(classifier.target, classifier.classes),
            updatable=classifier.is_generative,
            features=[{"name": name, "family": family} for name, family in classifier.used_columns.items()],
            recipe=classifier.recipe,
            fit=classifier.fit_report,
            candidates=classifier.candidates,
            skipped=classifier.skipped,
            warnings=[*classifier.warnings, *warnings],
        ).model_dump(mode="json")
        self._summary |= {DELTA_BYTES: delta_bytes, **source.as_stored()}
        self._summary |= {} if corrections is None else corrections.as_stored()

    @property
    def version(self) -> Version:
        """Return the model as a version that has no name or number yet."""
        return Version(Entry(self._content.owner, datetime.now(UTC), self._summary))

    def add(
        self,
        connection: Connection,
        name: str | None,
        evidence: PromotionEvidence,
        promote: bool | None,
        gate: GateOutcome | None = None,
    ) -> bool:
        """Store the model as the next version of `name`. Return whether `promotion.decide` made it live."""
        MODELS.lock(connection)
        new = self.version
        live = live_version(connection, name)
        is_import = new.trained_on.id is None and self._parent is None
        new.borrows_rule = live is not None and new.decision == (None if is_import else live.decision)
        if name is None:  # nothing goes live, but how it differs from its parent is still worth a warning
            live, promote = None if self._parent is None else Version(self._parent), False
        verdict = decide(new, live, evidence, promote)
        summary = self._summary | {"held_back": verdict.held_back, "borrows_rule": new.borrows_rule}
        of_the_gate = [each for each in verdict.obstacles if each not in (*verdict.warnings, *new.warnings)]
        summary["warnings"] = [*self._summary["warnings"], *map(asdict, [*verdict.warnings, *of_the_gate])]
        if gate is not None:
            verdict.write_into(gate)
            summary["gate"] = gate.model_dump(mode="json")
        if evidence.kept_corrections and not new.corrections:  # an update stores its own corrections
            summary["kept_corrections"] = evidence.kept_corrections.as_stored()
        MODELS.add(
            connection, self._content, summary, name=name, promote=verdict.goes_live, base_id=self._base_id
        )
        if name is None:
            return False
        stored, goes_live = Version(MODELS.find(connection, new.id)), verdict.goes_live or live is None
        tell_verdict(connection, stored, live, goes_live, verdict.held_back, Occasion(self._job, gate))
        return goes_live


def promotion_of_child(
    connection: Connection, ref: str, parent: Entry, promote: bool | None, *, has_new_rows: bool = False
) -> bool | None:
    """Return the `promote` option for a version made from `parent`.

    That is the request's `promote`, but None becomes False if the parent is not live. This locks the models,
    so as not to undo a rollback or a deletion.

    Another child may have gone live meanwhile, since a retraining that adds rows waits in its dataset's
    queue. This then raises WriteConflictError, which restarts the job from that child. A job that
    `has_new_rows` and has the same recipe goes on instead.
    """
    if MODELS.find_for_update(connection, parent.id).live:
        return promote
    live = MODELS.find(connection, ref)
    current, own = Version(live), Version(parent)
    if current.parent_id is None or live.created_at <= parent.created_at:
        return bool(promote)
    if has_new_rows and current.recipe == own.recipe:
        return promote
    raise WriteConflictError
