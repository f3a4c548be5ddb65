"""`fsm-actors inspect`, as a process."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from typer.testing import CliRunner

from fsm_actors.cli import app
from tests.inspector.worlds import client_at

pytestmark = pytest.mark.slow

SKIRMISH = Path(__file__).parents[2] / "examples" / "skirmish"
SCENARIO = str(SKIRMISH / "scenario.yaml")
interrupts = pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")


@asynccontextmanager
async def command(*arguments, code=0):
    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell has its background jobs ignore them

    line = [sys.executable, "-m", "fsm_actors", "inspect", *arguments]
    process = await asyncio.create_subprocess_exec(*line, stdout=PIPE, stderr=PIPE, preexec_fn=hear_interrupts)
    try:
        async with client_at((await process.stdout.readline()).decode().strip()) as ask:
            yield ask
        process.send_signal(signal.SIGINT)
        _, errors = await asyncio.wait_for(process.communicate(), 20)
        assert (process.returncode, b"Traceback" in errors) == (code, False), errors
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("recordings") / "fight.db")
    done = CliRunner().invoke(app, ["run", SCENARIO, "--set", "size=3", "--until", "4s", "--record", path])
    assert done.exit_code == 0, done.output
    return path


@interrupts
@pytest.mark.asyncio
async def test_a_scenario_waits_for_the_page_and_ctrl_c_ends_it():
    async with command(SCENARIO, "--set", "size=3") as ask:
        assert (await ask("rows"))["total"] == 6
        assert (await ask("survey"))["tick"] == 0
        assert (await ask.until(lambda view: view["tick"] > 0))["title"] == "skirmish"


@interrupts
@pytest.mark.asyncio
async def test_a_scenario_runs_live():
    async with command(SCENARIO, "--set", "size=3", "--live", "--paused") as ask:
        view = await ask.step(2)
    assert (view["kind"], view["tick"]) == ("live", 2)


@interrupts
@pytest.mark.asyncio
async def test_a_failure_keeps_the_page_up_and_gives_exit_code_1():
    async with command(SCENARIO, "--set", "size=3", "--paused", code=1) as ask:
        await ask("send", actor=0, event="hit", anyway=True)
        assert "damage" in (await ask.until(lambda view: view["failure"]))["failure"]


@interrupts
@pytest.mark.asyncio
async def test_a_recording_is_opened(recording):
    async with command(recording, "--python", str(SKIRMISH / "rules.py")) as ask:
        await ask("control", seek=60)
        view = await ask.until(lambda view: view["tick"] == 60, actor=0)
    assert (view["last"], view["actor"]["name"]) == (120, "red-0")


def test_bad_input_is_refused(recording):
    cases = {
        ("missing.yaml",): "missing.yaml",
        (recording,): "--python",
        (recording, "--seed", "0"): "leave --seed out",
        (SCENARIO, "--python", "rules.py"): "leave --python out",
        (SCENARIO, "--set", "size=1", "--port", "70000"): "65535",
    }
    for arguments, cause in cases.items():
        done = CliRunner().invoke(app, ["inspect", *arguments])
        assert (done.exit_code, cause in done.output) == (2, True), done.output
