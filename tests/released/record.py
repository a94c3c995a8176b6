"""Records what this release stores, for later ones to open: python -m tests.released.record FOLDER

Run it once for each new format or schema, into a new folder. Never change a folder that was released.
"""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import pandas as pd

from oddsmith.service.traffic.schemas import MAX_KEEP_DAYS
from tests.classifier.tables import LR, NB, mixed, records
from tests.embedding.encoders import tickets, tiny_encoder
from tests.released.names import public_names
from tests.service import serve

ENCODER = "encoder"
FRAME = mixed(rows=45).assign(
    day=[f"2024-01-{1 + row % 28:02}" for row in range(45)], pair=lambda f: f.y == "c0"
)
COSTS = {"rule": "min_loss", "loss": {"c0": {"review": 0.2}}, "default_loss": 1, "actions": ["review"]}
# Between them, they hold every family, weighting and calibration.
RECIPES = {
    "bayes": {
        "algorithm": NB,
        "families": {
            "weight": "binned",
            "visits": "poisson",
            "clicks": "multinomial",
            "text": {"family": "multinomial", "min_count": 2},
        },
        "missing": "level",
        "priors": "uniform",
        "calibration": "isotonic",
        "decision": COSTS,
    },
    "presence": {"algorithm": NB, "families": {"text": "bernoulli"}, "calibration": "temperature"},
    "softmax": {
        "algorithm": LR,
        "families": {
            "size": "binned",
            "text": {"family": "multinomial", "weighting": "tfidf", "tokens": "characters", "ngrams": [1, 2]},
        },
        "calibration": "sigmoid",
    },
    "logit": {"algorithm": LR, "target": "pair", "features": ["size", "day"], "l2": 0},
    "chosen": {"features": ["size", "kind"]},
}
FLEXIBLE = {
    "curves": {
        "algorithm": LR,
        "features": ["size", "weight", "kind"],
        "smooth": True,
        "interactions": [["size", "kind"]],
        "penalty": "learned",
    },
    "monotone": {
        "algorithm": LR,
        "target": "pair",
        "features": ["size", "kind"],
        "smooth": True,
        "monotone": {"size": "increasing"},
    },
    "lasso": {"algorithm": LR, "l1": 0.5, "decision": {"rule": "min_confidence", "confidence": 0.6}},
    "levels": {"algorithm": NB, "features": ["kind"], "families": {"kind": "multinomial"}},
}
# Its columns need every rule for reading cells that a model can keep.
AWKWARD = """price;rate;share;day;kind;paid;w;shop;y
1.200,5;10%;0,1;31.01.2024;a;0;1,5;1;no
-200;20%;0,2;01.02.2024;A;1;1;1;yes
900;NA;0,4;02.02.2024;1.0;0;1;2;no
2.100;45%;0,9;03.02.2024;b;1;2;2;yes
"""
AWKWARD_ROW = {"price": "1.500", "rate": "30%", "share": "0,5", "day": "05.02.2024", "kind": 1, "paid": True}


def fill(api):
    """Gives the rows to ask each model about, and the evaluations."""
    api.upload(FRAME, name="rows", types="text:text")
    api.upload(AWKWARD.encode(), name="awkward", missing="-200", case_sensitive=True)
    for name, recipe in (RECIPES | FLEXIBLE).items():
        api.post("/models", **{"name": name, "dataset": "rows", "target": "y", "exclude": ["pair"]} | recipe)
    rows = dict.fromkeys(RECIPES | FLEXIBLE, records(FRAME[:5]))
    api.post("/models/bayes/update", learn=rows["bayes"])
    awkward = {"dataset": "awkward", "target": "y", "algorithm": NB, "group_column": "shop"}
    api.post("/models", name="awkward", features=list(AWKWARD_ROW), weight_column="w", **awkward)
    evaluations = [
        api.post("/evaluations/cross-validation", dataset="rows", target="y", algorithm=NB, decision=COSTS),
        api.post("/evaluations/cross-validation", resampling={"method": "leave_one_out"}, **awkward),
        api.post("/evaluations/test", model="logit", dataset="rows"),
        api.post("/evaluations/predictions", dataset="rows", target="pair", score="size", predicted="flag"),
    ]
    evaluations.append(
        api.post(
            "/evaluations/test",
            model="monotone",
            dataset="rows",
            by=["kind"],
            bootstrap=40,
            gate={"min": {"auc": 0.5}},
        )
    )
    evaluations.append(api.post("/evaluations/test", model="awkward", dataset="awkward"))  # by weights
    rows |= {"awkward": [AWKWARD_ROW]} | fill_with_vectors(api) | fill_with_other_terms(api)
    fill_after_deployment(api)
    fill_with_upkeep(api)
    return rows, [each["id"] for each in evaluations]


def fill_with_vectors(api):
    """The column `taste` holds a user's own, and the encoder gives those of `text`."""
    table = records(pd.DataFrame(tickets(30)).assign(taste=[[at % 2 + at / 50, at % 3] for at in range(30)]))
    api.upload(table, name="tickets", types="text:text,taste:vector")
    api.post("/models", name="encoded", dataset="tickets", target="y", algorithm=LR, encoder=ENCODER)
    api.post("/models", name="vectors", dataset="tickets", target="y", algorithm=NB, features=["taste"])
    api.upload([row | {"y": None} if at > 9 else row for at, row in enumerate(table)], name="pool")
    few_labels = {"encoder": ENCODER, "features": ["text"], "class_names": True, "unlabelled": "learn"}
    api.post("/models", name="encoded-pool", dataset="pool", target="y", algorithm=LR, **few_labels)
    return dict.fromkeys(("encoded", "encoded-pool", "vectors"), table[:3])


