"""This module brings a store's tables up to this release, with Alembic."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from oddsmith.errors import ConflictError, quoted
from oddsmith.service.db.database import Database, lock
from oddsmith.service.shipped import shipped


def migrate(database: Database) -> None:
    """Run the migrations in one transaction and under a lock, so that replicas may start together."""
    database.make_private()
    database.require_supported()
    with database.engine.connect() as connection:
        connection.detach()  # its settings must not return to the pool
        if connection.dialect.name == "sqlite":
            # Alembic alters a table by copying and dropping it, which foreign keys would act on.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        lock(connection, "migrations")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
        _refuse_newer_store(connection, config)
        command.upgrade(config, "head")
        connection.commit()


def _refuse_newer_store(connection: Connection, config: Config) -> None:
    stored = MigrationContext.configure(connection).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if stored is not None and stored not in known:
        raise ConflictError(
            "newer_store",
            f"The database is at revision {quoted(stored)}, which a newer release or another program "
            "wrote. Upgrade Oddsmith, or give it another database.",
        )
