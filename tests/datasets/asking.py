"""Short ways to grow a dataset and to see it."""

import json


def send(api, ref, file=b"", **query):
    content = file if isinstance(file, bytes) else json.dumps(file).encode()
    return api.http.post(f"/datasets/{ref}/append", params=query, content=content)


def append(api, dataset, file=b"", /, **query):
    return api.finish(send(api, dataset if isinstance(dataset, str) else dataset["id"], file, **query))


def select(api, dataset, **body):
    return api.post(f"/datasets/{dataset['id']}/select", **body)


def rows(api, dataset):
    return api.get(f"/datasets/{dataset['id']}/rows", limit=10_000)["items"]


def cells(api, dataset, column):
    return [row[column] for row in rows(api, dataset)]
