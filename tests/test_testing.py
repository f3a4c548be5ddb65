import subprocess
import sys
from dataclasses import dataclass

import pytest
import pytest_asyncio

from fsm_actors import Chart, Machine, World
from fsm_actors.testing import Coverage, Trace, world  # noqa: F401

# ruff: noqa: F811


def make_door():
    door = Chart("door")
    closed, opened, locked = door.state("closed"), door.state("open"), door.state("locked")
    door.state("before", history="shallow")
    closed.on("open", to=opened).on("lock", to=locked).defer("wave")
    opened.after(2, to=closed)
    locked.handle("knock")(lambda: "who is it?")
    return door


door = make_door()
kettle = Chart("kettle")
heating, boiled = kettle.state("heating"), kettle.state("boiled")


@heating.task(done=boiled)
async def heat(me):
    await me.sleep("3m")


async def boil(world):
    await world.spawn(kettle).wait_for("boiled")
    assert world.now == 180


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


def test_the_fixture_serves_a_sync_test(world):
    ref = world.spawn(door)
    ref.send_nowait("open")
    world.step(seconds=1)
    assert ref.is_in("open")


@pytest.mark.asyncio
async def test_the_fixture_serves_an_async_chart_under_pytest_asyncio(world):
    await boil(world)


@pytest.mark.anyio
async def test_the_fixture_serves_an_async_chart_under_anyio(world):
    await boil(world)


class TestInAClass:
    @pytest.mark.asyncio
    async def test_pytest_asyncio(self, world):
        await boil(world)

    @pytest.mark.anyio
    async def test_anyio(self, world):
        await boil(world)


@pytest_asyncio.fixture
async def open_door(world):
    ref = world.spawn(door)
    await ref.ask("open")
    return ref


@pytest.mark.asyncio
async def test_other_fixtures_can_build_on_it(open_door):
    assert open_door.is_in("open")
    await open_door.wait_for("closed")


@pytest.mark.parametrize("world", [{"rate": 10, "seed": 7}], indirect=True)
def test_an_indirect_parameter_gives_options(world):
    assert (world.rate, world.seed) == (10, 7)


USERS_TESTS = """
import pytest
from fsm_actors import Chart

chart, exits = Chart("c"), []
chart.state("a").on("boom", do=lambda: 1 / 0).on_exit(lambda: exits.append(1))

def test_sync(world):
    world.spawn(chart)

@pytest.mark.asyncio
async def test_async(world):
    world.spawn(chart)

def test_both_were_closed():
    assert exits == [1, 1]

@pytest.mark.asyncio
async def test_fails(world):
    world.spawn(chart).send_nowait("boom")
    await world.run(1)
"""


@pytest.mark.slow
def test_a_users_project_needs_one_line_and_sees_an_actors_error_as_the_tests_failure(tmp_path):
    (tmp_path / "conftest.py").write_text("from fsm_actors.testing import world\n")
    (tmp_path / "test_it.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:cacheprovider"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 3 passed" in out
    assert "FAILED test_it.py::test_fails - ZeroDivisionError" in out


def test_the_observers_need_no_pytest():
    code = "import sys; from fsm_actors.testing import Coverage, Trace; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_trace_keeps_steps_and_mishaps_by_actor(world):
    trace = Trace()
    world.observe(trace)
    front, back = world.spawn(door, "front"), world.spawn(door, "back")
    front.send_nowait("open")
    back.send_nowait("kick")
    world.step(seconds=2)
    back.stop()
    back.send_nowait("open")
    world.settle()
    assert trace.entered(front) == ["closed", "open", "closed"]
    assert trace.entered("back") == ["closed"]
    assert trace.events() == ["open", "after"]
    assert [(name, event.type) for name, event in trace.unhandled + trace.dead_letters] == [
        ("back", "kick"),
        ("back", "open"),
    ]
    assert str(trace).splitlines()[2:] == [
        "0s front: open -> open",
        "2s front: after -> closed",
        "2s back: stop -> (ended)",
    ]
    trace.clear()
    assert (trace.steps, trace.unhandled, trace.dead_letters) == ([], [], [])


def test_a_trace_of_a_machine_has_errors_and_dataclass_events():
    @dataclass
    class Hit:
        damage: int

    chart, trace = Chart("c"), Trace()
    chart.state("a").on(Hit, do=lambda me, hit: 1 / hit.damage)
    machine = Machine(chart, observer=trace)
    with pytest.raises(ZeroDivisionError) as raised:
        machine.send(Hit(0))
    assert trace.events() == ["Hit"]
    assert [error for _, error in trace.errors] == [raised.value]


def test_coverage_adds_up_over_machines_worlds_and_copies_of_the_chart():
    coverage = Coverage(door)
    assert (coverage.states, coverage.rules) == (0, 0)
    Machine(door, observer=coverage).send("open")
    assert coverage.missed_states == ["locked"]
    assert [(rule.state, rule.trigger) for rule in coverage.missed_rules] == [
        ("closed", "on"),
        ("open", "after"),
        ("locked", "on"),
    ]
    assert coverage.rules == 0.25
    with pytest.raises(AssertionError, match=r"(?s)2 of 3 states, 1 of 4 rules.*entered: locked.*test_testing.py:\d+"):
        coverage.assert_complete()

    world = World(headless=True)
    world.observe(coverage)
    ref = world.spawn(make_door())
    ref.send_nowait("open")
    world.step(seconds=2)
    ref.send_nowait("lock")
    ref.send_nowait("knock")
    world.settle()
    assert (coverage.states, coverage.rules) == (1, 1)
    coverage.assert_complete()


def test_coverage_ignores_other_charts():
    other, coverage = Chart("other"), Coverage(door)
    other.state("closed").on("open")
    Machine(other, observer=coverage).send("open")
    assert (coverage.states, coverage.rules) == (0, 0)


@pytest.mark.anyio
async def test_coverage_sees_the_rules_of_tasks_and_async_handlers(world):
    chart = Chart("c")
    chart.state("a").task(heat, done="b")
    chart.state("b").handle("again")(heat)
    coverage = Coverage(chart)
    world.observe(coverage)
    ref = world.spawn(chart)
    await ref.wait_for("b")
    assert coverage.rules == 0.5
    await ref.ask("again")
    coverage.assert_complete()


@pytest.mark.asyncio
async def test_coverage_leaves_out_the_rules_that_the_xstate_importer_adds():
    async def motor(me):
        return 1 / me.data.power

    states = {"moving": {"invoke": {"src": "motor", "onDone": "open", "onError": "jammed"}}, "open": {}, "jammed": {}}
    machine = {"id": "lock", "context": {"power": 1}, "initial": "moving", "states": states}
    coverage = Coverage(chart := Chart.from_dict(machine, {"motor": motor}))
    async with World(headless=True) as world:
        world.observe(coverage)
        for power, share in ((1, 0.5), (0, 1)):
            world.spawn(chart, data={"power": power})
            await world.run(1)
            assert coverage.rules == share
