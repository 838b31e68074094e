"""Every example in the README and docs/ runs, and every link and finding code leads somewhere."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from rarecast._findings.catalogue import CODES, REFUSAL_CODES
from tests.seams import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MAX_GUIDE_WORDS = 15_000
DEMO = "rarecast demo --out demo\n"
# Commands that need nothing of a shell, and that other tests start in a new process.
PLAIN = re.compile(
    r"rarecast (inspect|train|predict|evaluate|monitor|retune|export)(?!.*--workers) [\w ./=,-]+"
)
SHORT_DEMO_ROWS = 8000


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def run_commands(script):
    """Run a script of rarecast's commands, the plain ones in this process; any other in a shell."""
    lines = script.replace("\\\n", "").splitlines()
    if not all(line.startswith("rarecast ") for line in lines):
        lines = [script]
    for line in lines:
        if PLAIN.fullmatch(line):
            assert main(line.split()[1:]) == 0, line
        else:
            shell(line)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Run the demo once, and return its folder and what it printed."""
    folder = tmp_path_factory.mktemp("first")
    return folder / "my demo", shell(f"cd '{folder}' && rarecast demo --out 'my demo'")


def test_the_demo_does_the_job_and_its_suggestions_run(demo, tmp_path, monkeypatch):
    folder, printed = demo
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "my demo")
    table, scored = (pl.read_csv(f"my demo/{name}.csv") for name in ("next_month", "scored"))
    assert scored["transaction_id"].equals(table["transaction_id"])
    assert roc_auc_score(table["fraud"], scored["probability"]) > 0.85
    assert "Of every 1,000 cases" in Path("my demo/report.html").read_text("utf-8")
    for line in printed.partition("Try next:\n")[2].splitlines()[:2]:
        assert main(shlex.split(line)[1:]) == 0


def shorten(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: 1 + SHORT_DEMO_ROWS]))


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("PORT", str(free.getsockname()[1]))  # for the service
    # The README runs as a new user runs it: in a shell, on the demo's whole tables.
    names, is_readme = {}, page.name == "README.md"
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        if code.startswith(DEMO):  # many pages start so, and once is enough
            shutil.copytree(request.getfixturevalue("demo")[0], "demo")
            for name in () if is_readme else ("transactions.csv", "next_month.csv"):
                shorten(Path("demo", name))
        (shell if is_readme else run_commands)(code.removeprefix(DEMO))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for name, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    linked = re.findall(r"\]\((docs/[^)#]+\.md)\)", (ROOT / "README.md").read_text())
    assert set(linked) == {name_of(page) for page in PAGES[1:]}


def test_the_guides_stay_short():
    words = sum(len(page.read_text().split()) for page in (ROOT / "docs/guides").glob("*.md"))
    assert 0 < words <= MAX_GUIDE_WORDS


def test_the_findings_in_the_catalogue_are_the_documented_ones():
    page = (ROOT / "docs/reference/findings.md").read_text()
    documented = dict(re.findall(r"^\| `([a-z-]+)` \| ([^|]+)", page, re.MULTILINE))
    assert documented.keys() == CODES
    assert {code for code, levels in documented.items() if "refusal" in levels} == REFUSAL_CODES
