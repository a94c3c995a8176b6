"""Short ways to record a model and to see what was kept."""

POINTS = {"x": [1, 2, 5, 6] * 5, "kind": list("pqpp") * 5, "y": list("aabb") * 5}
CSV = {"content-type": "text/csv"}


def deploy(api, name, table=POINTS, **setting):
    """Trains the name's next version, and records it."""
    model = api.post(
        "/models",
        name=name,
        dataset=api.upload(table)["id"],
        target="y",
        algorithm="naive_bayes",
        promote=True,
    )
    api.finish(api.http.put(f"/models/{name}/recording", json=setting))
    return model


def predict(api, ref, *rows, **options):
    return api.post(f"/models/{ref}/predict", rows=rows, **options)["predictions"]


def tell(api, name, outcomes):
    return api.post(f"/models/{name}/outcomes", rows=[{"id": key, "label": label} for key, label in outcomes])


def traffic(api, name, **body):
    return api.get(f"/datasets/{api.post(f'/models/{name}/traffic', **body)['id']}/rows", limit=10_000)[
        "items"
    ]


def message(resource, code):
    (found,) = (each["message"] for each in resource["warnings"] if each["code"] == code)
    return found


def row_count(api, name):
    return api.get(f"/models/{name}/recording")["row_count"]
