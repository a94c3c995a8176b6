"""Cache the vectors of datasets' texts, so that each text is encoded once.

A vector belongs to the chunk that has its text, and is deleted with it. A chunk copies the vectors that any
other chunk has already, so an append, a selection or a second upload encodes only the new texts.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import sqlalchemy as sa

from oddsmith.embedding.encoder import CHARACTERS_A_TOKEN, Embeddings
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.progress import Progress, no_progress, stage
from oddsmith.service.db import contents
from oddsmith.service.db.database import insert_if_absent
from oddsmith.service.db.tables import embeddings
from oddsmith.service.encoders.store import StoredEncoders

# _Found maps a text's key to whether the text was cut, and to its vector's bytes.
_Found: TypeAlias = dict[bytes, tuple[bool, bytes]]

# Vectors are stored after about this many tokens, so a cancelled job loses only a few seconds' work.
_TOKENS_AT_A_TIME = 16_000
_FEWEST_TOKENS = 8
_STORED = np.dtype("<f4")

_CELLS = sa.select(embeddings.c.key, embeddings.c.is_cut, embeddings.c.vector)
_IS_WANTED = embeddings.c.key.in_(sa.bindparam("keys", expanding=True))
_OWN = _CELLS.where(_IS_WANTED, embeddings.c.owner == sa.bindparam("owner"))
_FIRST_OWNERS = (
    sa.select(embeddings.c.key, sa.func.min(embeddings.c.owner).label("owner"))
    .where(_IS_WANTED)
    .group_by(embeddings.c.key)
    .subquery()
)
_ANY = _CELLS.join(
    _FIRST_OWNERS, (embeddings.c.key == _FIRST_OWNERS.c.key) & (embeddings.c.owner == _FIRST_OWNERS.c.owner)
)


@dataclass(frozen=True, kw_only=True)
class CachingEncoders(StoredEncoders):
    """CachingEncoders encodes one dataset's texts through the cache.

    `owners` and `sizes` hold the content id and the number of rows of each of the dataset's chunks.
    """

    owners: Sequence[str]
    sizes: Sequence[int]

    def encode(
        self, encoder: EncoderId, texts: Sequence[str], first_row: int, progress: Progress = no_progress
    ) -> Embeddings:
        owner = self.owners[bisect_right(list(accumulate(self.sizes)), first_row)]
        result = Embeddings(
            np.empty((len(texts), encoder.dimensions), np.float32), *np.empty((2, len(texts)), bool)
        )
        # The texts go in order of length, so that those which can share a batch come together.
        lengths = np.array([len(text) for text in texts])
        order = np.argsort(lengths, kind="stable")
        work = np.cumsum(
            [0, *np.clip(lengths[order] / CHARACTERS_A_TOKEN, _FEWEST_TOKENS, encoder.max_tokens)]
        )
        bounds = np.unique([*work.searchsorted(np.arange(0, work[-1], _TOKENS_AT_A_TIME)), len(texts)])
        for start, stop in pairwise(bounds):
            some, step = order[start:stop], stage(progress, work[start] / work[-1], work[stop] / work[-1])
            cached = self._cached(encoder, [texts[at] for at in some], owner, step)
            result.is_cut[some], vectors = zip(*cached, strict=True)
            result.vectors[some] = np.frombuffer(b"".join(vectors), _STORED).reshape(len(some), -1)
            result.is_unknown[some] = [self.load(encoder).is_unknown(texts[at]) for at in some]
            step(1)
        return result

    def _cached(
        self, encoder: EncoderId, texts: list[str], owner: str, progress: Progress
    ) -> list[tuple[bool, bytes]]:
        """Return whether each text was cut, and its vector's bytes. Encode only the texts not yet cached."""
        digest = bytes.fromhex(encoder.sha256)
        keys = [blake2b(text.encode(), digest_size=16, key=digest).digest() for text in texts]
        own = self._find(_OWN, keys, owner=owner)
        more = self._find(_ANY, [key for key in keys if key not in own])
        known = own.keys() | more.keys()
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            vectors, is_cut, _ = self.load(encoder).encode(list(new.values()), progress)
            for key, was_cut, vector in zip(new, is_cut.tolist(), vectors.astype(_STORED), strict=True):
                more[key] = was_cut, bytes(vector)
        if more:
            self._add(owner, more)
        return [own.get(key) or more[key] for key in keys]

    def _find(self, query: sa.Executable, keys: list[bytes], **values: str) -> _Found:
        if not keys:
            return {}
        with self.database.read() as connection:
            rows = connection.execute(query, {"keys": keys, **values})
            return {key: (is_cut, vector) for key, is_cut, vector in rows}

    def _add(self, owner: str, found: _Found) -> None:
        """Store a chunk's vectors in the order of their keys, so that two jobs on it cannot deadlock."""
        rows = [
            {"key": key, "owner": owner, "is_cut": is_cut, "vector": vector}
            for key, (is_cut, vector) in sorted(found.items())
        ]
        with self.database.write(quiet=True) as connection:
            if contents.hold(connection, owner):
                connection.execute(insert_if_absent(connection, embeddings), rows)
