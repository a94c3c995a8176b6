"""The manual's commands work as typed, and print what it says that they do."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.embedding.encoders import REAL
from tests.service import serve

ROOT = Path(__file__).parent.parent
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("models", "datasets", "vectors", "sparse", "deciding", "evaluating")),
    *(f"docs/{name}.md" for name in ("reviewing", "recording", "drift", "monitor", "client", "export")),
    "docs/scikit-learn.md",
    *(f"docs/tutorial-{name}.md" for name in ("text", "risk")),
]
PAGES_WITH_AN_ENCODER = ["docs/text.md", "docs/tutorial-tickets.md"]
# An error reply must stop the script, which to plain curl it is no reason to do.
PRELUDE = 'set -euo pipefail\ncurl() { command curl --fail-with-body --noproxy "*" "$@"; }\n'


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, script, folder):
    done = subprocess.run([*command, script], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES + PAGES_WITH_AN_ENCODER)
def test_a_page_runs_as_typed(page, tmp_path):
    if not os.environ.get("CI") and not all(map(shutil.which, ("bash", "curl", "jq"))):
        pytest.skip("the manual's commands need bash, curl and jq")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = "".join(block for block in blocks(page, "sh") if "curl" in block)
    encoders = ["--encoder", REAL] if page in PAGES_WITH_AN_ENCODER else []
    with serve(f"sqlite:///{tmp_path}/oddsmith.db", "--demo", "--job-workers", "1", *encoders) as api:
        address = "localhost:8000", f"localhost:{api.http.base_url.port}"
        printed = run(["bash", "-c"], PRELUDE + script.replace(*address), tmp_path)
        printed += run([sys.executable, "-c"], "".join(blocks(page, "python")).replace(*address), tmp_path)
    assert printed
    for shown in blocks(page, "text"):
        assert shown in printed


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
