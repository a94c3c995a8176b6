"""One evaluation of every kind that a report must cope with, made when first asked for."""

import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from tests.evaluations.asking import cross_validate, judge

HOSTILE = [
    "</script><script>alert(1)</script><img src=x onerror=alert(2)>",
    'it\'s "$(touch x)" `id` \\ {{ 7 * 7 }} ]]> &amp; \u202eevil\x07',
]
COSTS = {"ill": {"well": 5, "review": 0.6}, "well": {"ill": 1, "review": 0.6}}
REVIEW = {"rule": "min_loss", "loss": COSTS, "actions": ["review"]}


def patients(rows=200, names=("well", "ill"), apart=1.5, seed=0):
    """Class k has a mean of k times `apart`, and the first is twice as common as any other."""
    random = np.random.default_rng(seed)
    kinds = random.permutation(np.maximum(np.arange(rows) % (len(names) + 1) - 1, 0))
    numbers = {name: (apart * kinds + random.normal(size=rows)).round(3) for name in ("a", "b")}
    return pd.DataFrame(numbers).assign(kind=np.array(names, object)[kinds])


def weighed(seed=0):
    """The lowest scores are among those of no weight."""
    return patients(seed=seed).assign(w=lambda table: (table.a + 1.5).clip(lower=0).round(2))


def validated(api, table=None, **options):
    return cross_validate(api, api.upload(patients() if table is None else table)["id"], **options)


def on_test_set(api, training, test, decision=None, **recipe):
    dataset = api.upload(training)["id"]
    model = api.post("/models", dataset=dataset, target="kind", algorithm="naive_bayes", **recipe)
    return api.post("/evaluations/test", model=model["id"], dataset=api.upload(test)["id"], decision=decision)


def outside(api, scale=lambda a: 100 * a + 600, **options):
    table = patients()
    said = np.select(
        [table.b > 1.2, table.b > 0.6], ["ill", "review" if "decision" in options else "well"], "well"
    )
    return judge(api, pd.DataFrame({"y": table.kind, "said": said, "points": scale(table.a)}), **options)


def on_one_side(api, has_weight):
    table = patients().rename(columns={"kind": "y"}).assign(p=lambda table: special.expit(table.a - 1))
    return judge(api, table.assign(w=has_weight(table) * 1), probability="p", weight_column="w", by=["y"])


