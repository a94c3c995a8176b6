"""Laws that hold for every family, under both algorithms. A new family is one line here.

A law that takes a `seed` tries each family and setting on its own random table. LAW_TABLES asks for more.
"""

import json
import os
import zlib
from collections import Counter
from functools import cache
from operator import attrgetter
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from oddsmith.classifier.drift.comparing import compare_periods
from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.inspection.generative import distributions, sample
from oddsmith.classifier.persistence import serialising
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.retraining import retrain
from oddsmith.classifier.terms.registry import FamilyName
from oddsmith.classifier.updating import update
from oddsmith.engine.progress import no_progress
from oddsmith.errors import InvalidInputError
from oddsmith.service.models.schemas import Distributions
from tests.classifier import tables
from tests.classifier.engines import ENGINES, assert_same_answers
from tests.classifier.tables import (
    LR,
    NB,
    cross_validate,
    evaluated,
    held_out,
    posteriors,
    predict,
    records,
    table,
    train,
)

FAMILIES = {
    "gaussian": {"size": "gaussian", "weight": "gaussian"},
    "poisson": {"visits": "poisson", "clicks": "poisson"},
    "bernoulli": {"flag": "bernoulli", "size": {"family": "bernoulli", "threshold": 8}},
    "categorical": {"kind": "categorical", "visits": "categorical"},
    "binned": {"size": {"family": "binned", "bins": 4}, "visits": "binned"},
    "multinomial": {"visits": "multinomial", "clicks": "multinomial"},
    "calendar": {"day": "calendar", "size": "gaussian"},
    "kernel": {"size": "kernel", "visits": "kernel"},
    "words": {"text": "multinomial"},
    "frequent words": {"text": {"family": "multinomial", "min_count": 3, "ngrams": [1, 2]}},
    "binary words": {"text": {"family": "multinomial", "weighting": "binary", "min_count": 2}},
    "tfidf": {"text": {"family": "multinomial", "weighting": "tfidf", "min_count": 2}},
    "characters": {"text": {"family": "multinomial", "tokens": "characters", "ngrams": [2, 3]}},
    "words and characters": {"text": {"family": "multinomial", "character_ngrams": [2, 2]}},
    "encoded": {"text": "multinomial"},
    "vector": {"vector": "gaussian"},
    "sparse": {"sparse": "multinomial"},
    "presence": {"text": "bernoulli"},
    "mixed": {
        "size": "gaussian",
        "visits": "poisson",
        "flag": "bernoulli",
        "kind": "categorical",
        "text": "multinomial",
    },
}
SETTINGS = {
    "naive bayes": {"algorithm": NB, "alpha": 0.5},
    "gaps count": {"algorithm": NB, "missing": "level"},
    "unsmoothed": {"algorithm": NB, "alpha": 0},
    "regression": {"algorithm": LR},
    "flexible": {"algorithm": LR, "smooth": True, "penalty": "learned"},
}
NAIVE_BAYES = [name for name in SETTINGS if SETTINGS[name]["algorithm"] == NB]

every_family = pytest.mark.parametrize("family", FAMILIES)
every_setting = pytest.mark.parametrize("setting", SETTINGS)
naive_bayes_settings = pytest.mark.parametrize("setting", NAIVE_BAYES)


@pytest.fixture(params=range(int(os.environ.get("LAW_TABLES", 1))))
def seed(request, family, setting):
    return zlib.crc32(f"{request.function.__name__} {family} {setting} {request.param}".encode())


def mixed(seed=0, rows=60, classes=3, gaps=0.1):
    frame, random = tables.mixed(seed, rows, classes, gaps), np.random.default_rng([seed, 1])
    vectors = random.normal(frame.y.str[1].astype(int).to_numpy()[:, None], [1, 2, 3], (rows, 3)).round(3)
    baskets = (
        text and Counter(text.upper().split()[1:]) for text in frame.text.to_numpy(object, na_value=None)
    )
    hours = np.random.default_rng([seed, 3]).integers([400, 4], size=(rows, 2)) @ [24, 1] + frame.y.str[
        1
    ].astype(int)
    days = pd.Series(pd.Timestamp("1969-06-01 22:30") + pd.to_timedelta(hours, "h")).map(
        pd.Timestamp.isoformat
    )
    return frame.assign(
        vector=[None if random.random() < gaps else str(each) for each in vectors.tolist()],
        sparse=[
            None if each is None else json.dumps({name: n / 2 for name, n in each.items()})
            for each in baskets
        ],
        day=days.mask(np.random.default_rng([seed, 2]).random(rows) < gaps),
    )


