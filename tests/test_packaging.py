"""What is installed from a wheel, as the image is, has all that it needs."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests import service

CHECKOUT = Path(__file__).parent.parent


def link_the_images_context(folder):
    """Only what .dockerignore lets through, so that a file it leaves out fails here too."""
    folder.mkdir()
    for line in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            (folder / line[1:]).parent.mkdir(exist_ok=True)
            (folder / line[1:]).symlink_to(CHECKOUT / line[1:])
    return folder


@pytest.mark.slow
def test_the_wheel_serves_the_demo_away_from_the_checkout(tmp_path, monkeypatch):
    source, installed = link_the_images_context(tmp_path / "source"), tmp_path / "installed"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(installed)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    found = subprocess.check_output([sys.executable, "-c", "import oddsmith; print(oddsmith.__file__)"])
    assert Path(found.decode().strip()).is_relative_to(installed)

    with service.serve("sqlite:///oddsmith.db", "--demo", "--job-workers", "1", cold=True) as api:
        texts = ["You have won a prize", "Claim your prize", "Congratulations, you won!", "See you at lunch"]
        reply = api.post("/models/spam-demo/predict", rows=[{"text": text} for text in texts])
        assert [prediction["label"] for prediction in reply["predictions"]] == ["spam", "spam", "spam", "ham"]
        assert api.http.get("/docs").is_success
        assert "spam-demo" in api.http.get("/").text
        assert "<svg" in api.http.get("/models/spam-demo/card").text


USE_THE_CLIENT = """
import importlib.util, sys
from oddsmith_client import Client

assert not any(map(importlib.util.find_spec, ("oddsmith", "narwhals", "numpy", "fastapi")))
api = Client(sys.argv[1], trust_env=False)
model = api.train(api.upload(sys.argv[2]), "label", algorithm="naive_bayes")
print(api.predict(model, [{"text": "You have won a prize"}])[0].label)
"""


@pytest.mark.slow
def test_the_clients_wheel_works_with_httpx_alone(api, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT / "client", check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert "oddsmith_client/py.typed" in zipfile.ZipFile(wheel).namelist()
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--quiet", wheel], check=True)
    arguments = str(api.http.base_url), CHECKOUT / "examples/messages.csv"
    assert subprocess.check_output([python, "-I", "-c", USE_THE_CLIENT, *arguments], text=True) == "spam\n"
