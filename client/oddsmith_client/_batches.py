"""This module sends any number of rows, in requests that are each within the service's limits."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from oddsmith_client._cells import encode
from oddsmith_client._errors import OddsmithError
from oddsmith_client._options import Json
from oddsmith_client._session import Session
from oddsmith_client._tables import Rows

_MOST_ROWS = 10_000
# This is a quarter of the service's limit on a body.
_MOST_BYTES = 8 * 2**20


class Batch(NamedTuple):
    """A Batch holds one request's rows, each encoded as JSON, and counts the rows that come before them."""

    rows: list[bytes]
    rows_before: int

    async def post(self, session: Session, path: str, options: Json) -> Json:
        body = b'{"rows":[%b]%b%b' % (b",".join(self.rows), b"," * bool(options), encode(options)[1:])
        try:
            return await session.call("POST", path, body)
        except OddsmithError as error:
            raise OddsmithError(error.code, self.renumbered(error.detail), error.status) from None

    def renumbered(self, detail: str) -> str:
        """Correct the row number in an error, which the service counted within this batch alone."""
        return re.sub(r"^Row (\d+)", lambda found: f"Row {int(found[1]) + self.rows_before}", detail)


def batches(rows: Rows) -> Iterator[Batch]:
    """Split rows into batches. There is always at least one, though it may be empty."""
    batch, size = Batch([], 0), 0
    for place, row in enumerate(map(encode, rows)):
        if len(batch.rows) == _MOST_ROWS or (batch.rows and size + len(row) > _MOST_BYTES):
            yield batch
            batch, size = Batch([], place), 0
        batch.rows.append(row)
        size += len(row)
    yield batch