FRAME = mixed(11)


def recipe(family, setting, **more):
    columns = list(FAMILIES[family])
    families = Recipe(target="y", families=FAMILIES[family]).families.values()
    if SETTINGS[setting]["algorithm"] == LR and not all(each.allows_regression for each in families):
        pytest.skip("Only Naive Bayes can have this family.")
    pairs = (
        {"interactions": [[columns[0], name] for name in columns[1:] if name != "text"]}
        if setting == "flexible"
        else {}
    )
    if family == "encoded" and SETTINGS[setting]["algorithm"] == LR:
        more |= {"encoder": "synonyms", "keep_words": setting == "regression"}
    return {"features": columns, "families": FAMILIES[family], **SETTINGS[setting], **pairs, **more}


@cache
def trained(family, setting):
    """Return a model of `FRAME`, for the laws that only ask it questions."""
    return train(FRAME, **recipe(family, setting))


def having(quality):
    """The families whose features all have it."""
    return [name for name in FAMILIES if all(map(quality, trained(name, "naive bayes").features))]


STATEFUL = having(attrgetter("is_stateful"))
# Counts cannot be rescaled, nor can a number with a threshold.
UNIT_FREE = having(lambda each: getattr(each.reader, "domain", None) == "any" and each.cell_checks())


def close(expected):
    return approx(expected, abs=2e-6)


def test_every_family_is_listed():
    assert set(get_args(FamilyName.__value__)) <= FAMILIES.keys()


@every_family
@every_setting
def test_any_partitioning_gives_the_same_model(family, setting, seed):
    frame, rows_each = mixed(seed), 7 + seed % 34
    in_one = posteriors(train(frame, **recipe(family, setting)), frame)
    in_parts = posteriors(train(table(frame, rows_each=rows_each), **recipe(family, setting)), frame)
    assert in_parts == close(in_one)
    assert in_one.sum(axis=1) == approx(1)


@every_setting
def test_threads_and_memory_change_no_bit(setting):
    machines = (table(mixed(), rows_each=11, **machine) for machine in ({}, {"threads": 3}, {"memory": 0}))
    first, *others = (held_out(cross_validate(each, **recipe("mixed", setting))) for each in machines)
    assert all(np.array_equal(first, other) for other in others)


@every_family
@every_setting
def test_a_row_scores_the_same_alone_or_anywhere_in_a_batch(family, setting):
    frame, model = FRAME, trained(family, setting)
    together = posteriors(model, pd.concat([frame[:13]] * 5))
    alone = [posteriors(model, frame[row : row + 1])[0] for row in range(13)]
    assert np.array_equal(together, np.tile(alone, (5, 1)))


@every_family
@every_setting
def test_each_fold_equals_training_afresh(family, setting, seed):
    frame = mixed(seed, classes=2 + seed % 2).assign(fold=np.arange(60) % 3)
    result = cross_validate(
        frame, resampling={"method": "column", "column": "fold"}, **recipe(family, setting)
    )
    afresh = train(frame[frame.fold != 1], **recipe(family, setting))
    assert held_out(result)[1::3] == close(posteriors(afresh, frame[1::3]))


@every_family
@pytest.mark.parametrize("setting", [*NAIVE_BAYES, "regression"])
def test_leave_one_out_equals_a_fold_for_each_row(family, setting):
    frame = mixed(2, rows=21).assign(fold=range(21), w=np.arange(21) % 4 / 2)
    methods = {"method": "leave_one_out"}, {"method": "column", "column": "fold"}
    found, refitted = (
        cross_validate(frame, resampling=each, **recipe(family, setting, weight_column="w"))
        for each in methods
    )
    assert held_out(found) == close(held_out(refitted))


@every_family
@every_setting
def test_a_weight_counts_like_that_many_rows(family, setting):
    frame = mixed(3).assign(w=np.arange(60) % 4)
    weighted = train(frame, **recipe(family, setting, weight_column="w"))
    repeated = train(
        frame.loc[frame.index.repeat(frame.w)], **recipe(family, setting, duplicates="independent")
    )
    assert posteriors(weighted, frame) == close(posteriors(repeated, frame))
    assert vars(weighted.fit_report) == approx(vars(repeated.fit_report))