def reviewed(api):
    table = patients().assign(p=lambda table: special.expit(1.5 * table.a - 2).round(2))
    table = table.assign(ward=np.resize([*HOSTILE, None], 200), patient=np.arange(200) // 2)
    options = {"by": ["ward", "a"], "bootstrap": 40, "group_column": "patient"}
    return judge(api, table.rename(columns={"kind": "y"}), probability="p", **options)


def gated(api):
    model = api.post("/models", dataset=api.upload(patients())["id"], target="kind", algorithm="naive_bayes")
    gate = {"min": {"auc": 0.999}, "max": {"brier": 1}}
    return api.post(
        "/evaluations/test", model=model["id"], dataset=api.upload(patients(seed=1))["id"], gate=gate
    )


def hostile(api):
    target = "<b>kind</b>'\u202e"
    decision = {
        "rule": "min_loss",
        "loss": {HOSTILE[0]: {HOSTILE[1]: 3}},
        "default_loss": 1,
        "actions": ["<i>"],
    }
    table = patients(names=HOSTILE).rename(columns={"kind": target, "a": "</pre><hr>'"})
    return validated(api, table, target=target, decision=decision)


def certain(api):
    """With no smoothing, some levels rule a class out: their log-odds are infinite."""
    training = {"level": list("aabbccccdd"), "kind": ["well"] * 3 + ["ill"] * 4 + ["well", "ill", "ill"]}
    test = {"level": list("aabbccdd"), "kind": ["well", "ill"] * 4}
    return on_test_set(api, training, test, alpha=0, positive_class="ill")


def many(classes, name="class {}"):
    return patients(30 * (classes + 1), [name.format(k) for k in range(classes)], apart=2)


EXTREMES = [-sys.float_info.max, -1e300, -1e-300, 0.0, 5e-324, 0.1, 0.1 + 2e-17, 1e300, sys.float_info.max]

TWO_CLASSES = {
    "kfold": lambda api: validated(api, train_sizes=[10, 30, 90, 170]),
    "repeated": lambda api: validated(api, resampling={"method": "kfold", "folds": 5, "repeats": 30}),
    "holdout": lambda api: validated(api, algorithm="logistic_regression", resampling={"method": "holdout"}),
    "subsampling": lambda api: validated(
        api,
        resampling={"method": "subsampling", "seed": 3},
        decision={"rule": "threshold", "threshold": 0.23},
    ),
    "leave_one_out": lambda api: validated(
        api, resampling={"method": "leave_one_out"}, positive_class="well"
    ),
    "groups": lambda api: validated(
        api,
        patients().assign(ward=np.arange(200) % 8),
        group_column="ward",
        resampling={"method": "leave_one_out"},
    ),
    "column": lambda api: validated(
        api,
        patients().assign(part=np.arange(200) % 3),
        resampling={"method": "column", "column": "part"},
        decision={"rule": "max_likelihood"},
    ),
    "forward": lambda api: validated(api, algorithm="auto", ordered=True, train_sizes=[20]),
    "review": lambda api: validated(api, decision=REVIEW, train_sizes=[20, 60, 150]),
    "all_reviewed": lambda api: validated(
        api, decision=REVIEW | {"loss": {"ill": {"review": -1}, "well": {"review": -1}}, "default_loss": 1}
    ),
    "weighted": lambda api: validated(api, weighed(), weight_column="w", decision=REVIEW, by=["kind"]),
    "unweighted": lambda api: validated(api, weighed(), weight_column="w", weighted=False),
    "weighted_test": lambda api: on_test_set(api, weighed(), weighed(seed=1), weight_column="w"),
    "weighted_scores": lambda api: judge(
        api, weighed().rename(columns={"kind": "y"}), score="a", weight_column="w", bootstrap=40
    ),
    "counts": lambda api: validated(
        api, patients().round().value_counts().reset_index(), weight_column="count", train_sizes=[30]
    ),
    "hostile": hostile,
    "reviewed": reviewed,
    "gated": gated,
    "handed_off": lambda api: validated(
        api, decision={"rule": "min_confidence", "confidence": 0.9}, time_column="b", by=["kind"]
    ),
    "thinned": lambda api: on_test_set(api, patients(), patients(3000, seed=1)),
    "unseen": lambda api: on_test_set(api, patients(), patients(names=("well", "ill", "new"), seed=1)),
    "unseen_unpriced": lambda api: on_test_set(
        api, patients(), patients(names=("well", "ill", "new")), REVIEW
    ),
    "saturated": lambda api: on_test_set(
        api, patients(apart=30), patients(apart=1, seed=1).assign(a=lambda table: 20 * table.a)
    ),
    "certain": certain,
    "scores": lambda api: outside(api, score="points"),
    "cut_scores": lambda api: outside(api, score="points", decision={"rule": "threshold", "threshold": 675}),
    "extreme_scores": lambda api: outside(api, lambda a: np.resize(EXTREMES, len(a)), score="points"),
    "equal_scores": lambda api: outside(api, lambda a: 0 * a, score="points"),
    "labels_and_scores": lambda api: outside(api, predicted="said", score="points", decision=REVIEW),
}
NO_SLIDER = {
    "weightless_class": lambda api: on_one_side(api, lambda table: table.y == "well"),
    "one_row_of_weight": lambda api: on_one_side(api, lambda table: table.index == 5),
    "unrankable": lambda api: validated(
        api,
        {"x": [1, 1, 2, 2] * 10, "kind": list("ab") * 20},
        resampling={"method": "leave_one_out"},
        duplicates="independent",
    ),
    "labels": lambda api: outside(api, predicted="said"),
    "one_sided": lambda api: on_test_set(api, patients(), patients().query("kind == 'well' and a < 0")),
    "one_sided_scores": lambda api: judge(
        api, {"y": ["no"] * 3, "s": [1, 2, 3]}, score="s", positive_class="yes"
    ),
    "three": lambda api: validated(api, patients(names=[*HOSTILE, "猫" * 200])),
    "twenty": lambda api: validated(api, many(20, "Customer support / billing and accounts / topic {}")),
    "sixty": lambda api: validated(api, many(60), resampling={"method": "holdout"}),
    "sixty_labels": lambda api: judge(
        api, many(60).assign(y=lambda table: table.kind.shift(1).bfill()), predicted="kind"
    ),
}
KINDS = TWO_CLASSES | NO_SLIDER


@cache
def evaluation_of(api, kind):
    return KINDS[kind](api)
