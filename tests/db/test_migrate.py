import subprocess
import sys

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import select

from oddsmith.errors import ConflictError
from oddsmith.service.db.database import connect
from oddsmith.service.db.migrate import migrate
from oddsmith.service.db.tables import evaluations, metadata
from oddsmith.service.shipped import shipped

MIGRATE = """
import sys
from oddsmith.service.db.database import connect
from oddsmith.service.db.migrate import migrate
print(flush=True)
input()
migrate(connect(sys.argv[1]))
"""


def test_the_migrations_make_the_tables_that_the_code_expects(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_evaluations_of_the_first_schema_can_be_listed_by_their_sources(database_url):
    database, config = connect(database_url), Config()
    config.set_main_option("script_location", str(shipped("migrations")))
    summaries = {"ev_a": {"dataset": "ds_1", "target": "\0"}, "ev_b": {"dataset": "ds_2", "model": "mod_1"}}
    with database.engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.execute(
            evaluations.insert(), [{"id": key, "summary": own} for key, own in summaries.items()]
        )
    migrate(database)
    with database.read() as connection:
        found = connection.execute(select(evaluations.c["id", "dataset_id", "model_id"]).order_by("id")).all()
    database.engine.dispose()
    assert found == [("ev_a", "ds_1", None), ("ev_b", "ds_2", "mod_1")]


def test_replicas_may_migrate_at_once(database_url):
    line = [sys.executable, "-c", MIGRATE, database_url]
    replicas = [subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for replica in replicas:
        replica.stdout.readline()
    for replica in replicas:
        replica.stdin.write(b"\n")
        replica.stdin.flush()
    for replica in replicas:
        replica.communicate(timeout=60)
    assert [replica.returncode for replica in replicas] == [0, 0, 0]


def test_a_newer_releases_store_is_refused(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="9999"):
        migrate(database)
