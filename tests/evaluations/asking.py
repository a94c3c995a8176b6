"""Short ways to ask the service for evaluations."""

import numpy as np

from tests.service import problem


def judge(api, table, **options):
    return api.post("/evaluations/predictions", dataset=api.upload(table)["id"], target="y", **options)


def cross_validate(api, dataset, target="kind", algorithm="naive_bayes", **options):
    return api.post(
        "/evaluations/cross-validation", dataset=dataset, target=target, algorithm=algorithm, **options
    )


def ask(api, evaluation, route, **query):
    return api.get(f"/evaluations/{evaluation['id']}/{route}", **query)


def refusal(api, evaluation, route, **query):
    return problem(api.http.get(f"/evaluations/{evaluation['id']}/{route}", params=query))


def decide(api, evaluation, **decision):
    return api.post(f"/evaluations/{evaluation['id']}/decide", decision=decision)


def predictions(api, evaluation, **query):
    return ask(api, evaluation, "predictions", limit=10_000, **query)["items"]


def posteriors(items, label="malignant"):
    return np.array([item["posteriors"][label] for item in items])


def values(reply):
    return {name: metric["value"] for name, metric in reply["metrics"].items()}
