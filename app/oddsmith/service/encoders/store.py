"""Store each encoder's files once, by their digest, so that no model depends on a hub or a folder."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.embedding.encoder import SentenceEncoder, loaded_encoder
from oddsmith.embedding.files import EncoderFiles, folder_of, require_extra
from oddsmith.embedding.source import EncoderId, EncoderSource
from oddsmith.errors import ConflictError, InvalidInputError, quoted
from oddsmith.service.db.contents import Draft, read_sections
from oddsmith.service.db.database import Database, lock
from oddsmith.service.db.references import new_id
from oddsmith.service.db.tables import encoders

log = logging.getLogger(__name__)

_SECTIONS = "graph", "tokenizer", "settings"


@dataclass(frozen=True, kw_only=True)
class StoredEncoders(EncoderSource):
    """StoredEncoders loads encoders from the database, and can be pickled for another process or machine.

    `threads` defaults to the number of usable cores.
    """

    database: Database
    threads: int | None = None

    def known(self) -> list[EncoderId]:
        query = sa.select(*(encoders.c[field.name] for field in fields(EncoderId)))
        with self.database.read() as connection:
            return [EncoderId(*row) for row in connection.execute(query.order_by(encoders.c.serial.desc()))]

    def load(self, encoder: EncoderId) -> SentenceEncoder:
        return loaded_encoder(encoder.name, encoder.sha256, lambda: self._read(encoder), self.threads)

    def require(self, encoder: EncoderId) -> None:
        """Refuse a model whose encoder is not in the store under any name."""
        if any(replace(each, name=encoder.name) == encoder for each in self.known()):
            return
        files = self._read(encoder)
        loaded = loaded_encoder(encoder.name, encoder.sha256, lambda: files, self.threads)
        if (loaded.dimensions, loaded.max_tokens) != (encoder.dimensions, encoder.max_tokens):
            raise self._lacking(encoder)

    def _lacking(self, encoder: EncoderId) -> InvalidInputError:
        name, other = quoted(encoder.name, 200), self.find(encoder.name)
        needed = f"The model needs the encoder {name} with the digest {encoder.sha256}"
        if other is None:
            advice = f"Start the service with --encoder {name}, and send it again."
            return InvalidInputError("unknown_encoder", f"{needed}, and this store lacks it. {advice}")
        return InvalidInputError(
            "encoder_differs",
            f"{needed}, and here that name has {other.sha256}. Start the service with --encoder naming a "
            "folder of those very files, or their revision as NAME@COMMIT; or train the model again.",
        )

    def _read(self, encoder: EncoderId) -> EncoderFiles:
        """Load the stored files that have this encoder's digest, or raise if there are none.

        Another stored encoder's files serve too, if an earlier release's settings give them that digest.
        """
        known = self.known()
        exact = [each for each in known if each.sha256 == encoder.sha256]
        for stored in exact or sorted(known, key=lambda each: each.name != encoder.name):
            if files := self._stored_files(stored).as_named_by(encoder.sha256, encoder.max_tokens):
                return files
        raise self._lacking(encoder)

    def _stored_files(self, encoder: EncoderId) -> EncoderFiles:
        with self.database.read() as connection:
            owner = _owner(connection, encoder.sha256)
        assert owner is not None
        files = EncoderFiles(*read_sections(self.database, owner, _SECTIONS))
        if files.sha256 != encoder.sha256:
            raise ConflictError(
                "encoder_differs",
                f"The store's copy of the encoder {quoted(encoder.name, 200)} no longer has its digest, so "
                "it is damaged. Restore the database from a backup.",
            )
        return files


def install(database: Database, names: Iterable[str]) -> None:
    """Store the named encoders. A hub is asked only for a name that is new, but a folder is always reread."""
    for name in names:
        require_extra()
        current = StoredEncoders(database=database).find(name)
        if current is not None and folder_of(name) is None:
            continue
        log.info("Fetching the encoder %s.", name)
        files = EncoderFiles.fetch(name)
        if current is None or current.sha256 != files.sha256:
            _add(database, name, files)


def _add(database: Database, name: str, files: EncoderFiles) -> None:
    """Check that an encoder runs, and store it. If several replicas do so at once, the first copy is kept."""
    trial = SentenceEncoder(name, files, threads=1)
    encoder = EncoderId(name, files.sha256, trial.dimensions, trial.max_tokens)
    draft = Draft(new_id("encoder_"), partial(database.write, quiet=True))
    with database.read() as connection:
        is_new = _owner(connection, files.sha256) is None
    try:
        for section in _SECTIONS if is_new else ():
            draft.append(section, getattr(files, section))
        with database.write() as connection:
            lock(connection, encoders.name)
            if (owner := _owner(connection, files.sha256)) is None:
                draft.keep(connection)
            connection.execute(encoders.delete().filter_by(name=name, sha256=files.sha256))
            connection.execute(encoders.insert(), asdict(encoder) | {"owner": owner or draft.owner})
    finally:
        draft.abandon()


def _owner(connection: Connection, sha256: str) -> str | None:
    owner: str | None = connection.scalar(sa.select(encoders.c.owner).filter_by(sha256=sha256).limit(1))
    return owner
