"""Versions stored as differences: small, one step from a whole model, and free of what was deleted."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from oddsmith.classifier.persistence.serialising import pack
from oddsmith.classifier.updating import update
from oddsmith.service.db import contents, tables
from oddsmith.service.db.catalog import MODELS, WriteConflictError
from oddsmith.service.db.garbage_collection import collect_garbage
from oddsmith.service.models.store import delete_model, read_packed, write_model
from tests.classifier.tables import NB, train
from tests.service import serve

RANDOM = np.random.default_rng(0)


def message(label):
    return {"text": " ".join(f"w{word}" for word in RANDOM.integers(20_000, size=12)), "y": label}


def add(database, classifier, parent=None):
    content = contents.Draft(MODELS.new_id(), database.write)
    base_id, delta_bytes = write_model(database, content, classifier, parent)
    with database.write() as connection:
        MODELS.add(connection, content, {"drift": delta_bytes}, name="m", base_id=base_id)
        return MODELS.find(connection, content.owner)


def stored(database):
    collect_garbage(database)
    with database.read() as connection:
        return b"".join(connection.scalars(sa.select(tables.content_parts.c.data)))


def test_sixty_corrections_take_a_few_copies(database):
    classifier = train([message(label) for label in "ab" * 1000], NB)
    entry = add(database, classifier)
    for _ in range(60):
        classifier = update(classifier, [message("a")], [])
        entry = add(database, classifier, entry)
    assert read_packed(database, "m") == pack(classifier)
    assert len(stored(database)) < 4 * len(pack(classifier))


def test_deleting_a_base_leaves_its_successors_and_nothing_else(database):
    secret = {"text": "hunter2secret", "y": "a"}
    first = train([secret, *(message(label) for label in "ab" * 50)], NB)
    second = update(first, [], [secret])
    third = update(second, [message("b")], [])
    entries = [add(database, first)]
    for classifier in (second, third):
        entries.append(add(database, classifier, entries[-1]))
    assert {entry.base_id for entry in entries[1:]} == {entries[0].id}
    delete_model(database, "m@1", all_versions=False)
    assert [read_packed(database, ref) for ref in ("m@2", "m@3")] == [pack(second), pack(third)]
    assert b"hunter2secret" not in stored(database)


def test_versions_may_be_deleted_side_by_side_while_others_are_read(database):
    classifiers = [train([message(label) for label in "ab" * 200], NB)]
    entries = [add(database, classifiers[0])]
    for _ in range(11):
        classifiers.append(update(classifiers[-1], [message("a")], []))
        entries.append(add(database, classifiers[-1], entries[-1]))
    spared = {entries[at].id: pack(classifiers[at]) for at in (3, 6, 11)}
    doomed = [entry.id for entry in entries if entry.id not in spared]
    with ThreadPoolExecutor(len(doomed)) as pool:
        deletions = [pool.submit(delete_model, database, each, all_versions=False) for each in doomed]
        is_done = False
        while not is_done:
            is_done = all(deletion.done() for deletion in deletions)
            assert {each: read_packed(database, each) for each in spared} == spared
    assert [deletion.exception() for deletion in deletions] == [None] * len(doomed)


def test_a_version_is_not_stored_against_a_base_that_has_just_gone(database):
    classifier = train([message(label) for label in "ab" * 50], NB)
    parent = add(database, classifier, add(database, classifier))
    content = contents.Draft(MODELS.new_id(), database.write)
    base_id, _ = write_model(database, content, classifier, parent)
    delete_model(database, "m@1", all_versions=False)
    with pytest.raises(WriteConflictError), database.write() as connection:
        MODELS.add(connection, content, {}, base_id=base_id)
    with pytest.raises(WriteConflictError):
        write_model(database, content, classifier, parent)


def test_an_update_of_a_wide_model_stores_a_short_summary_and_shows_a_whole_one(database_url, database):
    frame = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1000)))
        .add_prefix("x")
        .assign(y=["a", "b"] * 15)
    )
    with serve(database_url, "--job-workers", "1") as api:
        first = api.post("/models", name="m", dataset=api.upload(frame)["id"], target="y", algorithm=NB)
        later = [api.post("/models/m/update", learn=[row]) for row in frame[:2].to_dict("records")]
        with database.read() as connection:
            whole, *short = sorted(
                (len(json.dumps(each)) for each in connection.scalars(sa.select(tables.models.c.summary))),
                reverse=True,
            )
        assert max(short) < whole / 20
        assert all(
            (each["features"], each["recipe"]) == (first["features"], first["recipe"]) for each in later
        )
        before = [api.get(f"/models/{each['id']}") for each in later]
        api.http.delete("/models/m@1").raise_for_status()
        assert [api.get(f"/models/{each['id']}") for each in later] == before
