"""A client generated from /openapi.json has every route, and can do the main job."""

import re

import pytest

from oddsmith.service.shipped import shipped
from tests.clients.environment import run, run_script
from tests.service import serve

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("client")


@pytest.fixture(scope="module")
def service(folder):
    with serve(f"sqlite:///{folder}/oddsmith.db", "--job-workers", "1") as api:
        yield api


@pytest.fixture(scope="module")
def remarks(service, folder):
    """Generates the package, and gives what the generator said."""
    (folder / "openapi.json").write_bytes(service.http.get("/openapi.json").content)
    # Formatting the code takes time, and changes nothing.
    (folder / "generator.yml").write_text("post_hooks: []")
    ended = run(
        *("openapi-python-client", "generate", "--meta=none"),
        f"--path={folder}/openapi.json",
        f"--config={folder}/generator.yml",
        f"--output-path={folder}/oddsmith_client",
    )
    return ended.stdout + ended.stderr


@pytest.fixture(scope="module")
def package(remarks, folder):
    return folder / "oddsmith_client"


def test_the_generator_understands_all_but_csv_as_a_further_form_of_body(remarks):
    assert (
        re.findall(r"(?m)^(?:WARNING|ERROR|Unable).*\s+(.*)", remarks)
        == ["Unsupported content type text/csv"] * 4
    )


def test_each_operation_is_a_module_of_its_own_name(service, package):
    paths = service.get("/openapi.json")["paths"].values()
    operations = [operation["operationId"] for methods in paths for operation in methods.values()]
    assert sorted(module.stem for module in package.glob("api/*/[!_]*.py")) == sorted(operations)


def test_it_uploads_trains_predicts_and_cross_validates(service, package):
    messages = shipped("examples") / "messages.csv"
    made = run_script("generated.py", service, messages, PYTHONPATH=str(package.parent))
    assert made["dataset"]["row_count"] == 400
    assert made["model"]["classes"] == made["copy"]["classes"] == ["ham", "spam"]
    expected = service.post(f"/models/{made['model']['id']}/predict", rows=[{"text": "You have won a prize"}])
    assert made["from_rows"] == expected
    assert made["from_tensor"]["outputs"][0]["data"] == ["spam"]
    stored = service.get(f"/evaluations/{made['evaluation']['id']}")
    assert made["evaluation"]["metrics"] == stored["metrics"]
    assert made["evaluation"]["resampling"]["folds"] == 3
    assert made["roc"] == service.get(f"/evaluations/{stored['id']}/roc")
    assert made["problem"]["status"] == 404
