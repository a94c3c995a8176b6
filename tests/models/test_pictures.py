"""`/effects?format=svg`: what is drawn is read back by the picture's own ticks, and set beside the JSON."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier.inspection.effects import PartialEffect
from oddsmith.classifier.terms.shapes import LevelShape, NumberShape
from oddsmith.drawing.effects import effect_picture
from oddsmith.drawing.palette import BLUE, ORANGE
from oddsmith.service.web.documents import hash_source, picture_reply
from tests.pages import hostile
from tests.service import problem

ROWS = 1200
SPLINES = {"algorithm": "logistic_regression", "smooth": True, "penalty": "learned"}
TAGS = {"svg", "title", "style", "g", "text", "rect", "path", "polyline", "circle"}


class Picture:
    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)
        for element in self.root.iter():
            element.tag = element.tag.removeprefix("{http://www.w3.org/2000/svg}")
            assert element.tag in TAGS
            assert not re.search(r"\b(nan|inf)\b", " ".join(element.attrib.values()))
        self.text = " ".join(element.text or "" for element in self.root.iter("text"))

    def all(self, kind, child=""):
        return self.root.findall(f".//*[@class='{kind}']{child}")

    def read(self, axis, places):
        """The values at these places, on the line through the axis's ticks."""
        ticks = self.all(f"{axis}-ticks", "/text")
        values = [float(tick.text.replace("\N{MINUS SIGN}", "-")) for tick in ticks]
        return np.polyval(np.polyfit(numbers(ticks, axis), values, 1), places)

    @property
    def line(self):
        (line,) = self.root.iter("polyline")
        return np.array([point.split(",") for point in line.get("points").split()], float).T


def numbers(elements, attribute):
    return np.array([float(element.get(attribute)) for element in elements])


def drawn(api, model, **query):
    reply = api.http.get(f"/models/{model}/effects", params={"format": "svg", **query})
    assert reply.status_code == 200, reply.text
    assert reply.headers["content-type"] == "image/svg+xml"
    return Picture(reply.content)


def points(api, model, *features):
    effects = api.get(f"/models/{model}/effects")["items"]
    (effect,) = (each for each in effects if each["features"] == list(features))
    frame = pd.DataFrame(effect["points"])
    return frame.assign(value=[point["at"][0] for point in effect["points"]])


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    age, job = random.uniform(20, 70, ROWS), random.choice(["clerk", "nurse", "pilot"], ROWS)
    age = np.where(job == "pilot", 20 + (age - 20) / 2, age)
    score = (age - 42) / 6 * np.where(job == "clerk", 1, -1)
    return pd.DataFrame(
        {
            "y": np.where(random.logistic(size=ROWS) < score, "yes", "no"),
            "age": np.where(random.random(ROWS) < 0.05, np.nan, age),
            "job": job,
            "size": random.normal(50 + score, 10),
            "gain": np.where(random.random(ROWS) < 0.8, 0, random.lognormal(6, 2, ROWS).round()),
            "town": [f"town {each}" for each in random.integers(40, size=ROWS)],
            "day": (np.datetime64("2015-06-01") + random.integers(2000, size=ROWS)).astype(str),
        }
    )


@pytest.fixture(scope="module")
def train(api, table):
    given = {"dataset": api.upload(table)["id"], "target": "y", "features": list(table.columns[1:])}
    return lambda **recipe: api.post("/models", **given, **recipe)["id"]


@pytest.fixture(scope="module")
def model(train):
    return train(**SPLINES, interactions=[["age", "job"], ["town", "day"]])


def test_a_spline_runs_through_its_points_with_a_missing_cell_apart(api, model):
    picture, listed = drawn(api, model, feature="age"), points(api, model, "age")
    present, (x, y) = listed[:-1], picture.line
    assert picture.read("x", x) == pytest.approx(present.value, abs=0.05)
    assert picture.read("y", y) == pytest.approx(present.log_odds, abs=0.01)
    (missing,) = picture.all("missing")
    assert float(missing.get("cx")) > x.max() + 10
    assert picture.read("y", float(missing.get("cy"))) == pytest.approx(listed.log_odds.iloc[-1], abs=0.01)
    assert "log-odds of “yes”" in picture.text
    assert "Not exact" not in picture.text

    bars = picture.all("strip", "/rect")
    areas = numbers(bars, "width") * numbers(bars, "height")
    assert areas / areas.sum() == pytest.approx(
        present.rows[present.rows > 0] / present.rows.sum(), abs=0.002
    )


def test_bins_are_steps_over_their_own_rows(api, train):
    model = train(algorithm="naive_bayes", families={"age": "binned"})
    picture, listed = drawn(api, model, feature="age"), points(api, model, "age").dropna()
    x, y = picture.line
    assert picture.read("y", y) == pytest.approx(listed.log_odds, abs=0.01)
    assert list(x[1:-1:2]) == list(x[2::2])
    bars = picture.all("strip", "/rect")
    assert numbers(bars, "x") == pytest.approx(x[::2], abs=0.11)
    assert numbers(bars, "width") == pytest.approx(x[1::2] - x[::2], abs=0.11)