@pytest.mark.parametrize("family", UNIT_FREE)
@every_setting
@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_units_do_not_matter(family, setting, factor, offset):
    changed = FRAME.assign(size=FRAME["size"] * factor + offset)
    expected = posteriors(trained(family, setting), FRAME)
    assert posteriors(train(changed, **recipe(family, setting)), changed) == close(expected)


@every_family
@pytest.mark.parametrize("setting", ["naive bayes", "regression", "flexible"])
@pytest.mark.parametrize("fault", ["constant", "empty", "empty in a class", "constant in a class"])
def test_a_degenerate_column_does_not_drown_the_others(family, setting, fault):
    frame = mixed(12, gaps=0)
    rows = frame.y == "c0" if "class" in fault else frame.y.notna()
    faulty = frame.assign(hint=frame.y)
    for name in FAMILIES[family]:
        faulty[name] = frame[name].mask(rows, frame[name][0] if "constant" in fault else None)
    # A row of no weight keeps each column's type.
    faulty = pd.concat([faulty.assign(w=1), frame[:1].assign(hint=frame.y[0], w=0)])
    model = train(faulty, **recipe(family, setting, weight_column="w", features=[*FAMILIES[family], "hint"]))
    odds = [posteriors(model, frame[1:9].assign(hint=hint)) for hint in ("c1", "c2")]
    assert (odds[0][:, 1] * odds[1][:, 2] > odds[0][:, 2] * odds[1][:, 1]).mean() > 0.5


@every_family
@every_setting
def test_no_row_gives_a_posterior_that_is_not_a_number(family, setting):
    model = trained(family, setting)
    rows = [
        dict.fromkeys(model.columns),
        {name: "never seen" if name in ("kind", "text") else 1.7e308 for name in model.columns},
        {name: "" if name in ("kind", "text") else 0 for name in model.columns},
    ]
    if "day" in model.columns:
        rows[1]["day"], rows[2]["day"] = "9999-12-31T23:59:59", "0001-01-01"
    if family == "vector":
        rows[1:] = {"vector": [1e38, -1e38, 0]}, {"vector": [0, 0, 0]}
    if family == "sparse":
        rows[1:] = {"sparse": {"W1": 1e15, "W2": 1e-300}}, {"sparse": {"never seen": 1}}, {"sparse": {}}
    assert posteriors(model, rows).sum(axis=1) == approx(1)


@every_family
@every_setting
def test_a_saved_model_predicts_the_same(family, setting):
    frame = mixed(6)
    model = train(frame, **recipe(family, setting, calibration="isotonic"))
    copies = [serialising.unpack(serialising.pack(model)), serialising.read_export(serialising.export(model))]
    rows = records(frame)
    for asked, options in ((rows, {}), (rows[:9], {"explain": 2})):
        expected = predict(model, *asked, **options)
        assert all(predict(copy, *asked, **options) == expected for copy in copies)


@every_family
@pytest.mark.parametrize("setting", ["naive bayes", "gaps count", "regression", "flexible"])
@pytest.mark.parametrize("classes", [2, 3])
def test_exact_effects_add_up_to_the_log_odds(family, setting, classes):
    frame = mixed(11, classes=classes)
    model = trained(family, setting) if classes == 3 else train(frame, **recipe(family, setting))
    logs, label = np.log(posteriors(model, frame)), model.classes[1]
    scores = (logs[:, 1] - logs.mean(axis=1)) * (2 if classes == 2 else 1)
    effects = partial_effects(model, 1)
    assert {each.features[0] for each in effects} == FAMILIES[family].keys()
    assert all(0 <= each.strength < 10 and each.label == label for each in effects)
    if all(each.shape.is_exact for each in effects):
        total = sum(evaluated(each, frame) for each in effects)
        assert total - total[0] == close(scores - scores[0])


@every_family
@naive_bayes_settings
def test_the_api_gives_every_parameter_of_every_column_and_class(family, setting):
    found = distributions(trained(family, setting), 3)
    assert Distributions.model_validate(found).model_dump() == found
    assert [len(list(filter(None, each["classes"].values()))) for each in found["features"]] == [3] * len(
        FAMILIES[family]
    )


