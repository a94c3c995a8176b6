"""A regression with an encoder learns from its classes' names and from unlabelled rows."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph

from oddsmith.classifier import training
from oddsmith.classifier.drift.comparing import compare_periods
from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.learners import semi_supervised
from oddsmith.classifier.persistence.document import from_document, to_document
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task import unlabelled
from oddsmith.engine.progress import no_progress
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, Synonyms, cross_validate, held_out, posteriors, table, train

VECTORS = {"encoder": "synonyms", "keep_words": False}
POOL = {"unlabelled": "learn", "calibration": "none"}
NAMES = ["apples_pears", "catsDogs", "reds-blues"]
STEMS = np.array([["ap", "pe", "fi"], ["ca", "Do", "he"], ["re", "bl", "gr"]])


def tickets(labelled=12, rows=90, classes=3, seed=0):
    """Each text has a few words of its class and three of none. Only the first rows have labels."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % classes

    def text(label):
        stems = [
            *random.choice(STEMS[label], 4),
            *(f"x{each}" for each in random.choice(list("abcdefghij"), 3)),
        ]
        return " ".join(stem + "".join(random.choice(list("mnop"), 9)) for stem in stems)

    names = [NAMES[each] if at < labelled else None for at, each in enumerate(labels)]
    return pd.DataFrame({"text": list(map(text, labels)), "y": names})


def codes(model):
    return [each.code for each in model.warnings]


@pytest.fixture
def exact(monkeypatch):
    for name in ("_FIRST_TOLERANCE", "_GUESS_TOLERANCE"):
        monkeypatch.setattr(semi_supervised, name, 1e-12)


def embedded(texts):
    return Synonyms().encode(None, texts, 0).vectors.astype(float)


def regression(labelled, vectors, labels, weights=None):
    """Fit scikit-learn's regression to vectors on the labelled ones' scale, and return its posteriors."""
    mean, scale = labelled.mean(axis=0), np.sqrt(labelled.var(axis=0).mean())
    fit = LogisticRegression(tol=1e-12, max_iter=5000).fit((vectors - mean) / scale, labels, weights)
    return lambda others: fit.predict_proba((others - mean) / scale)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_pool_is_learned_by_label_spreading_and_a_fit_to_its_soft_labels(classes, exact):
    frame, known = tickets(13, classes=classes), 13
    vectors = embedded(frame.text)
    labels, rest = np.arange(known) % classes, vectors[known:]
    first = regression(vectors[:known], vectors[:known], labels)
    edges = kneighbors_graph(vectors, 10, metric="cosine").toarray() * (vectors @ vectors.T).clip(0) ** 3
    edges = np.maximum(edges, edges.T)
    graph = edges / np.sqrt(np.outer(edges.sum(0), edges.sum(0)))
    mass = seeds = np.vstack([3 * np.eye(classes)[labels], first(rest)])
    for _ in range(10):
        mass = 0.8 * graph @ mass + 0.2 * seeds
    soft = mass[known:] ** 4 / np.bincount(labels) ** 3
    soft /= soft.sum(1, keepdims=True)
    # A soft label is one weighted copy of its row for each class.
    second = regression(
        vectors[:known],
        np.vstack([vectors[:known], *[rest] * classes]),
        [*labels, *np.arange(classes).repeat(len(rest))],
        np.array([*np.ones(known), *0.3 * soft.T.ravel()]),
    )
    model = train(table(frame, rows_each=25), LR, **VECTORS, **POOL)
    assert posteriors(model, frame[["text"]]) == approx(second(vectors), abs=1e-4)
    assert (model.row_count, model.class_counts.tolist()) == (known, np.bincount(labels).tolist())
    assert (codes(model), model.standard_errors) == ([], None)
    likelihood = np.log(second(vectors[:known])[np.arange(known), labels]).sum()
    assert model.fit_report.conditional_log_likelihood == approx(likelihood, abs=1e-3)


def test_a_name_is_one_more_example_of_its_class():
    frame, others = tickets(12, 12), tickets(seed=1)[["text"]]
    vectors = embedded([*frame.text, "apples pears", "cats Dogs", "reds blues"])
    expected = regression(vectors[:12], vectors, np.arange(15) % 3)(embedded(others.text))
    model = train(frame, LR, **VECTORS, class_names=True)
    assert posteriors(model, others) == approx(expected, abs=1e-5)
    assert (model.row_count, model.class_counts.tolist()) == (12, [4, 4, 4])


