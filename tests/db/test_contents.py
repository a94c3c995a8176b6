import io
import random

import numpy as np
import pytest
import sqlalchemy as sa

from oddsmith.errors import ConflictError, NotFoundError
from oddsmith.service.db import contents, tables
from oddsmith.service.db.contents import Draft, open_section, read_sections
from oddsmith.service.db.garbage_collection import collect_garbage

DATA = random.Random(0).randbytes(1000)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(contents, "PART_BYTES", 64)
    monkeypatch.setattr(contents, "TRANSACTION_BYTES", 256)


def draft(database, owner="mine", **sections):
    content = Draft(owner, database.write)
    for section, data in sections.items():
        content.append(section, data)
    return content


def keep(database, content):
    with database.write() as connection:
        content.keep(connection)


def owners_after_collection(database):
    collect_garbage(database)
    with database.read() as connection:
        owners = set(connection.scalars(sa.select(tables.contents.c.owner)))
        assert owners == set(connection.scalars(sa.select(tables.content_parts.c.owner)))
    return owners


def test_sections_come_back_as_written(database):
    numbers = np.arange(30.0).reshape(10, 3)
    content = draft(database, long=DATA, empty=b"", numbers=numbers.data, no_numbers=np.empty((3, 0)).data)
    content.append("long", b"")
    content.append("long", b"end")
    content.append("empty", b"")
    keep(database, content)
    found = read_sections(database, "mine", ["numbers", "empty", "no_numbers", "long"])
    assert found == [numbers.tobytes(), b"", b"", DATA + b"end"]


def test_a_section_may_start_empty(database):
    content = draft(database, data=b"")
    content.append("data", DATA)
    keep(database, content)
    assert read_sections(database, "mine", ["data"]) == [DATA]


def test_a_section_reads_like_a_file(database):
    keep(database, draft(database, data=DATA))
    ours, peer = open_section(database, "mine", "data"), io.BytesIO(DATA)
    chance = random.Random(1)
    for _ in range(50):
        move = chance.choice([(chance.randrange(1100), io.SEEK_SET), (-chance.randrange(1000), io.SEEK_END)])
        size = chance.choice([-1, 1, 63, 200])
        assert (ours.seek(*move), ours.read(size)) == (peer.seek(*move), peer.read(size))


def test_discarded_content_is_gone_at_once_and_collected_later(database):
    for owner in ("mine", "yours"):
        keep(database, draft(database, owner, data=DATA))
    with database.write() as connection:
        contents.discard(connection, tables.contents.c.owner == "mine")
    with pytest.raises(NotFoundError):
        read_sections(database, "mine", ["data"])
    assert owners_after_collection(database) == {"yours"}


def test_only_an_idle_draft_is_collected(database, monkeypatch):
    draft(database, "active", data=DATA)
    monkeypatch.setattr(contents, "IDLE_DRAFT_SECONDS", -1)
    idle = draft(database, "idle", data=DATA)
    assert owners_after_collection(database) == {"active"}
    with pytest.raises(ConflictError):
        keep(database, idle)


def test_content_outlasts_a_checkpoint(database):
    keep(database, draft(database, data=DATA))
    database.checkpoint()
    assert read_sections(database, "mine", ["data"]) == [DATA]
