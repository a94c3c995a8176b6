"""List the encoders at /encoders."""

from dataclasses import asdict

from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.web.dependencies import AppSettings, Paging, Store
from oddsmith.service.web.routing import make_router
from oddsmith.service.web.schemas import Page, Reply

router = make_router("/encoders", "encoders")


class Encoder(Reply):
    """An encoder turns a text into a vector. This one is in the store, so a recipe can name it."""

    name: str
    dimensions: int
    sha256: str
    """`sha256` is the digest of the encoder's files. A model is tied to it."""
    max_tokens: int
    """The encoder reads this many tokens of a text, and ignores the rest."""
    default: bool
    """The default encoder is the one that `auto` tries."""


class EncoderList(Page[Encoder]):
    """The encoders in the settings come first, in their order. A name means the first encoder that has it."""


@router.get("")
def list_encoders(database: Store, settings: AppSettings, paging: Paging) -> EncoderList:
    """List the sentence encoders that a recipe can name.

    They come from `ODDSMITH_ENCODERS` or `serve --encoder`. No request adds one.
    """
    order = {name: place for place, name in enumerate(settings.encoders)}
    known = sorted(
        StoredEncoders(database=database).known(), key=lambda each: order.get(each.name, len(order))
    )
    items = [
        Encoder(**asdict(each), default=place == 0 and each.name == settings.default_encoder)
        for place, each in enumerate(known)
    ]
    return EncoderList(items=items[paging.offset : paging.offset + paging.limit], total=len(items))
