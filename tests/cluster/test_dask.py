"""Sweeps and shards on real worker processes. One local cluster serves the whole file."""

import asyncio
import csv
import multiprocessing
import os
import random
import signal

import psutil
import pytest

from fsm_actors import Chart, FsmWarning, Machine, UsageError
from fsm_actors.cluster import run_sharded, sweep
from fsm_actors.cluster.connection import dask_teardown
from fsm_actors.scenario import load_scenario
from tests.cluster.support import CHAOS, TOWNS, alone, program, write

pytestmark = pytest.mark.slow

TALLY = """
    chart: tally
    data: {total: 0, step: 1}
    states:
      low: {update: total += step * random.random(), always: {when: total > 5, to: high}}
      high: {on: {reset: {to: low, do: total = 0}}}
"""
RULES = """
    import os
    from helper import doubled

    def setup(world, bonus, log):
        if log:
            with open(log, "a") as file:
                file.write(f"{bonus} {world.seed}\\n")
        world.shared.share = 1 / bonus

    def measure(world):
        return {"sum": doubled(sum(actor.data.total for actor in world.actors)), "seed": "=own", "won": world.seed > 1}
"""
SCENARIO = """
    rate: 10
    until: 1s
    python: rules.py
    params: {bonus: 1, log: ""}
    actors: [{chart: tally.yaml, name: "t-{i}", count: 3}]
    events: events.csv
"""
KILLER = """
    import os, signal

    chart = Chart("counter")
    chart.on("hello", do=lambda me: setattr(me.data, "heard", me.data.heard + me.random.random()))

    @chart.on_update
    def work(me):
        me.send(me.data.to, "hello")
        if me.world.tick == 6 and me.ref.name == "a" and os.getpid() != {pid} and not os.path.exists({mark!r}):
            open({mark!r}, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

    def setup(world):
        world.spawn(chart, "a", {{"to": "b", "heard": 0}}), world.spawn(chart, "b", {{"to": "a", "heard": 0}})
"""


@pytest.fixture
def tally(tmp_path):
    events = "at,to,send\n0.8,t-0,reset\n"
    helper = "def doubled(x):\n    return 2 * x\n"
    return write(tmp_path, s_yaml=SCENARIO, tally_yaml=TALLY, rules_py=RULES, helper_py=helper, events_csv=events)


def test_every_socket_of_a_local_cluster_is_on_loopback(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections("inet")]
    assert len(sockets) > 5
    assert {address.ip for socket in sockets for address in (socket.laddr, socket.raddr) if address} == {"127.0.0.1"}


def test_local_workers_leave_ctrl_c_to_the_command(client):
    assert set(client.run(signal.getsignal, signal.SIGINT).values()) == {signal.SIG_IGN}


@pytest.mark.parametrize("shards", [1, 2, 4])
def test_the_towns_are_the_same_on_any_shards(client, shards):
    scenario = load_scenario(TOWNS).vary(sets=["people=100", "towns=16", "travel=0.1"], until=15)
    result = run_sharded(scenario, shards, cluster=client)
    assert result == alone(scenario)
    assert result["measures"]["population"] == 1605
    assert result["measures"]["towns_reached"] > 1


def test_a_random_world_is_the_same_on_workers(client):
    scenario = load_scenario(CHAOS).vary(until=3, sets=["hooks=true"])
    assert run_sharded(scenario, 3, cluster=client) == alone(scenario)


def test_a_draw_from_the_global_generator_is_seen_on_a_worker(client):
    scenario = program("""
        import random
        chart = Chart("dice")
        chart.on_update(lambda me: random.random())
        setup = lambda world: [world.spawn(chart, name) for name in "ab"]
    """)
    with pytest.warns(FsmWarning, match="global generator of `random`"):
        run_sharded(scenario, 2, cluster=client)


# Dask works on other threads during a run. This waits for a heartbeat, for which it sizes a message by sampling.
HEARTBEAT = """
    import random, distributed
    from distributed.utils import sync

    def heartbeat():
        for worker in list(distributed.Worker._instances):
            for _ in range(3):
                sync(worker.loop, worker.heartbeat)

    chart = Chart("idle")
    chart.on("go", do=lambda me: heartbeat())

    def setup(world):
        random.seed(1)
        world.spawn(chart, "a").send_nowait("go")

    measure = lambda world: {"drawn": random.random()}
"""


@pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")
def test_dask_leaves_the_global_generator_to_the_run(client):
    scenario, first = program(HEARTBEAT), random.Random(1).random()
    assert sweep(scenario, cluster=client).rows[0]["drawn"] == first
    assert run_sharded(scenario, 2, cluster=client)["measures"] == {"drawn": first}


def test_sweeps_and_shards_run_in_a_notebook(client, tally):
    async def cell():
        address = client.scheduler.address
        return sweep(tally, cluster=address).rows[0]["digest"], run_sharded(tally, 2, cluster=client)["digest"]

    assert asyncio.run(cell()) == (alone(tally)["digest"],) * 2


def test_a_run_may_use_a_process_pool_as_it_does_alone(client):
    # Only a forked child has the scenario's own functions.
    forks = multiprocessing.get_all_start_methods()[0] == "fork"
    scenario = program(f"""
        from concurrent.futures import ProcessPoolExecutor

        def own(x):
            return -x

        def measure(world):
            with ProcessPoolExecutor(1) as pool:
                return dict(x=pool.submit({"own" if forks else "abs"}, -7).result())
    """)
    [row] = sweep(scenario, cluster=client).rows
    assert (row["error"], row.get("x")) == (None, 7)


def test_a_closing_worker_ends_the_processes_that_runs_have_left(client):
    def leave_one():
        import time

        child = multiprocessing.Process(target=time.sleep, args=(60,))
        child.start()
        dask_teardown(None)
        child.join()
        return child.exitcode

    assert client.submit(leave_one).result() != 0


def test_a_refusal_comes_back_from_a_worker(client):
    scenario = program("""
        chart = Chart("nosy")
        chart.on_update(lambda me: me.world["a"].data)
        setup = lambda world: [world.spawn(chart, name) for name in "ab"]
    """)
    with pytest.raises(UsageError, match="cannot read the data of 'a'"):
        run_sharded(scenario, 2, cluster=client)


def test_each_row_is_what_a_run_gives_alone_and_no_disk_is_shared(client, tally, tmp_path):
    scenario = load_scenario(tally)
    for file in list(tmp_path.iterdir()):
        file.unlink()
    done = sweep(scenario, {"bonus": [1, 2], "t-*.step": [1, 3]}, seeds=3, cluster=client)
    cases = [(bonus, step, seed) for bonus in (1, 2) for step in (1, 3) for seed in range(3)]
    assert [(row["bonus"], row["t-*.step"], row["seed"]) for row in done.rows] == cases
    for row in done.rows:
        result = alone(scenario, seed=row["seed"], sets=[f"bonus={row['bonus']}", f"t-*.step={row['t-*.step']}"])
        assert (row["digest"], row["sum"], row["error"]) == (result["digest"], result["measures"]["sum"], None)
        highs = sum(actor["states"] == ["high"] for actor in result["actors"].values())
        assert (row["count.high"], row["count.low"], row["measure.seed"]) == (highs, 3 - highs, "=own")
    assert done.summary()[0].estimates["won"].mean == pytest.approx(1 / 3)


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_an_interrupted_sweep_goes_on_where_it_was(client, tally, tmp_path, name):
    out, log = tmp_path / name, tmp_path / "log"
    options = {"values": {"bonus": [1, 2], "log": str(log)}, "seeds": 4, "cluster": client}

    def interrupt(done, _):
        if done == 3:
            raise KeyboardInterrupt

    expected = sweep(tally, out=tmp_path / f"whole-{name}", **options)
    with pytest.raises(KeyboardInterrupt):
        sweep(tally, out=out, progress=interrupt, **options)
    with out.open("a") as file:
        file.write(out.read_text().splitlines()[-1][:30])  # as a crash leaves it
    done = sweep(tally, out=out, **options)
    assert (done.resumed, done.rows) == (3, expected.rows)
    assert out.read_text() == (tmp_path / f"whole-{name}").read_text()
    runs = log.read_text().splitlines()
    assert sorted(map(runs.count, set(runs)))[:3] == [2, 2, 2]  # once in the whole sweep, and once since
    log.unlink()
    assert sweep(tally, out=out, **options).resumed == 8
    assert not log.exists()


