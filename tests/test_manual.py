"""The manual's commands work as typed and print what it shows, and its reference lacks nothing."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from oddsmith import cli
from oddsmith.service.settings import Settings
from tests.embedding.encoders import REAL
from tests.service import COMMAND, environment, serve

ROOT = Path(__file__).parent.parent
PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
# These pages are about the source, and their examples are fragments of it.
NOT_RUN = {"docs/architecture.md"}
# A block cannot run here if it installs something, or starts a server of its own.
CANNOT_RUN = re.compile(r"^(make|pip|docker|dask|oddsmith (serve|worker)) ", re.MULTILINE)
# An error reply must stop the script, which to plain curl it is no reason to do.
STRICT_CURL = 'set -euo pipefail\ncurl() { command curl --fail-with-body --noproxy "*" "$@"; }\n'
EXPECTS_AN_ERROR = "# this is refused"


def read(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.MULTILINE | re.DOTALL)


def shell_script(page):
    runnable = [block for block in blocks(page, "sh") if not CANNOT_RUN.search(block)]
    return "".join(f"{{\n{block}}} || true\n" if EXPECTS_AN_ERROR in block else block for block in runnable)


def run(command, script, folder, api):
    """Run a script against this server, and return what it prints."""
    if not script:
        return ""
    script = script.replace("localhost:8000", f"localhost:{api.http.base_url.port}")
    env = environment(api.database_url) | {"PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [*command, script], cwd=folder, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def demo_server(tmp_path_factory, *flags):
    store = f"sqlite:///{tmp_path_factory.mktemp('manual')}/oddsmith.db"
    return serve(store, "--demo", "--job-workers", "1", *flags)


@pytest.fixture(scope="module")
def plain_server(tmp_path_factory):
    """The pages share a server, as they do for a reader who tries one after another."""
    with demo_server(tmp_path_factory) as api:
        yield api


@pytest.fixture(scope="module")
def server_with_an_encoder(tmp_path_factory):
    with demo_server(tmp_path_factory, "--encoder", REAL) as api:
        yield api


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in NOT_RUN and (shell_script(page) or blocks(page, "python"))]
)
def test_a_page_runs_as_typed(page, tmp_path, request):
    if not os.environ.get("CI") and not all(map(shutil.which, ("bash", "curl", "jq"))):
        pytest.skip("the manual's commands need bash, curl and jq")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shown = blocks(page, "text")
    needs_an_encoder = any(REAL in block for block in shown)
    api = request.getfixturevalue("server_with_an_encoder" if needs_an_encoder else "plain_server")
    printed = run(["bash", "-c"], STRICT_CURL + shell_script(page), tmp_path, api)
    printed += run([sys.executable, "-c"], "".join(blocks(page, "python")), tmp_path, api)
    for output in shown:
        assert output in printed
        printed = printed.partition(output)[2]


def test_no_request_stands_in_a_block_that_is_not_run():
    for page in PAGES:
        languages = set(re.findall(r"^```(\w+)", read(page), re.MULTILINE))
        assert page in NOT_RUN or languages <= {"sh", "python", "text", "yaml"}, page
        for block in blocks(page, "sh"):
            assert "curl" not in block or not CANNOT_RUN.search(block), page


def test_every_link_leads_somewhere():
    for page in [*PAGES, "CHANGELOG.md", "examples/README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), f"{page} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page} links to {path}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(re.findall(r"\]\((docs/[^)#]*\.md)", read("README.md"))) == set(PAGES) - {"README.md"}


def names_in_tables(page):
    """Return the names that stand as code in the first column of a page's tables."""
    first_cells = re.findall(r"^\| (.*?) \|", read(page), re.MULTILINE)
    return {name for cell in first_cells for name in re.findall(r"`(.*?)`", cell)}


def test_the_settings_page_has_every_variable_and_flag():
    variables = {f"ODDSMITH_{field.upper()}" for field in Settings.model_fields}
    commands = typer.main.get_command(cli.app).commands.values()
    options = {option for command in commands for parameter in command.params for option in parameter.opts}
    flags = {option for option in options if option.startswith("--")}
    listed = {name for name in names_in_tables("docs/reference/settings.md") if " " not in name}
    assert listed == variables | flags


def is_code(node):
    return isinstance(node, ast.Constant) and re.fullmatch("[a-z_]+", str(node.value))


def test_the_warnings_page_has_every_code():
    sources = [*ROOT.glob("app/**/*.py"), *ROOT.glob("client/oddsmith_client/*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    # A warning's code is spelt out as an early argument of a call such as `DataWarning` or `warn_once`.
    # This misses the few codes that reach such a call through a variable.
    given = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        if re.search("(?i)warn|with_fix|CellCheck", name):
            arguments = [*call.args[:2], *(each.value for each in call.keywords if each.arg == "code")]
            given.update([each.value for each in arguments if is_code(each)][:1])
    listed = names_in_tables("docs/reference/warnings.md")
    assert len(given) > 100
    assert given - listed == set()
    assert listed - {node.value for node in nodes if is_code(node)} == set()