@pytest.mark.parametrize("names", [["0", "1", "2"], ["P1", "P2", "P3"], [*NAMES[1:], NAMES[0]]])
def test_names_that_mean_nothing_or_mislead_change_nothing(names):
    frame = tickets(12, 12).replace({"y": dict(zip(NAMES, names, strict=True))})
    model, plain = (train(frame, LR, **VECTORS, class_names=each) for each in (True, False))
    assert posteriors(model, frame[["text"]]) == approx(posteriors(plain, frame[["text"]]))
    assert codes(model) == ["class_names_unused"]


@pytest.mark.parametrize("more", [{}, {"smooth": True, "interactions": [["amount", "channel"]]}])
def test_the_other_cells_of_the_pool_change_nothing_and_are_not_counted(more):
    subjects = tickets(seed=2).text.str[:20]
    frame = tickets().assign(amount=np.arange(90.0), channel=["mail", "chat"] * 45, subject=subjects)
    # The copies of labelled texts have no subject, and must still be known for copies.
    bare = pd.concat([frame[:12], frame[12:][["text"]], frame[:12][["text"]]])
    recipe = {
        "encoder": "synonyms",
        "class_names": True,
        "families": {"subject": "multinomial"},
        **POOL,
        **more,
    }
    full, model = (train(each, LR, **recipe) for each in (frame, bare))
    rows = frame.drop(columns="y")
    assert posteriors(model, rows) == approx(posteriors(full, rows))
    channel = next(each for each in partial_effects(full) if each.features == ("channel",))
    assert [point["rows"] for point in channel.points()] == [6, 6]
    assert frame.text[50].split()[0].lower() not in str(to_document(full))


def test_the_cells_that_a_pool_lacks_are_no_drift():
    frame, later = (tickets(300, 300, seed=each).assign(amount=np.arange(300.0) % 50) for each in (0, 1))
    rows = table(pd.concat([frame[:100], frame[100:][["text"]]]))
    model = train(rows, LR, **VECTORS, **POOL)
    reference = describe_reference(model, rows, no_progress, cross_fit=True, trained_on=rows)
    found = compare_periods(model, reference, table(later), np.zeros(300, int), np.zeros(300, bool))
    assert not any(each.moved.any() for each in found.columns.values())


def test_an_unlabelled_row_of_weight_0_is_left_out():
    frame = tickets().assign(w=np.arange(90) < 70).astype({"w": int})
    weighted, cut = (train(each, LR, **VECTORS, **POOL, weight_column="w") for each in (frame, frame[:70]))
    assert posteriors(weighted, frame[["text"]]) == approx(posteriors(cut, frame[["text"]]))


def test_with_too_few_labels_to_calibrate_the_pool_is_still_learned():
    model = train(tickets(3), LR, **VECTORS, unlabelled="learn")
    assert (model.recipe.calibration, "not_calibrated" in codes(model)) == ("none", True)


@pytest.mark.parametrize("split", ["random", "groups", "ordered"])
def test_a_split_learns_nothing_of_its_test_rows_from_the_pool(split, exact):
    """Each split equals a training on a table that has no test row, no copy of one, and none of their kin."""
    frame = tickets(90, 90).assign(who=[f"w{at % 30}" for at in range(90)], at=np.arange(90))
    frame.loc[frame["at"] % 5 >= 2, "y"] = None
    labelled = frame.dropna()
    frame = pd.concat([frame, labelled.assign(y=None, who="other", at=0)], ignore_index=True)
    frame.loc[::7, "who"] = "other"
    roles = {"random": {}, "groups": {"group_column": "who"}, "ordered": {"time_column": "at"}}[split]
    recipe = {"features": ["text"], "encoder": "synonyms", "class_names": True, **POOL, **roles}
    method = {"method": "forward", "folds": 2} if split == "ordered" else {"method": "kfold", "folds": 3}
    result = cross_validate(table(frame, rows_each=40), LR, method, **recipe)
    outcomes, order = result.outcomes, np.argsort(result.outcomes.rows)
    assert set(outcomes.rows) <= set(labelled.index)
    assert "missing_target" not in codes(result)
    for number in np.unique(outcomes.split):
        tested = frame.loc[outcomes.rows[order][outcomes.split[order] == number]]
        kept = frame[~frame.text.isin(tested.text)]
        if split == "groups":
            kept = kept[~kept.who.isin(tested.who)]
        if split == "ordered":
            newest = labelled["at"][labelled["at"] < tested["at"].min()].max()
            kept = kept[(kept["at"] <= newest) & (kept.y.notna() | ~kept.text.isin(labelled.text))]
        expected = posteriors(train(kept, LR, **recipe), tested[["text"]])
        assert held_out(result)[outcomes.split[order] == number] == approx(expected, abs=1e-5)


