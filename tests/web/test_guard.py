import pytest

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
