"""Batches as they are merged, put in order and joined."""

import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from oddsmith.db.tables import recordings
from oddsmith.traffic import compaction, joining, ordering
from oddsmith.traffic.batches import OUTCOMES, StoredBatch, add_batches, list_batches, read_batches
from oddsmith.traffic.recordings import count_by_day, find_setting


@pytest.mark.parametrize("outcomes", [0, 40, 900])
def test_the_join_is_a_left_join_with_each_ids_last_outcome(monkeypatch, outcomes):
    monkeypatch.setattr(joining, "OUTCOMES_IN_A_PARTITION", 50)
    random = np.random.default_rng(outcomes)
    told = pd.DataFrame({"id": random.integers(300, size=outcomes), "label": range(outcomes)}).astype(str)
    asked = [random.integers(400, size=size).astype(str) for size in (1, 200, 3, 500)]
    with ExitStack() as files:
        join = joining.OutcomeJoin(files, outcomes)
        for start in range(0, outcomes, 70):
            join.add_outcomes(*(pa.array(told[name][start : start + 70], pa.string()) for name in told))
        found = [
            (block[0].to_pylist(), labels.to_pylist())
            for block, labels in join.labelled([pa.array(ids)] for ids in asked)
        ]
    last = dict(zip(told.id, told.label, strict=True))
    assert found == [(list(ids), [last.get(each) for each in ids]) for ids in asked]


def test_overlapping_batches_come_out_as_a_stable_sort_would_give_them(monkeypatch):
    monkeypatch.setattr(ordering, "BLOCK_ROWS", 20)
    random = np.random.default_rng(0)
    spans = sorted(
        (start + random.integers(random.integers(1, 60), size=9) for start in range(0, 300, 5)), key=min
    )
    parts = [
        (min(each) / 1e6, [pa.array(np.arange(9) + 9 * at), pa.array(each, pa.timestamp("us"))])
        for at, each in enumerate(spans)
    ]
    blocks = list(ordering.merged_by_time(parts))
    assert len(blocks) > 10
    assert (
        np.concatenate([block[0] for block in blocks]).tolist()
        == np.argsort(np.concatenate(spans), kind="stable").tolist()
    )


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
        add_batches(connection, batches[:2])  # a retry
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
    with database.read() as connection:
        days = count_by_day(connection, find_setting(connection, "m"))
    expected = [
        (pd.Timestamp(at, unit="s").date(), 0, count) for at, count in ((times[0], 3), (times[-1], 6))
    ]
    assert days == expected
