"""What ordinary HTTP clients and proxies send."""

import gzip
import http.client
import json
import socket
import zlib
from contextlib import closing

import pytest

from oddsmith.service.web.bodies import MAX_BODY_BYTES
from tests.service import problem, serve

PREDICT = "/models/spam-demo/predict"
ROWS = b'{"rows": [{"text": "You have won a free prize"}]}'
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAAP__\r\n"


def head(*lines):
    return b"POST %b HTTP/1.1\r\nHost: localhost\r\n%b%b\r\n" % (PREDICT.encode(), OFFER, b"".join(lines))


SIZED = head(b"Content-Length: %d\r\n" % len(ROWS))
CHUNKED = head(b"Transfer-Encoding: chunked\r\n")
CHUNKS = b"%x\r\n%b\r\n0\r\n\r\n" % (len(ROWS), ROWS)


def connected(api):
    return socket.create_connection(("127.0.0.1", api.http.base_url.port), timeout=30)


def next_reply(stream):
    status, headers = int(stream.readline().split()[1]), http.client.parse_headers(stream)
    return status, stream.read(int(headers.get("content-length", 0)))


@pytest.mark.parametrize(
    ("pieces", "requests"),
    [
        ([SIZED + ROWS], 1),
        ([SIZED, ROWS], 1),
        ([CHUNKED + CHUNKS[:9], CHUNKS[9:]], 1),
        ([SIZED + ROWS + CHUNKED + CHUNKS + SIZED + ROWS], 3),
        ([bytes([byte]) for byte in SIZED + ROWS], 1),
    ],
)
def test_an_offer_of_http_2_is_declined_and_the_body_is_read(api, pieces, requests):
    expected = api.http.post(PREDICT, content=ROWS).content
    with connected(api) as connection, connection.makefile("rb") as stream:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(2):
            for piece in pieces:
                connection.sendall(piece)
            assert [next_reply(stream) for _ in range(requests)] == [(200, expected)] * requests


def test_a_short_reply_arrives_in_one_piece_and_a_head_request_waits_for_no_body(api):
    expected = api.http.post(PREDICT, content=ROWS).content
    with connected(api) as connection:
        connection.sendall(b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(4096).endswith(b"\r\n\r\n")
        for _ in range(20):
            connection.sendall(SIZED + ROWS)
            assert connection.recv(4096).endswith(b"\r\n\r\n" + expected)


def test_such_a_client_may_wait_to_be_asked_for_its_body(api):
    with connected(api) as connection, connection.makefile("rb") as stream:
        connection.sendall(head(b"Content-Length: %d\r\nExpect: 100-continue\r\n" % len(ROWS)))
        assert next_reply(stream) == (100, b"")
        connection.sendall(ROWS)
        assert next_reply(stream)[0] == 200


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip", gzip.compress(ROWS)),
        ("X-GZIP", gzip.compress(ROWS[:9]) + gzip.compress(ROWS[9:])),
        ("gzip", gzip.compress(ROWS + b" " * 2**20)),
        ("deflate", zlib.compress(ROWS)),
        ("identity", ROWS),
        ("UTF-8", ROWS),
    ],
    ids=range(6),
)
def test_a_compressed_body_means_what_a_plain_one_does(api, coding, body):
    reply = api.http.post(PREDICT, content=body, headers={"content-encoding": coding})
    assert reply.json() == api.http.post(PREDICT, content=ROWS).json()


def test_every_kind_of_body_may_be_compressed(api):
    def send(path, body, **headers):
        headers["content-encoding"] = "gzip"
        return api.finish(api.http.post(path, content=gzip.compress(body), headers=headers))

    dataset = send("/datasets", b"x,y\n1,a\n2,a\n8,b\n9,b\n")["id"]
    model = send(
        "/models", json.dumps({"dataset": dataset, "target": "y", "algorithm": "naive_bayes"}).encode()
    )
    copy = send("/models/import", api.http.get(f"/models/{model['id']}/export").content)
    reply = send(f"/models/{copy['id']}/predict", b"x\n1\n9\n", **{"content-type": "text/csv"})
    assert [each["label"] for each in reply["predictions"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("coding", "body", "status", "named"),
    [
        ("br", ROWS, 415, "gzip or deflate"),
        ("snappy", ROWS, 415, "gzip or deflate"),
        ("gzip, gzip", gzip.compress(gzip.compress(ROWS)), 415, "gzip or deflate"),
        ("gzip", ROWS, 422, "gzip stream"),
        ("gzip", gzip.compress(ROWS)[:-1], 422, "gzip stream"),
        ("gzip", gzip.compress(b" " * (MAX_BODY_BYTES + 1)), 413, "decompressed"),
    ],
    ids=range(6),
)
def test_a_body_that_cannot_be_decompressed_is_refused_for_that(api, coding, body, status, named):
    reply = api.http.post(PREDICT, content=body, headers={"content-encoding": coding})
    assert named in problem(reply, status)["detail"]
    assert reply.headers.get("accept-encoding") == ("gzip, deflate" if status == 415 else None)


@pytest.mark.parametrize(
    "path",
    [
        "/health",
        "/models/spam-demo",
        "/models/spam-demo/export",
        "/models/absent",
        "/datasets/messages/rows?format=csv",
        "/v2/health/live",
        "/v2/models/absent",
        "/ui/models/absent",
        "/openapi.json",
        "/docs/assets/swagger-ui.css",
    ],
)
def test_head_gives_the_status_and_headers_of_get_and_no_body(api, path):
    with closing(http.client.HTTPConnection("127.0.0.1", api.http.base_url.port, timeout=30)) as connection:
        seen = []
        for method in ("HEAD", "GET"):  # a body after the first would be taken for the second's status
            connection.request(method, path)
            reply = connection.getresponse()
            seen.append((reply.status, reply.headers["content-type"], reply.headers["content-length"]))
            assert bool(reply.read()) == (method == "GET")
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("PUT", "/models", "GET, HEAD, POST"),
        ("OPTIONS", "/models/any", "DELETE, GET, HEAD"),
        ("HEAD", "/models/any/predict", "POST"),
        ("POST", "/v2/health/live", "GET, HEAD"),
        ("POST", "/docs/assets/swagger-ui.css", "GET, HEAD"),
        ("POST", "/docs/assets/docs/assets/any", "GET, HEAD"),
    ],
)
def test_allow_names_every_method_of_the_path(api, method, path, allowed):
    reply = api.http.request(method, path)
    assert (reply.status_code, reply.headers["allow"]) == (405, allowed)


def forwarded_scheme(api):
    reply = api.http.get("/models/", headers={"x-forwarded-proto": "https"})
    return reply.headers["location"].partition(":")[0]


def test_only_a_trusted_proxy_is_believed_and_an_idle_connection_is_closed_when_set(api, tmp_path):
    assert forwarded_scheme(api) == "https"
    settings = {"trusted_proxies": "192.0.2.0/24", "keep_alive_seconds": 1}
    with serve(f"sqlite:///{tmp_path}/oddsmith.db", "--job-workers", "0", **settings) as other:
        assert forwarded_scheme(other) == "http"
        with connected(other) as connection, connection.makefile("rb") as stream:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert next_reply(stream)[0] == 200
            assert stream.read() == b""