def test_the_rows_never_replace_a_file_of_the_scenario(client, tally, tmp_path):
    with pytest.raises(UsageError, match="is a file of the scenario"):
        sweep(tally, out=tmp_path / "events.csv", force=True, cluster=client)


def test_a_run_that_raises_is_a_row(client, tally, tmp_path):
    done = sweep(tally, {"bonus": [0, 1]}, out=tmp_path / "rows.csv", cluster=client)
    with open(tmp_path / "rows.csv", newline="") as file:
        failed, fine = csv.DictReader(file)
    assert failed["error"] == "ZeroDivisionError: division by zero (at rules.py:9)"
    assert (failed["digest"], failed["count.low"], fine["error"], fine["measure.seed"]) == ("", "", "", "'=own")
    assert [(group.runs, group.failed) for group in done.summary()] == [(1, 1), (1, 0)]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_shards_survive_a_killed_worker(client, tmp_path):
    scenario = program(KILLER.format(pid=os.getpid(), mark=str(tmp_path / "killed")))
    assert run_sharded(scenario, 2, cluster=client, checkpoint_every=0) == alone(scenario)
    assert (tmp_path / "killed").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_sweep_survives_a_killed_worker(client, tmp_path):
    scenario = program(KILLER.format(pid=os.getpid(), mark=str(tmp_path / "killed")))
    rows = sweep(scenario, seeds=6, cluster=client).rows
    assert [row["digest"] for row in rows] == [alone(scenario, seed=seed)["digest"] for seed in range(6)]
    assert (tmp_path / "killed").exists()


def test_a_sweep_over_a_function(client, tmp_path):
    chart, offset = Chart("walker", data={"x": 0.0, "step": 1.0}), 100
    chart.state("walking").on("go", do="x += step")

    def walk(seed, step, times):
        machine = Machine(chart, {"step": 1 / step})
        for _ in range(times):
            machine.send("go")
        return {"x": machine.data.x + offset, "seed": seed}

    def run():
        return sweep(walk, {"step": [0, 2, 4], "times": 2}, seeds=2, cluster=client, out=tmp_path / "rows.csv")

    done = run()
    frame = done.to_frame()
    assert list(frame) == ["step", "times", "seed", "x", "measure.seed", "error"]
    assert list(frame.x[2:]) == [101, 101, 100.5, 100.5] and list(frame["measure.seed"][2:]) == [0, 1, 0, 1]
    assert len(done.failed) == 2 and "ZeroDivisionError" in done._repr_html_() and "in walk" in done.failed[0]["error"]
    assert list(done.plot().axes[0].lines[0].get_ydata()) == [101, 100.5]
    assert (run().resumed, run().rows) == (4, done.rows)
    offset = 0
    with pytest.raises(UsageError, match="another sweep"):
        run()


def test_a_sweep_varies_the_rate(client):
    done = sweep(program("setup = lambda world: None", "until: 2s"), {"rate": "10:30:10"}, cluster=client)
    assert [(row["rate"], row["tick"]) for row in done.rows] == [(10, 20), (20, 40), (30, 60)]


@pytest.mark.parametrize(("edited", "out"), [("late.yaml", "rows.csv"), ("rates.csv", "rows.jsonl")])
def test_a_sweep_refuses_rows_once_a_file_that_its_code_read_has_changed(client, tmp_path, edited, out):
    rules = """
        from pathlib import Path
        from fsm_actors import load
        HERE = Path(__file__).parent
        def setup(world):
            world.spawn(load(HERE / "late.yaml"))
        def measure(world):
            (HERE / "log.txt").write_text(str(world.seed))
            return {"size": len((HERE / "rates.csv").read_text()), "log": bool((HERE / "log.txt").exists())}
    """
    files = {"rules_py": rules, "late_yaml": "states: {a: {}}", "rates_csv": "1"}
    path = write(tmp_path, scenario_yaml="python: rules.py", **files)
    options = {"cluster": client, "out": tmp_path / out, "seeds": 2}
    first, again = sweep(path, **options), sweep(path, **options)
    assert again.resumed == 2 and again.rows == first.rows and "scenario.inputs" not in first.rows[0]
    with open(tmp_path / edited, "a") as file:
        file.write("\n")
    with pytest.raises(UsageError, match=f"{edited}, which has changed"):
        sweep(path, **options)
