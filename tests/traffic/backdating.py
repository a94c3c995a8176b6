"""Recorded traffic is made older here, since a test cannot wait for days."""

import pyarrow.compute as pc

from oddsmith.service.db.database import connect
from oddsmith.service.db.tables import recorded_batches as batches
from oddsmith.service.traffic.batches import StoredBatch, add_batches
from oddsmith.service.traffic.recordings import find_setting


def backdate(api, name, days):
    """Move all that a name has recorded so many days into the past."""
    api.get(f"/models/{name}/recording")  # which stores what is buffered
    database = connect(api.database_url)
    with database.write() as connection:
        own = batches.c.recording_id == find_setting(connection, name).id
        for stored in connection.execute(batches.delete().where(own).returning(batches)).mappings().all():
            batch = StoredBatch(**stored)
            rows = batch.rows()
            earlier = pc.subtract(rows["at"], days * 86_400)
            rows = rows.set_column(rows.schema.get_field_index("at"), "at", earlier)
            add_batches(connection, [StoredBatch.of(batch.recording_id, batch.version, rows)])
    database.engine.dispose()
