"""The system's Chromium, cut off from everything but loopback. A page that complains fails its test."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
# Playwright sees only what pages ask for. This keeps the browser's own errands at home too.
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


def is_abroad(url):
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and parts.hostname not in ("127.0.0.1", "localhost")


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("TEST_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("No Chromium on PATH. Install it, or give its path in TEST_CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[NO_LOOKUPS, "--disable-quic"])


@pytest.fixture
def complaints():
    """Console errors, policy violations among them. A test that provokes one takes it off this list."""
    heard = []
    yield heard
    assert heard == []


@contextmanager
def watched_page(browser, complaints, **options):
    def refuse(route):
        complaints.append(f"Asked the network for {route.request.url}")
        route.abort()

    def hear(message):
        if message.type == "error":
            complaints.append(f"{message.text} ({message.location['url']})")

    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route(is_abroad, refuse)
        context.on("console", hear)
        context.on("weberror", lambda uncaught: complaints.append(str(uncaught.error)))
        yield context.new_page()


@pytest.fixture
def new_page(browser, complaints):
    """Opens a page with Playwright's context options, such as `viewport` or `http_credentials`."""
    with ExitStack() as pages:
        yield lambda **options: pages.enter_context(watched_page(browser, complaints, **options))


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def open_offline(api, new_page, tmp_path):
    """Saves a document of the service as a file, and opens that with no network."""

    def open_file(path, **options):
        file = tmp_path / "saved.html"
        file.write_bytes(api.http.get(path).content)
        page = new_page(offline=True, **options)
        page.goto(file.as_uri())
        return page

    return open_file
