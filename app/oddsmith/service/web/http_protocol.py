"""uvicorn's fast HTTP/1.1 protocol, mended to decline an upgrade and still read the request's body.

Java's HttpClient and `curl --http2` offer `Upgrade: h2c`. The parser stops after the headers of such a
request, taking the rest for the new protocol, and uvicorn then serves it with no body.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class HttpProtocol(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as offer:
                if not self._should_upgrade():  # CONNECT, which is being refused
                    return None
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own is

    def _should_upgrade(self) -> bool:
        """uvicorn asks this only where the parser will stop, and on a yes leaves the request unstarted."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_offer(self) -> bytes:
        start = f"{self.scope['method']} %b HTTP/{self.scope['http_version']}".encode() % self.url
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"", b""])