@every_family
@pytest.mark.parametrize("setting", ["naive bayes", "gaps count", "regression", "flexible"])
def test_an_explanation_adds_up_to_the_log_odds(family, setting):
    for prediction in predict(trained(family, setting), *records(FRAME[:9]), explain=1):
        why, chances = prediction["explanation"], prediction["posteriors"]
        total = why["baseline"] + why["rest"] + sum(term["log_odds"] for term in why["contributions"])
        assert total == close(np.log(chances[why["for"]] / chances[why["against"]]))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in STATEFUL])
@naive_bayes_settings
def test_learning_and_forgetting_equal_retraining(family, setting, seed):
    frame = mixed(seed)
    frame.loc[57:, "y"] = "a new class"
    updated = update(train(frame[:30], **recipe(family, setting)), records(frame[30:]), records(frame[:24]))
    retrained = train(frame[24:], **recipe(family, setting))
    assert (updated.classes, updated.row_count) == (retrained.classes, retrained.row_count)
    assert posteriors(updated, frame) == close(posteriors(retrained, frame))


@pytest.mark.parametrize("family", STATEFUL)
def test_forgetting_undoes_learning_in_a_stateful_feature(family):
    frame, more = mixed(8), records(mixed(9))
    model = train(frame, **recipe(family, "naive bayes"))
    learned = update(model, more, [])
    assert posteriors(learned, frame) != close(posteriors(model, frame))
    assert posteriors(update(learned, [], more), frame) == close(posteriors(model, frame))


@pytest.mark.parametrize(
    "family",
    [
        name
        for name in FAMILIES
        if name not in ("frequent words", "characters", "words and characters", "tfidf", "binary words")
    ],
)
@pytest.mark.parametrize("setting", ["naive bayes", "gaps count"])
def test_training_on_samples_recovers_the_model(family, setting):
    frame = mixed(10)
    model = train(frame, **recipe(family, setting))
    recovered = train(sample(model, 6000, None, seed=0), **recipe(family, setting))
    assert np.abs(posteriors(recovered, frame) - posteriors(model, frame)).mean() < 0.05


@every_family
@every_setting
def test_retraining_equals_training_afresh(family, setting, seed):
    frame = mixed(seed, rows=90, classes=2 + seed % 2)
    parent = train(frame[:60], **recipe(family, setting))
    afresh = train(frame, **parent.recipe.model_dump(exclude_none=True))
    assert posteriors(retrain(parent, table(frame), None), frame) == close(posteriors(afresh, frame))


@every_family
@pytest.mark.parametrize("setting", [name for name in SETTINGS if name != "unsmoothed"])
def test_the_columns_shifts_add_up_to_that_of_the_mean_log_odds(family, setting, seed):
    before, after = mixed(seed, classes=2), mixed(seed + 1, classes=2, gaps=0.4)
    classifier = train(before, **recipe(family, setting))
    reference = describe_reference(classifier, table(before, rows_each=25), no_progress, cross_fit=False)
    moved = compare_periods(
        classifier, reference, table(after, rows_each=17), np.arange(60) % 2, np.zeros(60, bool)
    )

    def mean_log_odds(frame):
        return np.mean(
            [each["explanation"]["log_odds"] for each in predict(classifier, *records(frame), explain=0)]
        )

    expected = np.array([mean_log_odds(after[period::2]) for period in (0, 1)]) - mean_log_odds(before)
    assert moved.scores.shift == close(expected)
    assert sum(each.shift for each in moved.columns.values()) == close(expected)


@pytest.mark.slow
@every_family
@every_setting
@pytest.mark.parametrize("engine", ENGINES)
def test_sql_and_onnx_give_the_same_answers_or_name_the_column_that_stops_them(family, setting, seed, engine):
    model = train(mixed(seed, classes=2 + seed % 2), **recipe(family, setting))
    rows = mixed(seed + 1)[list(FAMILIES[family])].replace({"kind": {"k0": "unseen"}})
    if "day" in rows:
        rows["day"] = pd.to_datetime(rows.day)
    if "vector" in rows:
        rows["vector"] = rows.vector.map(json.loads, "ignore")
    for name in rows.select_dtypes("number"):
        rows.loc[rows.sample(3, random_state=seed).index, name] = [0, 1000, 1e9]
    if stops := [
        name for name in rows if name in ("text", "sparse") or (name == "vector" and engine != "onnx")
    ]:
        with pytest.raises(InvalidInputError, match=f'"{stops[0]}".*exclude'):
            assert_same_answers(model, rows, engine)
    else:
        assert_same_answers(model, rows, engine)
