"""What any release stored opens whole, and gives the answers that it gave then."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

import oddsmith
from oddsmith.classifier.persistence.document import FORMAT_VERSION
from oddsmith.classifier.persistence.serialising import export, read_export
from oddsmith.classifier.recipe import resolving
from oddsmith.classifier.recipe.recipe import ALGORITHM_FIELDS
from oddsmith.classifier.terms.family import Family
from oddsmith.classifier.terms.words import WordFamily
from oddsmith.service.db.database import connect
from oddsmith.service.shipped import shipped
from tests.service import serve

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
every_release = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


def assert_kept(now, then, where=""):
    """A later release may add fields, reword a message, and round differently."""
    if isinstance(then, dict):
        for key in then.keys() - {"message"}:
            assert_kept(now[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        for at, pair in enumerate(zip(now, then, strict=True)):
            assert_kept(*pair, f"{where}[{at}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


def load(path, folder):
    return (
        oddsmith.load(path, encoder=folder / "encoder")
        if path.name.startswith("encoded")
        else oddsmith.load(path)
    )


def revision_of(folder, scratch):
    with closing(sqlite3.connect(unpacked(folder, scratch))) as store:
        return store.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def test_every_released_format_and_schema_has_fixtures(tmp_path):
    recorded = {
        folder.name: {json.loads(path.read_bytes())["format_version"] for path in folder.glob("*.model.json")}
        for folder in FORMATS
    }
    assert recorded == {f"format-{number}": {number} for number in range(1, FORMAT_VERSION + 1)}
    newest = ScriptDirectory(str(shipped("migrations"))).get_revision("head")
    assert revision_of(FORMATS[-1], tmp_path) == newest.revision


@every_release
def test_its_exported_models_load(folder):
    expected = json.loads((folder / "expected.json").read_text())
    for name, predictions in expected["predictions"].items():
        assert_kept(
            load(folder / f"{name}.model.json", folder).predict(expected["rows"][name]), predictions, name
        )


@every_release
def test_its_models_do_not_depend_on_how_new_ones_are_built(folder, monkeypatch):
    later = {algorithm: fields | {"a_later_option": 0.0} for algorithm, fields in ALGORITHM_FIELDS.items()}
    monkeypatch.setattr(resolving, "ALGORITHM_FIELDS", later)
    for family in (*Family.__subclasses__(), *WordFamily.__subclasses__()):
        monkeypatch.setattr(family, "for_column", None)
        monkeypatch.setattr(family, "terms", None)
    test_its_exported_models_load(folder)


@every_release
def test_its_models_mean_the_same_when_exported_again(folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    for name, predictions in expected["predictions"].items():
        (tmp_path / name).write_bytes(export(read_export((folder / f"{name}.model.json").read_bytes())))
        assert_kept(load(tmp_path / name, folder).predict(expected["rows"][name]), predictions, name)


@pytest.mark.parametrize("folder", FORMATS[:2], ids=lambda folder: folder.name)
def test_its_recipes_still_mean_no_groups_and_independent_rows(folder):
    recipe = read_export((folder / "logit.model.json").read_bytes()).recipe
    assert (recipe.group_column, recipe.duplicates) == (False, "independent")


def assert_answers_later_routes(api, folder):
    for model in api.get("/models")["items"]:
        assert model["id"] in api.http.get(f"/models/{model['id']}/card").raise_for_status().text
    for check in api.get("/drift-checks")["items"]:
        if folder.name == "format-2":
            assert (check["worse_than_expected"], check["periods"][0]["classes"]) == (False, [])
        assert api.http.get(f"/ui/models/{check['model']}/upkeep").is_success
        assert "Expected and actual" in api.http.get(f"/drift-checks/{check['id']}/report").text
    for evaluation in api.get("/evaluations")["items"]:
        path = f"/evaluations/{evaluation['id']}"
        sources = {name: evaluation[name] for name in ("dataset", "model") if name in evaluation}
        assert evaluation in api.get("/evaluations", **sources)["items"]
        assert api.http.get(f"{path}/report").is_success
        assert api.http.get(f"/ui{path}").is_success
        (item,) = api.get(f"{path}/predictions", limit=1, columns=evaluation["target"])["items"]
        assert str(item["cells"][evaluation["target"]]) == item["actual"]
        if item["label"] is not None:
            mistakes = sum(each["count"] for each in api.get(f"{path}/confusions")["items"])
            assert mistakes == api.get(f"{path}/predictions", wrong=True)["total"]
        if item["posteriors"] is not None:
            assert (
                api.get(f"{path}/operating-point", maximize="coverage")["metrics"]["coverage"]["value"] == 1
            )
        if evaluation["positive_class"] is not None:
            assert ("disparities" in evaluation) == ("segments" in evaluation)
            assert api.get(f"{path}/gains")["bins"][-1]["cumulative_gain"] == 1


def unpacked(folder, scratch):
    (scratch / "store.db").write_bytes(gzip.decompress((folder / "store.db.gz").read_bytes()))
    return scratch / "store.db"


def restored(folder, backend, database_url, scratch):
    """The URL of a release's store, still at that release's revision. For Postgres its rows are copied."""
    url = f"sqlite:///{unpacked(folder, scratch)}"
    if backend == "sqlite":
        return url
    source, target, released = connect(url).engine, connect(database_url).engine, sa.MetaData()
    released.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        config = Config(attributes={"connection": writing})
        config.set_main_option("script_location", str(shipped("migrations")))
        command.upgrade(config, reading.scalar(released.tables["alembic_version"].select()))
        for table in released.sorted_tables:
            if table.name != "alembic_version" and (rows := reading.execute(table.select()).mappings().all()):
                writing.execute(table.insert(), rows)
                if "serial" in table.c:
                    sequence = sa.func.pg_get_serial_sequence(table.name, "serial")
                    writing.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.serial))))
    source.dispose()
    target.dispose()
    return database_url


def assert_lives_on_after_deployment(api, rows):
    before = api.get("/datasets/rows/rows")["items"]
    api.finish(api.http.put("/models/logit/recording", json={}))
    (served, *_) = api.post("/models/logit/predict", rows=rows)["predictions"]
    api.post("/models/logit/outcomes", rows=[{"id": served["id"], "label": served["label"]}])
    (period,) = api.post("/drift-checks", model="logit")["periods"]
    assert (period["row_count"], period["labelled_rows"]) == (len(rows), 1)
    assert api.post("/models/logit/retrain", add=before[:2])["row_count"] == len(before) + 2
    assert api.http.delete("/datasets/rows@1").status_code == 204
    assert api.get("/datasets/rows/rows")["items"] == before + before[:2]


@every_release
def test_its_database_is_served_and_can_be_built_on(folder, backend, database_url, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    with serve(restored(folder, backend, database_url, tmp_path)) as api:
        for path, reply in expected["replies"].items():
            assert_kept(api.get(path), reply, path)
        for name, predictions in expected["predictions"].items():
            assert_kept(
                api.post(f"/models/{name}/predict", rows=expected["rows"][name])["predictions"],
                predictions,
                name,
            )
        assert_answers_later_routes(api, folder)
        assert api.post("/models/bayes/update", forget=expected["rows"]["bayes"])["version"] == 3
        assert api.post("/models", dataset="rows", target="y", algorithm="naive_bayes")["row_count"] == 45
        assert_lives_on_after_deployment(api, expected["rows"]["logit"])
        if recording := expected["replies"].get("/models/served/recording"):
            assert api.post("/models/served/traffic")["row_count"] == recording["row_count"]
            assert (
                api.post("/models/served/traffic", labelled=True)["row_count"] == recording["outcome_count"]
            )
        if "/models/watched/monitor" in expected["replies"]:
            assert "failed" not in {each["type"] for each in api.post("/models/watched/monitor/run")["items"]}


def test_load_is_the_whole_top_level_interface():
    model = oddsmith.load(FORMATS[0] / "logit.model.json")
    assert oddsmith.__all__ == ["load"]
    assert [name for name in dir(model) if not name.startswith("_")] == ["predict"]
