import asyncio

import pytest
from starlette.requests import Request

from oddsmith.errors import InvalidInputError, TooLargeError
from oddsmith.service.web.uploads import stream_file

FILE = b"x,y\r\n--edg\r\n1,a\r\n"
END = b"--edge--\r\n"


def field(name, data=FILE):
    return b'--edge\r\nContent-Disposition: form-data; name="%s"; filename="a.csv"\r\n\r\n%s\r\n' % (
        name,
        data,
    )


def receive(body, content_type=b"multipart/form-data; boundary=edge", step=7, limit=1000):
    pieces = [body[start : start + step] for start in range(0, len(body), step)]

    async def next_message():
        return {"type": "http.request", "body": pieces.pop(0) if pieces else b"", "more_body": bool(pieces)}

    async def gather():
        request = Request({"type": "http", "headers": [(b"content-type", content_type)]}, next_message)
        return b"".join([piece async for piece in stream_file(request, limit)])

    return asyncio.run(gather())


@pytest.mark.parametrize("step", [1, 2, 7, 1000])
def test_the_file_is_the_same_however_the_form_arrives(step):
    assert receive(field(b"file") + END, step=step) == FILE


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (field(b"file"), "cut off"),
        (field(b"file") + field(b"name", b"sms") + END, '"name"'),
        (field(b"file") * 2 + END, "more than one"),
        (b"", "no file"),
        (FILE, "no file"),
        (b"--edge\r\n\0\r\n", "boundary"),
    ],
)
def test_a_faulty_form_is_refused(body, named):
    with pytest.raises(InvalidInputError, match=named):
        receive(body)


@pytest.mark.parametrize("form", [(field(b"file") + END,), (FILE, b"text/csv")])
def test_the_limit_counts_the_file_alone(form):
    assert receive(*form, limit=len(FILE)) == FILE
    with pytest.raises(TooLargeError):
        receive(*form, limit=len(FILE) - 1)
