"""The README's example passes both type checkers, and both flag the usual mistakes and nothing else."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MISSPELT = """

from fsm_actors import Context


@alive.on_update
def heal(me: Context[Body], dt: float) -> None:
    me.data.hq += 1


print(scout.data.hq)
"""
COMMANDS = {"mypy": ["--strict", "--cache-dir", "cache"], "pyright": ["--pythonpath", sys.executable]}


@pytest.mark.typing
@pytest.mark.parametrize("checker", COMMANDS)
def test_only_the_misspelt_fields_are_flagged(checker, tmp_path):
    assert importlib.util.find_spec(checker), "install the dependency group `lint`"
    readme = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL))
    (tmp_path / "example.py").write_text(readme + MISSPELT, encoding="utf-8")
    command = [sys.executable, "-m", checker, *COMMANDS[checker], "example.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if "error:" in line]
    assert errors and all('"hq"' in line for line in errors), output
    assert len({re.search(r"example.py:(\d+)", line)[1] for line in errors}) == 2, output


@pytest.mark.typing
@pytest.mark.parametrize("checker", COMMANDS)
def test_only_the_wrong_handlers_hooks_and_replies_are_flagged(checker, tmp_path):
    source = (ROOT / "tests/typed/shop.py").read_text(encoding="utf-8")
    (tmp_path / "shop.py").write_text(source, encoding="utf-8")
    command = [sys.executable, "-m", checker, *COMMANDS[checker], "shop.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"shop.py:(\d+).* error:", output))) == wrong, output
