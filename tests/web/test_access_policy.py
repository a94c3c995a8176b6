import pytest

from oddsmith.service.settings import Settings
from oddsmith.service.web.access import AccessPolicy
from tests.service import problem


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_this_machines_names_are_served(api, host):
    assert api.http.get("/health", headers={"host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["site.example", "localhost.site.example", "127.0.0.1.site.example", "[", ""]
)
def test_a_foreign_host_is_refused(api, host):
    assert problem(api.http.get("/datasets", headers={"host": host}), 403)["code"] == "foreign_host"


@pytest.mark.parametrize("origin", ["https://site.example", "http://127.0.0.1:1", "null", ""])
def test_a_foreign_page_cannot_write(api, origin):
    assert (
        problem(api.http.delete("/datasets/no", headers={"origin": origin}), 403)["code"] == "foreign_origin"
    )
    assert api.http.get("/health", headers={"origin": origin}).status_code == 200


def test_our_own_pages_can_write(api):
    problem(api.http.delete("/datasets/no", headers={"origin": str(api.http.base_url).rstrip("/")}), 404)


@pytest.mark.parametrize(
    ("host", "origin", "site", "is_ours"),
    [
        (b"models.example", b"https://models.example", b"", True),
        (b"models.example:443", b"https://Models.example", b"", True),
        (b"127.0.0.1:8000", b"https://models.example", b"same-origin", True),
        (b"127.0.0.1:8000", b"https://models.example", b"", False),
        (b"models.example:8000", b"https://models.example", b"", False),
        (b"models.example", b"http://models.example", b"cross-site", False),
        (b"models.example", b"https://other.models.example", b"same-site", False),
        (b"", b"null", b"", False),
    ],
)
def test_our_pages_are_known_behind_a_proxy(host, origin, site, is_ours):
    headers = {b"host": host, b"origin": origin, b"sec-fetch-site": site}
    assert (
        AccessPolicy(Settings(), local_only=False).refusal("POST", "/datasets", headers) is None
    ) == is_ours
