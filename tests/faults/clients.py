"""Clients that keep the service busy, write down what they were told, and hold it to that afterwards."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count

import httpx
import orjson
import sqlalchemy as sa

from oddsmith.service.db import tables
from oddsmith.service.db.contents import TRANSACTION_BYTES
from oddsmith.service.db.database import connect
from oddsmith.service.db.garbage_collection import collect_garbage

ROWS = 60
LARGE_ROWS = TRANSACTION_BYTES // 1000 + 500
"""Such a file and its table each take more than one transaction."""
KINDS = ("upload", "train", "update", "evaluate", "append", "select", "retrain", "traffic", "drift")
ROW = {"rows": [{"x": 1}]}
RECIPE = {"dataset": "base", "target": "y", "algorithm": "naive_bayes", "features": ["x"]}


@cache
def table(rows=ROWS):
    padding = "z" * (1000 if rows > ROWS else 0)
    lines = (f"{row % 7},{'ab'[row % 2]},n{row}{padding}\n" for row in range(rows))
    return "".join(["x,y,note\n", *lines]).encode()


@dataclass
class Order:
    kind: str
    key: str
    wait: int
    rows: int = ROWS
    reply: httpx.Response | None = None
    made: dict | None = None

    @property
    def is_acknowledged(self):
        return self.reply is not None and self.reply.is_success

    def send(self, http):
        path, body = {
            "upload": ("/datasets", None),
            "train": ("/models", RECIPE | {"name": self.key}),
            "update": ("/models/tally/update", {"learn": [{"x": 1, "y": "a"}]}),
            "evaluate": ("/evaluations/cross-validation", RECIPE),
            "append": ("/datasets/growing/append", None),
            "select": ("/datasets/base/select", {"where": {"x": {"ge": 0}}}),
            "retrain": ("/models/learner/retrain", {"add": [{"x": 1, "y": "a"}]}),
            "traffic": ("/models/watched/traffic", {"labelled": True}),
            "drift": ("/drift-checks", {"model": "watched"}),
        }[self.kind]
        query = {"wait": self.wait} | ({"name": self.key} if self.kind == "upload" else {})
        content = orjson.dumps(body) if body else table(self.rows)
        self.reply = http.post(path, params=query, content=content, headers={"Idempotency-Key": self.key})
        return self.reply


class Ledger:
    def __init__(self, api):
        """An update adds a row to `tally`, a retraining one to `learner`, and appends go to `growing`."""
        self.first = {api.upload(table(), name=name)["id"] for name in ("base", "growing", "lessons")}
        for name, dataset in (("tally", "base"), ("watched", "base"), ("learner", "lessons")):
            self.first.add(api.post("/models", name=name, **RECIPE | {"dataset": dataset})["id"])
        api.finish(api.http.put("/models/watched/recording", json={"id_column": "id"}))
        api.post("/models/watched/predict", rows=[{"id": row, "x": row % 7} for row in range(ROWS)])
        api.post("/models/watched/outcomes", rows=[{"id": row, "label": "a"} for row in range(ROWS)])
        assert api.get("/models/watched/recording")["row_count"] == ROWS
        self.orders = []
        self.numbers = count()

    def order(self, chance, *, large_share=0.0, waits=(0, 60)):
        kind = chance.choice(KINDS)
        rows = LARGE_ROWS if kind in ("upload", "append") and chance.random() < large_share else ROWS
        self.orders.append(order := Order(kind, f"n{next(self.numbers)}", chance.choice(waits), rows))
        return order

    def settle(self, api):
        """Sees every order to its end. Only those that were never acknowledged are sent again."""
        for order in self.orders:
            if order.made is None:
                order.made = api.finish(order.reply if order.is_acknowledged else order.send(api.http))

    def made(self, kind):
        return {order.made["id"]: order for order in self.orders if order.kind == kind}

    def audit(self, api, deleted=frozenset()):
        """All that was made is there once and whole, and nothing else is."""
        uploads, trained, updates = self.made("upload"), self.made("train"), self.made("update")
        expected = ({order.made["id"] for order in self.orders} | self.first) - deleted
        assert len(expected | deleted) == len(self.orders) + len(self.first)
        expected |= {order.made["dataset"] for order in self.made("retrain").values()}
        kinds = "datasets", "models", "evaluations", "drift-checks"
        assert {each for kind in kinds for each in _listed(api, kind)} == expected
        self._audit_what_grows(api)
        for dataset, order in uploads.items():
            last = api.get(f"/datasets/{dataset}/rows", offset=order.rows - 1)
            assert (last["total"], last["items"][0]["x"]) == (order.rows, (order.rows - 1) % 7)
        for model in (trained.keys() | updates.keys()) - deleted:
            api.post(f"/models/{model}/predict", **ROW)
        for evaluation in self.made("evaluate"):
            assert api.get(f"/evaluations/{evaluation}/predictions", limit=1)["total"] == ROWS
        row_counts = sorted(order.made["row_count"] for order in updates.values())
        assert row_counts == list(range(ROWS + 1, ROWS + 1 + len(updates)))
        assert api.get("/models/tally")["row_count"] == ROWS + len(updates)
        return expected

    def _audit_what_grows(self, api):
        rows = ROWS + sum(order.rows for order in self.made("append").values())
        assert api.http.get("/datasets/growing/rows?format=csv").content.count(b"\n") == rows + 1
        for dataset in self.made("select") | self.made("traffic"):
            assert [row["x"] for row in api.get(f"/datasets/{dataset}/rows")["items"]] == [
                row % 7 for row in range(ROWS)
            ]
        for order in self.made("drift").values():
            assert [period["labelled_rows"] for period in order.made["periods"]] == [ROWS]
        learned = ROWS + len(self.made("retrain"))
        assert api.get("/models/learner")["row_count"] == api.get("/datasets/lessons")["row_count"] == learned


def _listed(api, kind):
    return {item["id"] for item in api.get(f"/{kind}", limit=10_000)["items"]}


def lasting_content(database_url):
    """The owners of the content that is not on its way out, apart from what some of those hold."""
    database = connect(database_url)
    collect_garbage(database)
    with database.read() as connection:
        owners = sa.select(tables.contents.c.owner).where(tables.contents.c.expires_at.is_(None))
        lasting = set(connection.scalars(owners))
        references = connection.execute(tables.content_references.select()).all()
    found = lasting - {owner for holder, owner in references if holder in lasting}
    database.engine.dispose()
    return found


@contextmanager
def clients(apis, how_many, act, seed):
    """Each calls `act(http, chance)` over and over, until the block is left or its server is gone."""
    stop = threading.Event()

    def keep_acting(number):
        chance = random.Random(f"{seed} {number}")
        url = apis[number % len(apis)].http.base_url
        with httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False) as http:
            while not stop.is_set():
                act(http, chance)

    with ThreadPoolExecutor(how_many) as pool:
        running = [pool.submit(keep_acting, number) for number in range(how_many)]
        try:
            yield
        finally:
            stop.set()
    for number, client in enumerate(running):
        is_gone = apis[number % len(apis)].process.poll() is not None
        if not (is_gone and isinstance(client.exception(), httpx.TransportError)):
            client.result()
