"""The commands as users type them: on a cluster of their own, on one that Dask's commands started, and on none."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest
from typer.testing import CliRunner

from fsm_actors.cli import app
from fsm_actors.cluster import connection
from fsm_actors.scenario import load_scenario
from tests.cluster.support import TOWNS, alone

pytestmark = pytest.mark.slow

SMALL = ["--set", "people=100", "--set", "travel=0.1", "--until", "8s"]
QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def expected(seed=1):
    return alone(load_scenario(TOWNS), seed=seed, sets=["people=100", "travel=0.1"], until=8)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Its processes run in an empty folder."""
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], ["worker", "--protocol", "tcp://", "--nthreads", "1", "--no-nanny"]):
            arguments = [sys.executable, "-m", "dask", *role, *QUIET, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(arguments, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        for _ in range(1200):
            with suppress(OSError, ValueError):
                found = json.loads(file.read_text())["address"]
                break
            time.sleep(0.05)
        yield found


def test_shards_on_a_cluster_that_dask_started(address):
    result = command("run", TOWNS, *SMALL, "--shards", 2, "--cluster", address, "--json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout) == expected()


def test_a_sweep_on_a_cluster_that_dask_started(address, tmp_path):
    out, plot = tmp_path / "rows.jsonl", tmp_path / "plot.svg"
    result = command("sweep", TOWNS, *SMALL, "--seeds", "3-4", "--cluster", address, "--out", out, "--plot", plot)
    assert result.exit_code == 0, result.output
    digests = [json.loads(line)["digest"] for line in out.read_text().splitlines()]
    assert digests == [expected(seed)["digest"] for seed in (3, 4)]
    assert "population" in result.stdout and " 805 ± 0\n" in result.stdout
    assert "2 of 2 runs" in result.stderr
    assert "share_infected" in plot.read_text()


def test_a_failed_run_makes_the_exit_code_1(address):
    result = command("sweep", TOWNS, "--set", "people=0,10", "--until", "1s", "--cluster", address)
    assert result.exit_code == 1
    assert "2 runs, 1 failed" in result.stdout
    assert "people=0 seed=1: ZeroDivisionError" in result.stderr


# Python runs this at the start of each process. It notes each address that is used, and stops any but loopback.
WATCH = """
import os, sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0] if event.startswith("socket.get") else arguments[1][0]
        with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as file:
            print(os.getpid(), repr(host), file=file)
        if host not in ("127.0.0.1", "::1"):
            raise PermissionError(f"{event} of {host!r}")

sys.addaudithook(watch)
"""


def test_a_script_with_no_guard_runs_quietly_on_loopback_and_leaves_nothing_behind(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(TOWNS.parents[2])]))
    script = tmp_path / "script.py"
    script.write_text(f"""
import os, psutil
from fsm_actors.cluster import run_sharded
from fsm_actors.scenario import load_scenario
import distributed

before = dict(os.environ)
scenario = load_scenario({str(TOWNS)!r}).vary(sets=["people=100", "travel=0.1"], until=8)
print(run_sharded(scenario, 2)["digest"], dict(os.environ) == before)
print(*[child.pid for child in psutil.Process().children(True) if "resource_tracker" not in str(child.cmdline())])
""")
    # Python's resource tracker ends with the program. It holds the pipes, so `run` returns only once it has.
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120, check=True)
    assert (ran.stdout, ran.stderr) == (f"{expected()['digest']} True\n\n", "")
    processes, hosts = zip(*map(str.split, (tmp_path / "hosts").read_text().splitlines()), strict=True)
    assert len(set(processes)) == 3 and set(hosts) <= {"'127.0.0.1'", "'::1'"}


@pytest.mark.parametrize("arguments", [["run", TOWNS, "--shards", 2], ["sweep", TOWNS]])
@pytest.mark.parametrize(
    ("listens", "cause"), [(False, "nothing accepts a connection there"), (True, "no answer in 0.5 s")]
)
def test_an_address_with_no_scheduler_fails_soon(monkeypatch, arguments, listens, cause):
    assert connection.CONNECT_SECONDS <= 10
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        result = command(*arguments, "--cluster", address)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: cannot reach a Dask scheduler at tcp://{address}: {cause}; check")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "contact=1,2"], "no param 'contact'; did you mean 'contacts'"),
        (["--set", "contacts=1,many"], "cannot set contacts=many: it takes a number"),
        (["--set", "contacts=1,,2"], "no empty value"),
        (["--seeds", "0"], "seeds must be a whole number from 1 up"),
        (["--seeds", "9-5"], "--seeds takes how many"),
        (["--seeds", "999999999999"], "at most 1,000,000 runs"),
        (["--until", "soon"], "soon"),
        (["--out", "rows.xlsx"], "does not tell the format"),
        (["--plot", "plot.gif"], "does not tell the format"),
        (["--cluster", ""], "not the address of a scheduler"),
        (["--cluster", "127.0.0.1"], "not the address of a scheduler"),
        (["--cluster", "127.0.0.1:1", "--workers", "2"], "`workers` is for a local cluster"),
    ],
)
def test_bad_input_is_refused_before_any_cluster_is_reached(monkeypatch, arguments, message):
    monkeypatch.setattr(connection, "_local", None)
    monkeypatch.setattr(connection, "_greet", None)
    result = command("sweep", TOWNS, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("arguments", [["run", TOWNS, *SMALL, "--shards", 2], ["sweep", TOWNS, *SMALL]])
def test_sigterm_is_like_ctrl_c(monkeypatch, arguments):
    monkeypatch.setattr(connection, "_local", lambda _: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        assert command(*arguments).exit_code == 130
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGTERM, before)
