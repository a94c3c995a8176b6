"""Batches as they are merged, put in order and joined."""

import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from oddsmith.service.db.tables import recordings
from oddsmith.service.traffic import compaction, joining
from oddsmith.service.traffic.batches import OUTCOMES, StoredBatch, add_batches, list_batches, read_batches
from oddsmith.service.traffic.ids import join_keys
from oddsmith.service.traffic.snapshot import merged_by_time
from oddsmith.tabular.ipc import from_ipc, to_ipc


@pytest.mark.parametrize("outcomes", [0, 40, 900])
def test_the_join_is_a_left_join_with_each_ids_last_outcome(monkeypatch, outcomes):
    monkeypatch.setattr(joining, "PARTITION_BYTES", 2000)
    random = np.random.default_rng(outcomes)
    told = pd.DataFrame({"id": random.integers(300, size=outcomes), "label": range(outcomes)}).astype(str)
    told["counts"] = told.index > outcomes / 3
    spelt = told.assign(id=told.id + random.choice(["", ".0"], outcomes).astype(object))
    asked, others = ([random.integers(400, size=size).astype(str) for size in (1, 200, 3, 90)] for _ in "ab")
    with ExitStack() as files:
        parts = (spelt[start : start + 70] for start in range(0, outcomes, 70))
        join = joining.OutcomeJoin(
            files, ([pa.array(part[name].tolist()) for name in told] for part in parts)
        )
        found = [
            (block[0].to_pylist(), labels.to_pylist())
            for block, labels in join.labelled(([pa.array(ids)] for ids in asked), map(pa.array, others))
        ]
    last = dict(zip(told.id, told.label, strict=True))
    assert found == [(list(ids), [last.get(each) for each in ids]) for ids in asked]
    unmatched = set(told.id[told.counts]).difference(*asked, *others)
    assert join.unmatched == len(unmatched)
    assert join.unmatched_example.removesuffix(".0") in (unmatched or {""})


@pytest.mark.parametrize("distinct", [20_000, 1], ids=["different ids", "one id"])
def test_the_join_holds_a_bounded_number_of_bytes_however_long_the_ids(monkeypatch, distinct):
    def ids():
        for start in range(0, 20_000, 200):
            yield pa.array(f"{n % distinct:01000}" for n in range(start, start + 200))

    def measured(ids):
        held.append(pa.total_allocated_bytes() - before)
        return join_keys(ids)

    monkeypatch.setattr(joining, "PARTITION_BYTES", 2**20)
    monkeypatch.setattr(joining, "join_keys", measured)
    held, before = [], pa.total_allocated_bytes()
    with ExitStack() as files:
        join = joining.OutcomeJoin(
            files, ([some, pa.repeat("a", 200), pa.repeat(True, 200)] for some in ids())
        )
        assert all(labels.null_count == 0 for _, labels in join.labelled([some] for some in ids()))
    assert 2**20 < max(held) < 8 * 2**20  # of 20 MB on each side


def test_overlapping_batches_come_out_as_a_stable_sort_would_give_them(monkeypatch):
    monkeypatch.setattr("oddsmith.service.traffic.snapshot.BLOCK_ROWS", 20)
    random = np.random.default_rng(0)
    spans = sorted(
        (start + random.integers(random.integers(1, 60), size=9) for start in range(0, 300, 5)), key=min
    )
    parts = [
        (min(each) / 1e6, [pa.array(np.arange(9) + 9 * at), pa.array(each, pa.timestamp("us"))])
        for at, each in enumerate(spans)
    ]
    blocks = list(merged_by_time(parts))
    assert len(blocks) > 10
    assert (
        np.concatenate([block[0] for block in blocks]).tolist()
        == np.argsort(np.concatenate(spans), kind="stable").tolist()
    )


def test_rows_that_wait_for_their_turn_do_not_keep_their_whole_batches_in_memory():
    def parts():
        for at in range(50):
            stored = to_ipc(pa.record_batch({"id": ["i"], "at": [at], "other": ["x" * 2**20]}))
            rows = from_ipc(stored)
            yield at / 1e6, [rows["id"], rows["at"]]
            held.append(pa.total_allocated_bytes() - before)

    held, before = [], pa.total_allocated_bytes()
    assert [block[1].to_pylist() for block in merged_by_time(parts())] == [list(range(50))]
    assert 2**20 < max(held) < 8 * 2**20


def test_small_batches_are_merged_when_they_are_many_or_their_hour_is_over(database, monkeypatch):
    monkeypatch.setattr(compaction, "BATCHES_MERGED", 4)
    today = time.time() // 86_400 * 86_400
    times = [today - 86_400 + n for n in range(3)] + [today + 2 * 86_400 - 10 + n for n in range(6)]
    batches = [
        StoredBatch.of("r", OUTCOMES, pa.record_batch({"at": [at], "id": ["i"], "label": ["a"]}))
        for at in times
    ]
    with database.write() as connection:
        connection.execute(recordings.insert(), {"id": "r", "name": "m", "keep_days": 9})
        add_batches(connection, batches)
    listed_before = list_batches(database, sa.true())
    compaction.compact(database)
    listed = list_batches(database, sa.true())
    assert [(each.row_count, each.sealed) for each in listed] == [
        (3, True),
        (4, True),
        (1, False),
        (1, False),
    ]
    for snapshot in (listed_before, listed):
        assert [at for _, rows in read_batches(database, snapshot) for at in rows["at"].to_pylist()] == times