def test_only_the_labelled_rows_and_a_capped_pool_are_encoded(monkeypatch):
    frame, encoded, encode = tickets(), set(), Synonyms.encode
    monkeypatch.setattr(Synonyms, "encode", lambda *sent: encoded.update(sent[2]) or encode(*sent))
    monkeypatch.setattr(unlabelled, "MOST_POOL_ROWS", 20)
    assert codes(train(frame, LR, **VECTORS)) == ["missing_target"]
    assert encoded == set(frame.text[:12])
    (warning,) = train(frame, LR, **VECTORS, **POOL).warnings
    assert (len(encoded), warning.code) == (32, "unlabelled_unused")
    assert "20 of the 78 rows" in warning.message


def test_copies_and_blanks_in_the_pool_change_nothing():
    frame = tickets()
    more = pd.concat([frame, frame.assign(y=None), pd.DataFrame({"text": [None] * 3, "y": None})])
    once, twice = (
        train(each.assign(x=1), LR, features=["text"], **VECTORS, **POOL) for each in (frame, more)
    )
    assert posteriors(twice, frame[["text"]]) == approx(posteriors(once, frame[["text"]]))


def test_with_no_pool_or_enough_labels_the_model_is_plain_and_says_so(monkeypatch):
    frame = tickets(12, 12)
    assert codes(train(frame, LR, **VECTORS, **POOL)) == ["unlabelled_unused"]
    monkeypatch.setattr(unlabelled, "MOST_LABELLED_ROWS", 11)
    model = train(tickets(), LR, **VECTORS, **POOL, class_names=True)
    assert (model.recipe.class_names, model.recipe.unlabelled) == (False, "ignore")
    assert codes(model) == ["missing_target", "enough_labels"]


@pytest.mark.parametrize("field", [{"unlabelled": "learn"}, {"class_names": True}])
def test_both_need_an_encoder(field):
    (name,) = field
    for recipe in ({"algorithm": LR}, {"algorithm": NB}, {"encoder": False}):
        with pytest.raises(ValidationError, match=name):
            Recipe(target="y", **recipe, **field)
    with pytest.raises(InvalidInputError, match=f"{name}.*none set"):
        train(tickets(), "auto", **field)
    assert train(tickets(), NB, class_names=False, unlabelled="ignore").recipe.unlabelled is None


@pytest.mark.parametrize("asked", [{}, {"unlabelled": "learn"}])
def test_auto_says_what_it_kept_and_that_recipe_gives_the_same_stored_model(asked):
    frame, others = tickets(9, 150), tickets(90, seed=1)
    rows = table(frame, default_encoder="synonyms", threads=3)
    model = train(rows, "auto", keep_words=False, **asked)
    kept = {"class names": model.recipe.class_names, "141 unlabelled": model.recipe.unlabelled == "learn"}
    for name, is_kept in kept.items():
        assert any(name in each.features for each in model.candidates)
        assert is_kept == (name in model.candidates[0].features)
    assert (model.row_count, kept["141 unlabelled"] or not asked) == (9, True)
    again = from_document(to_document(training.train(table(frame), model.recipe)))
    assert posteriors(again, others[["text"]]) == approx(posteriors(model, others[["text"]]))


def test_auto_drops_a_pool_whose_clusters_are_not_the_classes():
    """The class is told by one word, while the texts cluster by their topics."""
    frame = tickets(240, 240)
    frame["y"] = np.random.default_rng(0).choice(["happy", "angry"], 240)
    frame["text"] += " " + frame.y.map({"happy": "yes", "angry": "no"}) + frame.index.astype(str)
    frame.loc[60:, "y"] = None
    model = train(table(frame, default_encoder="synonyms"), "auto", keep_words=False)
    assert any("unlabelled" in each.features for each in model.candidates)
    assert model.recipe.unlabelled == "ignore"


def test_one_example_of_each_class_is_read_by_the_encoder():
    model = train(table(tickets(3, 3), default_encoder="synonyms"), "auto")
    assert (model.recipe.encoder, model.recipe.class_names) == ("synonyms", True)
