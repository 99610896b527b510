"""The manual's examples run, and what it points to exists."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from helpers import ROOT, case

import urnest as ur
from urnest.cli.main import main

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if "```python" in text])
def test_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "LICENSE", tmp_path)
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"(?m)(?:^|bin/)urnest (\w+ examples/.*)$", TEXTS[name]):
        outcome = CliRunner().invoke(main, shlex.split(command))
        assert outcome.exit_code == 0, outcome.output
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", TEXTS[name])), {"__name__": "__main__"})


def test_links_lead_somewhere():
    for name, text in TEXTS.items():
        for target in re.findall(r"\]\(([^)#]+)", text):
            assert (PAGES[name].parent / target).exists(), f"{name} links to {target}"


def test_the_papers_page_names_real_tests():
    tests = "".join(
        file.read_text(encoding="utf-8") for file in (ROOT / "tests").rglob("test_*.py")
    )
    assert [
        n for n in re.findall(r"`(test_\w+)`", TEXTS["papers.md"]) if f"def {n}(" not in tests
    ] == []
    named = set(re.findall(r"`cases: ([a-z]\w+)`", TEXTS["papers.md"]))
    assert named <= {entry["id"] for entry in case("rules")["cases"]}


def test_the_reference_lists_every_public_name():
    assert [name for name in ur.__all__ if f"`{name}" not in TEXTS["api.md"]] == []


def test_ci_runs_the_readme_s_test_command():
    (command,) = re.findall(r"(?m)^python3 .*pytest.*$", TEXTS["README.md"])
    assert command in (ROOT / ".ci" / "run").read_text()


def test_the_clinical_trial_example(tmp_path):
    script = ROOT / "examples" / "clinical_trial.py"
    done = subprocess.run(
        [sys.executable, script, tmp_path / "t.png"], check=True, capture_output=True
    )
    assert b"proved from structure" in done.stdout
    assert (tmp_path / "t.png").stat().st_size > 10_000
