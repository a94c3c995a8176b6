"""Made-up applicants, and short ways to deploy a model, send it traffic and see what its monitor says."""

import secrets

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.classifier.tables import LR, records


class Life:
    """One name's model. Each batch of its applicants has fresh ids, and a seed of its own."""

    def __init__(self, api, name=None):
        self.api, self.name, self.made = api, name or f"life-{secrets.token_hex(5)}", 0
        self.path = f"/models/{self.name}"

    def applicants(self, rows, slope=2.0, intercept=0.0, shift=0.0):
        random, first = np.random.default_rng(self.made), self.made
        self.made += rows
        x, other = random.normal(size=(2, rows)).round(3)
        is_bad = random.random(rows) < expit(intercept + slope * (x + shift) + other)
        ids = [f"A{first + number}" for number in range(rows)]
        return pd.DataFrame(
            {"ref": ids, "x": x + shift, "other": other, "y": np.where(is_bad, "sour", "sweet")}
        )

    def deploy(self, rows, recipe=(), **recording):
        self.api.upload(rows, name=self.name)
        model = self.train(**dict(recipe))
        self.put("recording", **{"id_column": "ref"} | recording)
        return model

    def train(self, **recipe):
        given = {"dataset": self.name, "target": "y", "algorithm": LR, "features": ["x", "other"]} | recipe
        return self.api.post("/models", name=self.name, **given)

    def put(self, route, **body):
        return self.api.finish(self.api.http.put(f"{self.path}/{route}", json=body))

    def predict(self, rows, **options):
        parts = (rows[start : start + 200].drop(columns="y") for start in range(0, len(rows), 200))
        replies = [self.api.post(f"{self.path}/predict", rows=records(part), **options) for part in parts]
        return [each.get("id") for reply in replies for each in reply["predictions"]]

    def tell(self, ids, labels):
        self.api.post(f"{self.path}/outcomes", rows=records({"id": list(ids), "label": list(labels)}))

    def live_through(self, rows):
        self.tell(self.predict(rows), rows.y)
        return rows

    def retrain(self, **body):
        return self.api.post(f"{self.path}/retrain", **body)

    def run(self):
        """The run's events by their types."""
        return {event["type"]: event for event in self.api.post(f"{self.path}/monitor/run")["items"]}

    def events(self):
        return self.api.get(f"{self.path}/events", limit=10_000)["items"][::-1]

    def types(self):
        return [event["type"] for event in self.events()]

    def rows(self, ref=None):
        return pd.DataFrame(self.api.get(f"/datasets/{ref or self.name}/rows", limit=10_000)["items"])

    def versions(self, collection):
        return [each["version"] for each in self.api.get(f"/{collection}", name=self.name)["items"]][::-1]

    @property
    def live(self):
        return self.api.get(self.path)["version"]

    def log_loss(self, rows, ref=None):
        tested = self.api.post(
            "/evaluations/test", model=ref or self.name, dataset=self.api.upload(rows)["id"]
        )
        return tested["metrics"]["log_loss"]["value"]
