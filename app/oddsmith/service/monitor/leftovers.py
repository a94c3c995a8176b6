"""This module deletes what a monitor's earlier runs made and nobody uses, so that daily runs do not pile up.

The newest drift check and the newest version that did not go live stay for a person to look at, until a later
run replaces them. Whatever a person or another model has used since is theirs, and is never deleted.
"""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db.catalog import DATASETS, DRIFT_CHECKS, EVALUATIONS, MODELS, Catalog, Condition, Entry
from oddsmith.service.db.tables import datasets, drift_checks, evaluations, events, jobs, models
from oddsmith.service.jobs.queue import UNFINISHED
from oddsmith.service.models.versions import Version
from oddsmith.service.monitor.store import StoredMonitor, change_monitor
from oddsmith.service.traffic.recordings import has_answered

# Two replicas' clocks are taken to differ by less than this.
_CLOCK_SKEW = timedelta(hours=1)


def replace_check(connection: Connection, monitor: StoredMonitor, check_id: str | None) -> None:
    """Delete the last run's drift check. `check_id` is the new one, or None if that is to stay."""
    for check in _stored(connection, DRIFT_CHECKS, monitor):
        DRIFT_CHECKS.delete(connection, check.id)
    others = [each for each in monitor.leftovers if not each.startswith(DRIFT_CHECKS.prefix)]
    change_monitor(connection, monitor.name, leftovers=[*others, *filter(None, [check_id])])


def replace_retraining(connection: Connection, monitor: StoredMonitor, made: Sequence[str] | None) -> None:
    """Delete what earlier retrainings left. `made` has the new one's ids, or is None if that went live.

    Hold the locks of the datasets and the models. The drift check that led to a promotion stays.
    """
    later = [] if made is None else [*made, *(each.id for each in _stored(connection, DRIFT_CHECKS, monitor))]
    for model in _stored(connection, MODELS, monitor):
        test_id = model.summary["gate"]["evaluation"]
        if _may_be_read(connection, monitor, jobs.c.model.in_([model.id, model.reference])):
            later += [model.id, test_id]
        elif not _is_model_used(connection, model, test_id):
            MODELS.delete(connection, model.id)
    for test in _stored(connection, EVALUATIONS, monitor):
        if not _exists(connection, models.c.id == test.summary["model"]):
            EVALUATIONS.delete(connection, test.id)
    for dataset in _stored(connection, DATASETS, monitor):
        if _is_needed(connection, monitor, dataset):
            later.append(dataset.id)
        elif not (users := _users_of_dataset(connection, dataset)):
            DATASETS.delete(connection, dataset.id)
        elif users & set(later):
            later.append(dataset.id)
    change_monitor(connection, monitor.name, leftovers=later)


def unnamed_dataset(connection: Connection, monitor: StoredMonitor, live: Version) -> str | None:
    """Return the id of the dataset that the last retraining of `live` grew, if that has no name.

    No name leads to it, and it may have the only copy of rows that have since left the recording.
    """
    failed = [Version(each) for each in _stored(connection, MODELS, monitor)]
    grown = {each.trained_on.id for each in failed if each.parent_id == live.id}
    kept = _stored(connection, DATASETS, monitor)
    return next((each.id for each in kept if each.id in grown and each.name is None), None)


def _stored(connection: Connection, catalog: Catalog, monitor: StoredMonitor) -> list[Entry]:
    """List the monitor's leftovers that are in this catalog, and that nobody has deleted."""
    return catalog.page(connection, len(monitor.leftovers), 0, catalog.table.c.id.in_(monitor.leftovers))[0]


def _is_needed(connection: Connection, monitor: StoredMonitor, dataset: Entry) -> bool:
    """Say whether no later version has a dataset's rows, or a job may be about to read it."""
    may_read = jobs.c.dataset.in_([dataset.id, dataset.reference])
    if dataset.name is not None:
        is_later = (datasets.c.name == dataset.name) & (datasets.c.version > dataset.version)
        if (
            replaced_at := connection.scalar(sa.select(sa.func.min(datasets.c.created_at)).where(is_later))
        ) is None:
            return True
        may_read |= jobs.c.created_at <= replaced_at  # the bare name meant this version then
    elif not any(_derived(connection, dataset).values()):
        return True
    return _may_be_read(connection, monitor, may_read)


def _may_be_read(connection: Connection, monitor: StoredMonitor, which: Condition) -> bool:
    """Say whether any of these jobs is unfinished, apart from this monitor's runs."""
    is_unfinished = jobs.c.status.in_(UNFINISHED) & (
        jobs.c.model.is_distinct_from(monitor.name) | (jobs.c.kind != "monitor")
    )
    return _exists(connection, is_unfinished & which)


def _is_model_used(connection: Connection, model: Entry, test_id: str) -> bool:
    """Say whether a version was ever live, has answered requests, or has had anything else made from it."""
    assert model.name is not None
    assert model.version is not None
    was_live = (
        (events.c.name == model.name) & (events.c.type == "promoted") & (events.c.version == model.version)
    )
    uses = was_live, *(_mentions(table, model) for table in (models, drift_checks, datasets))
    is_tested = _mentions(evaluations, model) & (evaluations.c.id != test_id)
    return (
        model.live
        or any(_exists(connection, each) for each in (*uses, is_tested))
        or has_answered(connection, model.name, model.version)
    )


def _users_of_dataset(connection: Connection, dataset: Entry) -> set[str]:
    """Return the ids of what was made from a dataset, but for its next versions, which have all its rows."""
    made = (
        sa.select(table.c.id).where(_mentions(table, dataset))
        for table in (models, evaluations, drift_checks)
    )
    others = (each for each, is_append in _derived(connection, dataset).items() if not is_append)
    return {*connection.scalars(sa.union(*made)), *others}


def _derived(connection: Connection, dataset: Entry) -> dict[str, bool]:
    """Map the id of each dataset that was made from this one to whether it was made by appending rows."""
    rows = connection.execute(
        sa.select(datasets.c.id, datasets.c.summary).where(_mentions(datasets, dataset))
    )
    return {each.id: "appended_to" in each.summary["read_as"] for each in rows if each.id != dataset.id}


def _mentions(table: sa.Table, resource: Entry) -> Condition:
    """Build the condition that a later row's summary holds this resource's id, in any field."""
    is_later = table.c.created_at >= resource.created_at - _CLOCK_SKEW
    return is_later & sa.type_coerce(table.c.summary, sa.Text).contains(resource.id)


def _exists(connection: Connection, condition: Condition) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(condition))))
