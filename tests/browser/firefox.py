"""The system's Firefox, over WebDriver BiDi. Playwright drives only its own patched build of it."""

import json
import subprocess
from contextlib import contextmanager, suppress

from websockets.sync.client import connect

from tests.service import eventually

KEYS = {"Home": "\ue011", "End": "\ue010", "PageUp": "\ue00e", "ArrowRight": "\ue014"}


class Tab:
    def __init__(self, socket):
        self.socket, self.complaints = socket, []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(timeout=120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.complaints.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url, width):
        viewport = {"width": width, "height": 740}
        self.call("browsingContext.setViewport", context=self.context, viewport=viewport)
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        script = {"expression": f"JSON.stringify(({expression}) ?? null)", "awaitPromise": False}
        outcome = self.call("script.evaluate", target={"context": self.context}, **script)
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.innerText)")

    def press(self, selector, key):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        strokes = [{"type": stroke, "value": KEYS[key]} for stroke in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self.call("input.performActions", context=self.context, actions=[keyboard])


def address_in(profile):
    with suppress(FileNotFoundError, ValueError):
        return "ws://{ws_host}:{ws_port}/session".format(
            **json.loads((profile / "WebDriverBiDiServer.json").read_text())
        )


@contextmanager
def firefox_tab(program, profile):
    # With no lookups, the browser's own errands stay at home.
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);\n')
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command) as browser:
        try:
            with connect(eventually(lambda: address_in(profile)), proxy=None) as socket:
                yield Tab(socket)
        finally:
            browser.terminate()