def fill_with_other_terms(api):
    """A sparse column, a calendar, a kernel, character n-grams and a half-life, beside words for missing."""
    table = [
        {
            "y": "ab"[at % 2],
            "basket": {f"item{at % 2}": 2, f"item{at % 5}": 1},
            "placed": f"2024-{1 + at % 12:02}-{1 + at % 28:02} {8 + at % 2 * 9 + at % 3:02}:30",
            "age": "unknown" if at == 7 else 20 + at % 2 * 9 + at % 11,
            "note": f"{('parcel', 'refund')[at % 2]} number {at % 4}",
        }
        for at in range(60)
    ]
    api.upload(table, name="orders", types="basket:sparse,note:text")
    shared = {"dataset": "orders", "target": "y", "features": ["basket", "placed", "age", "note"]}
    families = {"placed": "calendar", "age": "kernel"}
    api.post("/models", name="kernel", algorithm=NB, families=families, **shared)
    families = {"placed": "calendar", "note": {"family": "multinomial", "character_ngrams": [2, 3]}}
    api.post("/models", name="recent", algorithm=LR, families=families, half_life=20, **shared)
    return dict.fromkeys(("kernel", "recent"), table[5:9])


def fill_after_deployment(api):
    """Shared chunks, a deleted version, a recording and a drift check."""
    rows = records(FRAME[["size", "kind", "y"]])
    api.upload(rows[:30], name="grown")
    api.post("/models", name="served", dataset="grown", target="y", algorithm=NB)
    api.post("/models/served/retrain", add=rows[30:])
    api.finish(api.http.put("/models/served/recording", json={"id_column": "at", "keep_days": MAX_KEEP_DAYS}))
    api.post("/models/served/predict", rows=[row | {"at": at} for at, row in enumerate(rows)])
    api.post(
        "/models/served/outcomes", rows=[{"id": at, "label": row["y"]} for at, row in enumerate(rows[:9])]
    )
    api.post("/drift-checks", model="served")
    api.http.delete("/datasets/grown@1").raise_for_status()


def fill_with_upkeep(api):
    """A monitor that is never due, a further recorded column, a gated retraining and a held-back version."""
    rows = records(mixed(rows=150)[["size", "kind", "y"]])
    api.upload(rows[:50], name="watched")
    api.post("/models", name="watched", dataset="watched", target="y", algorithm=NB, features=["size"])
    recording = {"id_column": "at", "keep_days": MAX_KEEP_DAYS, "columns": ["kind"]}
    api.finish(api.http.put("/models/watched/recording", json=recording))
    sent = {"rows": [row | {"at": at} for at, row in enumerate(rows[50:])]}
    api.finish(api.http.post("/models/watched/predict", json=sent, headers={"Idempotency-Key": "once"}))
    api.post("/models/watched/outcomes", rows=[{"id": row["at"], "label": row["y"]} for row in sent["rows"]])
    monitor = {"every_seconds": MAX_KEEP_DAYS * 86_400, "window_days": MAX_KEEP_DAYS, "retrain": "always"}
    api.finish(api.http.put("/models/watched/monitor", json=monitor))
    api.post("/models/watched/monitor/run")
    assert api.post("/models", name="watched", dataset="watched", target="kind", algorithm=NB)["held_back"]


def answers(api, rows, evaluations):
    paths = ["/datasets", "/datasets/rows/rows", "/models", "/models/logit/coefficients", "/evaluations"]
    paths += ["/datasets/grown/rows", "/datasets/tickets/rows", "/models/curves/effects"]
    paths += ["/models/served/recording", "/drift-checks", "/datasets/orders/rows", "/datasets/watched/rows"]
    paths += [f"/models/watched/{part}" for part in ("recording", "monitor", "events")]
    views = "roc", "predictions", "confusion-matrix"
    paths += [f"/evaluations/{each}/{view}" for each in evaluations for view in views]
    return {
        "rows": rows,
        "predictions": {
            name: api.post(f"/models/{name}/predict", rows=rows[name])["predictions"] for name in rows
        },
        "replies": {path: api.get(path) for path in paths},
    }


def record(folder):
    tiny_encoder(folder / ENCODER)
    with tempfile.TemporaryDirectory() as scratch:
        # An encoder is named by its path, which must not be this machine's.
        with chdir(folder), serve(f"sqlite:///{scratch}/store.db", "--encoder", ENCODER, cold=True) as api:
            rows, evaluations = fill(api)
            (folder / "expected.json").write_text(json.dumps(answers(api, rows, evaluations)))
            (folder / "openapi.json").write_bytes(api.http.get("/openapi.json").content)
            (folder / "names.txt").write_text("".join(f"{name}\n" for name in sorted(public_names())))
            for name in rows:
                (folder / f"{name}.model.json").write_bytes(api.http.get(f"/models/{name}/export").content)
        with closing(sqlite3.connect(f"{scratch}/store.db")) as store:
            store.execute(f"VACUUM INTO '{scratch}/copy.db'")
        (folder / "store.db.gz").write_bytes(gzip.compress(Path(scratch, "copy.db").read_bytes()))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    record(Path(sys.argv[1]).resolve())
