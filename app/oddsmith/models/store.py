"""How a model lies in the store: whole, or as its difference from an earlier version that is whole.

Differences are always from a whole model and never from another difference, so that loading takes
one step however many updates there have been.
"""

from dataclasses import dataclass

import zstandard

from oddsmith.classifier.serialising import pack, unpack
from oddsmith.classifier.trained import Classifier
from oddsmith.db import contents
from oddsmith.db.catalog import MODELS, Entry
from oddsmith.db.contents import Draft
from oddsmith.db.database import Database
from oddsmith.errors import NotFoundError

WHOLE = "whole"
DIFFERENCE = "difference"

_LONGEST_REACH_BITS = 30


@dataclass(frozen=True)
class Placement:
    """The model that a version differs from, and the bytes of all the differences since that one."""

    base_id: str | None = None
    drift: int = 0


def write_model(
    database: Database, content: Draft, classifier: Classifier, parent: Entry | None = None
) -> Placement:
    packed = pack(classifier)
    if parent is not None:
        base_id = parent.base_id or parent.id
        difference = _difference(packed, _read(database, base_id, WHOLE))
        # Differences grow as a model drifts. Once they add up to a whole copy, a new one is the cheaper.
        drift = len(difference) + (parent.summary["drift"] if parent.base_id else 0)
        if drift < len(packed):
            content.append(DIFFERENCE, difference)
            return Placement(base_id, drift)
    content.append(WHOLE, packed)
    return Placement()


def load_classifier(database: Database, ref: str) -> Classifier:
    return unpack(read_packed(database, ref))


def read_packed(database: Database, ref: str) -> bytes:
    while True:
        entry = _find(database, ref)
        try:
            if entry.base_id is None:
                return _read(database, entry.id, WHOLE)
            return _restored(_read(database, entry.id, DIFFERENCE), _read(database, entry.base_id, WHOLE))
        except (NotFoundError, zstandard.ZstdError):
            # Its base may have been deleted, and it rewritten against another, in the meantime.
            now = _find(database, ref)
            if (now.id, now.base_id) == (entry.id, entry.base_id):
                raise


def delete_model(database: Database, ref: str, *, all_versions: bool) -> None:
    """The versions that differ from it are first rewritten without it, so that none of its content stays."""
    while True:
        with database.read() as connection:
            entry = MODELS.find(connection, ref)
            dependants = [] if all_versions else MODELS.dependants(connection, entry.id)
            if dependants:
                MODELS.check_deletion(connection, ref, all_versions=all_versions)
        rewritten = _rebased(database, dependants)
        with database.write() as connection:
            if MODELS.rebase(connection, entry.id, rewritten) or all_versions:
                MODELS.delete(connection, ref, all_versions=all_versions)
                return


def _rebased(database: Database, models: list[str]) -> dict[str, tuple[str | None, str, bytes]]:
    """Each one's new base, section and content. The newest, the last to be deleted, is made whole."""
    if not models:
        return {}
    *older, newest = models
    base = read_packed(database, newest)
    differences = {
        each: (newest, DIFFERENCE, _difference(read_packed(database, each), base)) for each in older
    }
    return {newest: (None, WHOLE, base), **differences}


def _find(database: Database, ref: str) -> Entry:
    with database.read() as connection:
        return MODELS.find(connection, ref)


def _read(database: Database, owner: str, section: str) -> bytes:
    return contents.read_sections(database, owner, [section])[0]


def _difference(content: bytes, base: bytes) -> bytes:
    """Compressed with the base as its dictionary, whose every byte a match may reach back to."""
    reach = min(max((len(content) + len(base)).bit_length(), 10), _LONGEST_REACH_BITS)
    settings = zstandard.ZstdCompressionParameters.from_level(
        7,
        window_log=reach,
        hash_log=max(min(reach - 1, 26), 10),
        write_checksum=True,
        write_content_size=True,
    )
    return zstandard.ZstdCompressor(dict_data=_as_dictionary(base), compression_params=settings).compress(
        content
    )


def _restored(difference: bytes, base: bytes) -> bytes:
    return zstandard.ZstdDecompressor(_as_dictionary(base), 2**_LONGEST_REACH_BITS).decompress(difference)


def _as_dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT)
