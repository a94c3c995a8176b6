"""HEAD, which is answered as GET is, without the body."""

from starlette.types import Message, Send


def without_body(send: Send) -> Send:
    """Ends the reply at its first piece, which uvicorn does not write. A download then stops being made."""
    has_ended = False

    async def send_until_the_body(message: Message) -> None:
        nonlocal has_ended
        if message["type"] != "http.response.body":
            await send(message)
        elif not has_ended:
            has_ended = True
            await send({**message, "more_body": False})

    return send_until_the_body
