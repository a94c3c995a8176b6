"""How a job adds its model: the last transaction, and the warnings about the version that it follows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any, NamedTuple, Protocol, Self

from sqlalchemy import Connection

from oddsmith.classifier.leakage.overlap import HashedTable
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.label_types import label_type
from oddsmith.db.catalog import MODELS, Entry, WriteConflictError
from oddsmith.engine.arrays import Ints
from oddsmith.errors import InvalidInputError, NotFoundError, Notice
from oddsmith.jobs.attempt import Attempt
from oddsmith.models import succession
from oddsmith.models.schemas import ModelSummary
from oddsmith.models.store import DELTA_BYTES, load_classifier, write_model


class TrainedOn(NamedTuple):
    """The dataset that a model was trained on. Its name leads to later versions, even once it is deleted."""

    id: str | None = None
    name: str | None = None

    @classmethod
    def of(cls, model: Entry) -> Self:
        return cls(model.summary["dataset"], model.summary.get("dataset_name"))

    @property
    def why_absent(self) -> str:
        """Of the model, once its dataset has been looked for in vain."""
        return "was imported" if self.id is None else "was trained on a dataset that has been deleted"


def rows_for_updates(attempt: Attempt, name: str | None, table: Table) -> Ints:
    """The table's hashes as the live version reads it, if it has learned rows to look for among them."""
    # It may be deleted meanwhile, or be unable to read this table, which then does not hold its rows.
    with suppress(NotFoundError, InvalidInputError):
        with attempt.database.read() as connection:
            live = None if name is None else MODELS.find(connection, name)
        if live is not None and len(succession.learned_rows(live)):
            return HashedTable.of(table, load_classifier(attempt.database, live.id)).labelled
    return succession.NO_ROWS


def follows_the_live(connection: Connection, ref: str, parent: Entry, *, has_new_rows: bool = False) -> bool:
    """Whether a child of what `ref` meant goes live. It locks, so as not to undo a rollback or deletion.

    A retraining that adds rows queues with its dataset, so another child may have gone live meanwhile. The
    job then starts again from that one, unless it has the new rows and would only repeat its recipe.
    """
    if MODELS.find_for_update(connection, parent.id).live:
        return True
    live = MODELS.find(connection, ref)
    if live.summary["parent"] is None or live.created_at <= parent.created_at:
        return False
    if has_new_rows and live.summary["recipe"] == parent.summary["recipe"]:
        return True
    raise WriteConflictError


def _losses_against_live(
    connection: Connection, name: str | None, new: Classifier, has_updates_of: Callable[[Entry], bool]
) -> list[Notice]:
    if name is not None:
        with suppress(NotFoundError):
            live = MODELS.find_for_update(connection, name)
            return list(
                succession.losses(live, new.target.name, new.classes, has_its_updates=has_updates_of(live))
            )
    return []


class _Add(Protocol):
    def __call__(
        self,
        name: str | None,
        *,
        promote: bool,
        has_updates_of: Callable[[Entry], bool],
        warnings: Sequence[Notice] = (),
    ) -> None: ...


@contextmanager
def adding(
    attempt: Attempt,
    classifier: Classifier,
    source: TrainedOn,
    parent: Entry | None = None,
    learned_rows: Ints | None = None,
) -> Iterator[tuple[Connection, _Add]]:
    """The job's last transaction, and the call that makes the model visible in it.

    Warnings about its place among the name's versions are no part of the classifier,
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
            "warnings": classifier.warnings,
        }
    )
    stored: dict[str, Any] = summary.model_dump(mode="json") | {
        DELTA_BYTES: placement.delta_bytes,
        "dataset_name": source.name,
    }
    stored |= {} if learned_rows is None else succession.as_stored(learned_rows)
    with attempt.finishing(MODELS.path(content.owner)) as connection:

        def add(
            name: str | None,
            *,
            promote: bool,
            has_updates_of: Callable[[Entry], bool],
            warnings: Sequence[Notice] = (),
        ) -> None:
            warnings = [*warnings, *_losses_against_live(connection, name, classifier, has_updates_of)]
            warned = stored | {"warnings": [*stored["warnings"], *map(asdict, warnings)]}
            MODELS.add(connection, content, warned, name=name, promote=promote, base_id=placement.base_id)

        yield connection, add