@pytest.mark.parametrize(("algorithm", "is_exact"), [("logistic_regression", True), ("naive_bayes", False)])
def test_without_rows_the_strip_is_the_mean_and_deviation(api, train, table, algorithm, is_exact):
    picture = drawn(api, train(algorithm=algorithm), feature="size")
    (band,) = picture.all("spread")
    ends = picture.read("x", np.cumsum([float(band.get("x")), float(band.get("width"))]))
    assert ends == pytest.approx(table["size"].mean() + np.array([-1, 1]) * table["size"].std(), abs=0.1)
    assert "mean ± one standard deviation" in picture.text
    assert ("Not exact" not in picture.text) == is_exact


def test_a_skewed_column_is_spread_out_and_says_so(api, model):
    picture, values = drawn(api, model, feature="gain"), points(api, model, "gain").value
    x, _ = picture.line
    assert np.diff(x).min() > 4
    for tick in picture.all("x-ticks", "/text"):
        assert float(tick.text.replace(",", "")) == values[list(x).index(float(tick.get("x")))]
    assert "not to scale" in picture.text
    assert "is cut short" in picture.text


def test_a_date_column_shows_dates(api, model):
    picture, seconds = drawn(api, model, feature="day"), points(api, model, "day").value
    ticks = picture.all("x-ticks", "/text")
    assert [tick.text for tick in ticks] == ["2016", "2017", "2018", "2019", "2020"]
    starts = [pd.Timestamp(tick.text).timestamp() for tick in ticks]
    assert numbers(ticks, "x") == pytest.approx(np.interp(starts, seconds, picture.line[0]), abs=0.2)
    assert "2015-06-" in drawn(api, model, feature="day", **{"with": "town"}).text


def test_of_many_levels_the_most_telling_are_bars(api, train):
    model = train(algorithm="naive_bayes")
    picture, listed = drawn(api, model, feature="town"), points(api, model, "town")
    telling = listed.loc[(listed.rows * listed.log_odds**2).nlargest(20).index].set_index("value").log_odds
    names = [level.find("text").text for level in picture.all("level")]
    assert list(telling[names]) == sorted(telling, reverse=True)
    bars = picture.all("level", "/rect")
    left, right = (picture.read("x", numbers(bars, "x") + side * numbers(bars, "width")) for side in (0, 1))
    assert left == pytest.approx(telling[names].clip(upper=0), abs=0.005)
    assert right == pytest.approx(telling[names].clip(lower=0), abs=0.005)
    assert "20 more left out" in picture.text


def test_each_cycle_of_a_calendar_has_a_heading_above_its_own_bars(api):
    times = pd.date_range("2024-01-01", periods=ROWS, freq="17h")
    dates = [None if row % 20 == 0 else str(each) for row, each in enumerate(times)]
    dataset = api.upload({"at": dates, "y": np.where(times.day_of_week < 5, "work", "rest").tolist()})["id"]
    recipe = {"target": "y", "algorithm": "naive_bayes", "families": {"at": "calendar"}}
    picture = drawn(api, api.http.post("/models", json={"dataset": dataset, **recipe}).json()["id"])
    lines = {float(each.get("y")): each.text for each in picture.all("cycle")}
    for bar in picture.all("level"):
        lines[float(bar.get("transform").split()[1].rstrip(")"))] = bar.find("text").text
    order = [lines[y] for y in sorted(lines)]
    assert len(order) == 3 + 7 + 24 + 12 + 1
    assert order[:2] + order[7:10] == ["Weekday", "Monday", "Sunday", "Hour", "00:00"]
    assert order[32:35] + order[-2:] == ["23:00", "Month", "January", "December", "missing"]
    assert np.diff(sorted(lines))[-2:].tolist() == [16, 32]


def test_words_are_bars_and_not_exact(api):
    picture = drawn(api, "spam-demo")
    names = [level.find("text").text for level in picture.all("level")]
    assert names == list(points(api, "spam-demo", "text").value)
    assert "Not exact" in picture.text


def test_an_interaction_is_a_heat_map_with_its_empty_cells_marked(api, model):
    picture, listed = drawn(api, model, feature="job", **{"with": "age"}), points(api, model, "age", "job")
    held, cells = listed[listed.rows > 1e-6], picture.all("cell")
    assert len(picture.all("cell no-rows")) == len(listed) - len(held) > 0
    limit = held.log_odds.abs().max()
    signs = [{BLUE: 1, ORANGE: -1}[cell.get("fill")] for cell in cells]
    assert limit * numbers(cells, "fill-opacity") * signs == pytest.approx(held.log_odds, abs=0.01)
    labels = picture.all("y-ticks", "/text")
    middles = numbers(cells, "y") + numbers(cells, "height") / 2
    beside = [labels[np.abs(numbers(labels, "y") - middle).argmin()].text for middle in middles]
    assert beside == [job for _, job in held["at"]]
    assert (np.diff(numbers(cells, "x")) >= 0).all()
    assert f"+{limit:.2f}" in picture.text
    assert "15 rarer levels of town left out" in drawn(api, model, feature="day", **{"with": "town"}).text


