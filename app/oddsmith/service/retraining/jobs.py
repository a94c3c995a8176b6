"""This module holds the job that trains a model's recipe on newer rows, and may test it behind a gate."""

from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from oddsmith.classifier.retraining import choose_half_life, retrain
from oddsmith.engine.progress import Progress, weighted_stages
from oddsmith.errors import ConflictError, DataWarning, NotFoundError, advising
from oddsmith.service.compute.tables import open_table
from oddsmith.service.db.catalog import DATASETS, MODELS, Entry
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.model_tests import ModelUnderTest
from oddsmith.service.evaluations.store import EvaluationDraft
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.service.models import evidence
from oddsmith.service.models.adding import ModelDraft, promotion_of_child
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import NO_CORRECTIONS, TrainedOn, Version, live_version
from oddsmith.service.retraining.gating import HeldOutGate
from oddsmith.service.retraining.new_rows import NewRows
from oddsmith.service.retraining.schemas import RetrainRequest

_RECIPE_ERRORS = "invalid_recipe", "unknown_column", "invalid_positive_class", "not_in_time_order"
_FROM_THE_RECIPE = "This is from the model's recipe. To change that, train with POST /models."
_FROM_THE_MODELS_RULE = 'This rule is the model\'s own: give "decision" anew, or as null.'


@dataclass(frozen=True)
class RetrainingDraft:
    """A RetrainingDraft holds a new version, its dataset and its gate's test, none of them yet visible.

    `add` stores them in one transaction, so that a job which is tried again does nothing twice.
    """

    ref: str
    parent: Entry
    request: RetrainRequest
    rows: NewRows
    model: ModelDraft
    evidence: PromotionEvidence
    test: EvaluationDraft | None

    @property
    def ids(self) -> list[str]:
        """List the ids of the model, the dataset and the evaluation that `add` stores."""
        made = self.model.version, self.rows.dataset if self.rows.grown else None, self.test
        return [each.id for each in made if each is not None]

    def add(self, connection: Connection) -> bool:
        """Store the new version, and return whether it went live."""
        gate, promote = self.request.gate, self.request.promote
        self.rows.add(connection)
        if gate is None or self.test is None:
            has_new_rows = self.request.adds_rows
            promote = promotion_of_child(
                connection, self.ref, self.parent, promote, has_new_rows=has_new_rows
            )
            return self.model.add(connection, self.parent.name, self.evidence, promote)
        MODELS.find_for_update(connection, self.parent.id)  # so as not to undo a deletion of the name
        outcome = self.test.gate_outcome
        goes_live = self.model.add(
            connection, self.parent.name, self.evidence, gate.promote and promote, outcome
        )
        self.test.summary.gate = outcome
        self.test.add(connection)
        return goes_live


def _retrain(payload: RefPayload[RetrainRequest], attempt: Attempt) -> None:
    draft = draft_retraining(attempt, payload.ref, payload.request, attempt.progress)
    with attempt.finishing(draft.model.path) as connection:
        draft.add(connection)


RETRAIN = JobKind("retrain", _retrain, dataset="request.dataset", model="ref", has_recipe=True)


def draft_retraining(
    attempt: Attempt, ref: str, request: RetrainRequest, progress: Progress, live_id: str | None = None
) -> RetrainingDraft:
    """Gather the rows, train on them, and test the result if there is a gate.

    A gate promotes only in place of `live_id`, which by default is the version that is live now.
    """
    database, gate, given = attempt.database, request.gate, request.model_fields_set
    with database.read() as connection:
        parent = MODELS.find(connection, ref)
        dataset_ref = request.dataset or own_dataset(connection, parent)
        version = Version(parent)
        live = live_version(connection, parent.name) or version
    before, chooses = load_classifier(database, parent.id), request.traffic and "half_life" not in given
    gathering, choosing, training, testing = weighted_stages(progress, [1, 8 * bool(chooses), 4, bool(gate)])
    rows = NewRows.gather(attempt, version, before, dataset_ref, request, gathering)
    gating = HeldOutGate.of(attempt, gate, version, before, live, rows) if gate else None
    learned = rows.dataset.only(~gating.withheld) if gating else rows.dataset
    source = rows.trained_on(version, int(gating.held_out.sum()) if gating else 0)
    source = source.holding_out(gating.withheld) if gating else source
    decision = request.decision if "decision" in given else before.recipe.decision
    half_life = request.half_life if "half_life" in given else before.recipe.half_life
    with (
        open_table(learned, attempt.settings) as table,
        advising(_FROM_THE_RECIPE, _RECIPE_ERRORS),
        advising(_FROM_THE_MODELS_RULE, [] if "decision" in given else ["invalid_decision"]),
    ):
        if chooses:
            half_life = choose_half_life(before, table, learned.row_count - version.row_count, choosing)
        after = retrain(before, table, decision, half_life, training)
        rule_from = None if "decision" in given else version
        found = evidence.of_training(attempt, after, source, table, live, rule_from)
    warnings = rows.warnings
    if source.has_rows_of(version.trained_on) and after.recipe == before.recipe and not version.corrections:
        message = (
            f"This version learned nothing new, since it has the rows and the recipe of {version.reference}. "
            "Add rows to the dataset, or send outcomes and retrain on the traffic."
        )
        warnings = [*warnings, DataWarning("nothing_new", message)]
    model, test = ModelDraft(attempt, after, source, parent, NO_CORRECTIONS, warnings), None
    if gating:
        candidate = ModelUnderTest(model.version, after, learned)
        test, tested = gating.test(attempt, candidate, live_id or live.id, testing)
        found = replace(found, gate=tested)
    return RetrainingDraft(ref, parent, request, rows, model, found, test)


def retrain_queue_key(database: Database, ref: str, request: RetrainRequest) -> str | None:
    """Return the queue that a retraining waits in: its dataset's if it adds rows, and else its model's."""
    dataset = None
    if request.adds_rows:
        with suppress(NotFoundError, ConflictError), database.read() as connection:
            dataset = request.dataset or own_dataset(connection, MODELS.find(connection, ref))
    return (dataset and DATASETS.queue_key(database, dataset)) or MODELS.queue_key(database, ref)


def own_dataset(connection: Connection, model: Entry) -> str:
    """Return a reference to the newest version of the dataset that a model was trained on."""
    source = TrainedOn.of(model)
    for ref in filter(None, [source.id, source.name]):
        with suppress(NotFoundError):
            return DATASETS.find(connection, ref).name or ref
    raise ConflictError(
        "no_dataset", f'{model.reference} {source.why_absent}. Name a "dataset" to retrain it on.'
    )
