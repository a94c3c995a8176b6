"""This module stores each model, either whole or as its difference from an earlier version, its base.

A base is always whole, so that loading takes one step however many updates there have been.
"""

from contextlib import suppress

import zstandard

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import pack, unpack
from oddsmith.errors import NotFoundError
from oddsmith.service.db import contents
from oddsmith.service.db.catalog import MODELS, Entry, Rewritten, WriteConflictError
from oddsmith.service.db.contents import Draft
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.models.schemas import Model

WHOLE = "whole"
DIFFERENCE = "difference"

_LONGEST_REACH_BITS = 30
# This stored field sums the bytes of the differences since the base. It has nothing to do with drift checks.
DELTA_BYTES = "drift"


def describe_model(database: Database, ref: str) -> Model:
    return Model.model_validate(MODELS.get(database, ref).fields())


def write_model(
    database: Database, content: Draft, classifier: Classifier, parent: Entry | None = None
) -> tuple[str | None, int]:
    """Write a model. Return its base's id and its DELTA_BYTES, or None and 0 if it was written whole."""
    packed = pack(classifier)
    if parent is not None:
        base_id = parent.base_id or parent.id
        try:
            difference = _difference(packed, _read(database, base_id, WHOLE))
        except NotFoundError:
            raise WriteConflictError from None
        # Differences grow with each update. Once they add up to the model's size, store it whole again.
        delta_bytes = len(difference) + (parent.summary[DELTA_BYTES] if parent.base_id else 0)
        if delta_bytes < len(packed):
            content.append(DIFFERENCE, difference)
            return base_id, delta_bytes
    content.append(WHOLE, packed)
    return None, 0


def load_classifier(database: Database, ref: str) -> Classifier:
    return unpack(read_packed(database, ref))


def read_packed(database: Database, ref: str) -> bytes:
    """Return a model's packed bytes, restored from its base if it is stored as a difference."""
    while True:
        entry = MODELS.get(database, ref)
        try:
            if entry.base_id is None:
                return _read(database, entry.id, WHOLE)
            return _restored(_read(database, entry.id, DIFFERENCE), _read(database, entry.base_id, WHOLE))
        except (NotFoundError, zstandard.ZstdError):
            # The base may have been deleted meanwhile, and the model rewritten against another.
            now = MODELS.get(database, ref)
            if (now.id, now.base_id) == (entry.id, entry.base_id):
                raise


def delete_model(database: Database, ref: str, *, all_versions: bool) -> None:
    """Delete a model. Versions that have it as their base are first rewritten, so that none of it stays."""
    rewritten: Rewritten = {}
    while True:
        with database.read() as connection:
            entry = MODELS.check_deletion(connection, ref, all_versions=all_versions)
            dependants = [] if all_versions else MODELS.dependants(connection, entry.id)
        with suppress(WriteConflictError):
            rewritten = _rebased(database, dependants, rewritten)
            with erasing(database) as connection:
                if not all_versions:
                    MODELS.rebase(connection, entry.id, rewritten)
                MODELS.delete(connection, ref, all_versions=all_versions)
            return


def _rebased(database: Database, models: list[str], earlier: Rewritten) -> Rewritten:
    """Re-encode models whose base will be deleted: the newest whole, and the others as differences from it.

    The newest is likely the last to be deleted. The results of an `earlier` try are reused if their base is
    still there. Otherwise a stream of updates could force retries for ever.
    """
    if not models:
        return {}
    kept = {each: earlier[each] for each in models if each in earlier}
    try:
        base_id = next((each for each, (_, section, _) in kept.items() if section == WHOLE), None)
        if base_id is None:
            base_id = models[-1]
            kept = {base_id: (None, WHOLE, read_packed(database, base_id))}
        _, _, base = kept[base_id]
        for each in set(models) - kept.keys():
            kept[each] = base_id, DIFFERENCE, _difference(read_packed(database, each), base)
    except NotFoundError:
        raise WriteConflictError from None
    return kept


def _read(database: Database, owner: str, section: str) -> bytes:
    return contents.read_sections(database, owner, [section])[0]


def _difference(content: bytes, base: bytes) -> bytes:
    """Compress `content` with `base` as the dictionary, and a window that reaches back over all of it."""
    reach = min(max((len(content) + len(base)).bit_length(), 10), _LONGEST_REACH_BITS)
    settings = zstandard.ZstdCompressionParameters.from_level(
        7,
        window_log=reach,
        hash_log=max(min(reach - 1, 26), 10),
        write_checksum=True,
        write_content_size=True,
    )
    compressor = zstandard.ZstdCompressor(dict_data=_as_dictionary(base), compression_params=settings)
    return compressor.compress(content)


def _restored(difference: bytes, base: bytes) -> bytes:
    return zstandard.ZstdDecompressor(_as_dictionary(base), 2**_LONGEST_REACH_BITS).decompress(difference)


def _as_dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT)