def test_the_first_listed_is_drawn_but_a_column_means_its_own_effect(api, model):
    def subject(**query):
        return drawn(api, model, **query).root.find("title").text.replace("\N{MULTIPLICATION SIGN}", "by")

    assert api.get(f"/models/{model}/effects", feature="age")["items"][0]["features"] == ["age", "job"]
    assert subject() == "age by job: effect on the log-odds of yes"
    assert subject(feature="age", **{"class": "no"}) == "age: effect on the log-odds of no"
    second = api.get(f"/models/{model}/effects", format="json")["items"][1]
    assert subject(offset=1).startswith(" by ".join(second["features"]) + ":")


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"offset": 99}, "nothing_to_draw"),
        ({"feature": "age", "with": "gain"}, "nothing_to_draw"),
        ({"feature": "age", "with": "age"}, "invalid_request"),
        ({"feature": "nothing"}, "unknown_column"),
        ({"format": "png"}, "invalid_request"),
    ],
)
def test_nothing_to_draw_is_refused(api, model, query, code):
    assert problem(api.http.get(f"/models/{model}/effects", params={"format": "svg"} | query))["code"] == code


def test_a_picture_is_declared_and_may_use_only_its_own_style(api, model):
    reply = api.http.get(f"/models/{model}/effects?format=svg")
    policy = reply.headers["content-security-policy"].split("; ")
    assert "default-src 'none'" in policy
    assert f"style-src {hash_source(Picture(reply.content).root.find('style').text)}" in policy
    assert reply.headers["x-content-type-options"] == "nosniff"
    declared = api.get("/openapi.json")["paths"]["/models/{ref}/effects"]["get"]["responses"]["200"]
    assert declared["content"].keys() == {"application/json", "image/svg+xml"}


def test_users_text_stays_text(api):
    long = "<script>\x02\uffff" + "W" * 150
    rows = [row | {long: f"]]>&\x03{place % 3}" + "x" * 20} for place, row in enumerate(hostile.ROWS)]
    dataset = api.upload(rows)
    pair = [hostile.SHELL, dataset["columns"][-1]["name"]]
    model = api.post("/models", dataset=dataset["id"], target=hostile.TARGET, interactions=[pair], **SPLINES)[
        "id"
    ]
    total = api.get(f"/models/{model}/effects")["total"]
    texts = [drawn(api, model, offset=offset).text for offset in range(total)]
    assert any("<script>" in text for text in texts)
    assert not any("\u202e" in text or "W" * 30 in text for text in texts)


class Awkward:
    """As much of a classifier as a picture needs, for shapes that are hard to come by through training."""

    positive = 0

    def __init__(self, type):
        self.type, self.columns = type, {"x": self}

    def picture(self, shape):
        effect = PartialEffect(("x",), "yes", np.inf, shape, 0, 0.0)
        return Picture(picture_reply(effect_picture(effect, self)).body)


LOG_ODDS = [(0, 0), (np.inf, -np.inf), (1, np.inf), (np.nan, 1), (-1.7e308, 1e300), (1e-300, 5e-324)]


@pytest.mark.parametrize("type", ["number", "date"])
@pytest.mark.parametrize(
    "at", [(), (0,), (7, 7), (-1.7e308, 1.7e308), (0, 1e300), (1e-300, 3e-300), (0, 5e-324), (1e15, 1e15 + 1)]
)
def test_any_spline_stays_within_its_picture(at, type):
    at = np.array(at, float)
    for log_odds in LOG_ODDS:
        for rows in (None, np.ones(len(at)), np.zeros(len(at))):
            scores, weights = np.array(log_odds, float)[: len(at), None], np.ones(len(at))
            shape = NumberShape("x", scores, np.array([-np.inf]), 2, at, at, weights, rows, rows is not None)
            picture = Awkward(type).picture(shape)
            for dot in picture.root.iter("circle"):
                assert 0 < float(dot.get("cx")) < 360
                assert 0 < float(dot.get("cy")) < 200
            if len(at):
                assert len(picture.all("point infinite")) == np.isinf(scores).sum()
                assert len(picture.all("missing infinite")) == 1


@pytest.mark.parametrize("log_odds", [(), *LOG_ODDS])
def test_any_bars_stay_within_their_picture(log_odds):
    scores, count = np.array(log_odds, float)[:, None], len(log_odds)
    picture = Awkward("category").picture(
        LevelShape("x", scores, np.zeros(1), 0, "ab"[:count], np.ones(count))
    )
    bars = picture.all("level", "/rect")
    assert len(bars) == count
    assert (numbers(bars, "x") + numbers(bars, "width") < 360).all()
    assert ("+\N{INFINITY}" in picture.text) == (np.inf in log_odds)
