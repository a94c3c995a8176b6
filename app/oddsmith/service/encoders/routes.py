"""/encoders"""

from dataclasses import asdict

from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.web.dependencies import AppSettings, Paging, Store
from oddsmith.service.web.routing import make_router
from oddsmith.service.web.schemas import Page, Reply

router = make_router("/encoders", "encoders")


class Encoder(Reply):
    """A sentence encoder in the store."""

    name: str
    dimensions: int
    sha256: str
    """Of its files. A model is tied to this."""
    max_tokens: int
    """It reads so much of a text, and leaves the rest."""
    default: bool
    """Whether it is the one that `auto` tries."""


class EncoderList(Page[Encoder]):
    """Encoders: those that are set, in their order, and then the rest. A name means the first that has it."""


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
