"""The manual's examples run, and its links lead somewhere."""

import ast
import asyncio
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def marked(page):
    """A page with commands is slow, because each of them starts a process."""
    slow = "```console" in page.read_text(encoding="utf-8")
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] if slow else [])


def run_commands(block):
    """Lines such as `$ fsm-actors check door.yaml`. A command may read from a pipe or write to a file."""
    for line in block.splitlines():
        if line.startswith("$ ") and re.search(r"(^\$|\|) fsm-actors", line):
            command = re.sub(r"(^|\| )fsm-actors", rf"\1{shlex.quote(sys.executable)} -m fsm_actors", line[2:])
            done = subprocess.run(command, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
            assert "rounding up to ticks has" not in done.stderr, line


@pytest.mark.filterwarnings("error:rounding up to ticks")
@pytest.mark.parametrize("page", [marked(page) for page in PAGES])
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    """A block with a title is a file. A block in the language `output` is what the Python before it must print."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        language, title, block = fence.groups()
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(block, encoding="utf-8")
        elif language == "console":
            run_commands(block)
        elif language == "output":
            assert capsys.readouterr().out == block
        elif language == "python":
            capsys.readouterr()
            source = "\n" * text.count("\n", 0, fence.start(3)) + block
            result = eval(compile(source, os.fspath(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
            if inspect.iscoroutine(result):
                asyncio.run(result)
    assert text.count("```") == 2 * len(FENCE.findall(text)), "a code block names no language, so it would never run"


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", FENCE.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.json))`", text)
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / "fsm_actors" / path).exists()] == []
