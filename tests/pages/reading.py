"""A page as its reader meets it: words, links and tables."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, reply, status=200):
        super().__init__()
        assert reply.status_code == status, f"{reply.url}: {reply.status_code} {reply.text[-500:]}"
        assert reply.headers["content-type"] == "text/html; charset=utf-8"
        self.elements, self.tables, self._words = [], {}, []
        self._rows = self._cell = None
        self.feed(reply.text)

    @property
    def text(self):
        return " ".join("".join(self._words).split())

    @property
    def links(self):
        return [attributes["href"] for tag, attributes in self.elements if tag == "a"]

    def column(self, table, place=0):
        """The cells below one heading of the table with this label."""
        return [" ".join("".join(row[place]).split()) for row in self.tables[table][1:]]

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.elements.append((tag, attributes))
        if attributes.get("role") == "region":
            self._rows = self.tables[attributes["aria-label"]] = []
        elif self._rows is not None and tag == "tr":
            self._rows.append([])
        elif self._rows is not None and tag in ("th", "td"):
            self._cell = []
            self._rows[-1].append(self._cell)

    def handle_endtag(self, tag):
        if tag == "table":
            self._rows = self._cell = None

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self._words.append(data)
        if self._cell is not None:
            self._cell.append(data)


def visit(api, path, /, status=200, **query):
    return Page(api.http.get(path, params=query or None), status)
