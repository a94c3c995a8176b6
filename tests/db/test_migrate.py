import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from oddsmith.db.migrate import migrate
from oddsmith.db.tables import metadata
from oddsmith.errors import ConflictError

MIGRATE = """
import sys
from oddsmith.db.database import connect
from oddsmith.db.migrate import migrate
print(flush=True)
input()
migrate(connect(sys.argv[1]))
"""


def test_the_migrations_make_the_tables_that_the_code_expects(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_replicas_may_migrate_at_once(database_url):
    command = [sys.executable, "-c", MIGRATE, database_url]
    replicas = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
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
