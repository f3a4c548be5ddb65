import asyncio
import signal
import sys
import threading

import anyio
import pytest

from fsm_actors import ChartError, Observer, Stalled, World
from fsm_actors.cli.running.series import RunSeries
from fsm_actors.scenario import Run
from fsm_actors.tables.plot import draw, write_figure

A = "rate: 10\nactors: [{chart: unit.yaml, name: a}]\n"
ASYNC = """
from fsm_actors import Chart
bot = Chart("bot", data={"naps": 0})
@bot.state("idle").handle("nap")
async def nap(me):
    await me.sleep("1h")
    me.data.naps += 1
"""


def hits(*times):
    return "events:\n" + "".join(f"- {{at: {at}, to: a, send: hit, data: {{damage: 1}}}}\n" for at in times)


def seen(result, name="a"):
    return result["actors"][name]["data"]["seen"]


class Ticks(Observer):
    count = 0

    def on_tick(self, world):
        self.count += 1


def test_an_event_comes_when_its_time_is_reached(scenario):
    result = Run(scenario(A + "until: 1s\n" + hits(0.3, 0, 0.25, 1, 1.01))).play()
    assert seen(result) == [0, 0.3, 0.3, 1] and (result["tick"], result["time"]) == (10, 1)


def test_it_is_the_run_that_python_would_make(scenario):
    read = scenario(A + "seed: 5\nuntil: 2s\n" + hits(0.5))
    world = World(rate=10, seed=5, headless=True)
    actor = world.spawn(read.charts[0], "a")
    world.step(5)
    actor.send_nowait("hit", damage=1)
    world.step(15)
    assert Run(read).play()["digest"] == world.digest()


def test_ticks_between_events_are_jumped_over(scenario):
    ticks = Ticks()
    result = Run(scenario(A + "until: 1y\n" + hits("1d", "30d")), observers=(ticks,)).play()
    assert seen(result) == [86_400, 30 * 86_400] and ticks.count == 3


def test_with_no_until_it_ends_when_nothing_is_left(scenario):
    result = Run(scenario(A + "events: [{at: 2s, to: a, send: nap}]")).play()
    assert result["time"] == 3602 and result["actors"]["a"]["states"] == ["idle"]


def test_a_burst_overflows_neither_a_mailbox_nor_the_world(scenario):
    text = "limits: {mail: 100}\nactors: [{chart: unit.yaml, name: a, mailbox: 4}]\nevents: events.csv"
    result = Run(scenario(text, events_csv="at,to,send,damage\n" + "1,a,hit,1\n" * 3000)).play()
    assert result["actors"]["a"]["data"]["hp"] == 100 - 3000


def test_hold_release_set_and_publish(scenario):
    events = """events:
    - {at: 0, publish: alarm}
    - {at: 0, to: a, send: listen}
    - {at: 1, to: a, hold: walk}
    - {at: 1.5, to: a, release: walk}
    - {at: 2, to: '*', set: {speed: 3}}
    """
    data = Run(scenario(A + "until: 3\n" + events)).play()["actors"]["a"]["data"]
    assert (data["seen"], data["walked"], data["speed"]) == (["alarm"], 5, 3.0)


def test_no_two_actors_or_runs_share_a_value(scenario):
    text = "actors: [{chart: unit.yaml, name: a}, {chart: unit.yaml, name: b, count: 2, data: {seen: [x]}}]\nevents:\n"
    read = scenario(
        text + "- {at: 0, to: b-0, send: alarm}\n- {at: 0, to: a, set: {seen: []}}\n- {at: 1, to: a, send: alarm}"
    )
    for _ in range(2):
        result = Run(read).play()
        assert [seen(result, name) for name in result["actors"]] == [["alarm"], ["x", "alarm"], ["x"]]


def test_finished_actors_stay_in_the_result_and_their_mail_is_dead(scenario):
    run = Run(scenario(A + hits(2) + "- {at: 1, to: a, send: quit}\n- {at: 3, to: 'a*', send: quit}"))
    actor, counts = run.play(lambda: (run.result()["actors"]["a"], run.counts()))
    assert (actor["states"], actor["data"]["hp"], counts, run.world.stats.dead_letters) == ([], 100, {"gone": 1}, 2)


def test_setup_measure_and_stop(scenario):
    rules = """
def setup(world, end):
    world.shared.names = [actor.name for actor in world.actors]
    world.after_tick(lambda world: world.spawn(world["a"].chart, f"new-{world.tick}"), every=1)
    world.after_tick(World.stop, every=end)
def measure(world):
    return {"names": set(world.shared.names), "alive": len(world.actors)}
from fsm_actors import World
"""
    events = "events: [{at: 1.5, to: 'new-*', send: alarm}, {at: 2.5, to: 'new-*', send: alarm}]"
    result = Run(scenario(A + "python: rules.py\nparams: {end: 3}\nuntil: 1h\n" + events, rules_py=rules)).play()
    assert result["time"] == 3 and result["measures"] == {"names": ["a"], "alive": 4}
    assert [len(actor["data"]["seen"]) for actor in result["actors"].values()] == [0, 2, 1, 0]


def test_an_event_with_the_name_of_a_dataclass_is_one(scenario):
    rules = """
from dataclasses import dataclass
from fsm_actors import Chart
@dataclass
class Hit:
    damage: int = 4
bot = Chart("bot", data={"got": ""})
bot.state("idle").handle(Hit)(lambda me, event: me.set(got=repr(event)))
"""
    text = "python: rules.py\nactors: [{chart: bot, name: a}]\nevents:\n- {at: 1, to: a, send: Hit%s}"
    assert Run(scenario(text % "", rules_py=rules)).play()["actors"]["a"]["data"] == {"got": "Hit(damage=4)"}
    with pytest.raises(ChartError, match=r"scenario\.yaml:4: the data does not fit"):
        Run(scenario(text % ", data: {harm: 1}", rules_py=rules)).play()


def test_sync_charts_need_no_event_loop(scenario, monkeypatch):
    monkeypatch.setitem(sys.modules, "anyio", None)
    assert seen(Run(scenario(A + hits(1))).play()) == [1]


def test_async_charts_run_in_virtual_time(scenario):
    text = "python: rules.py\nactors: [{chart: bot, name: a}]\n"
    text += "events: [{at: 1, to: a, send: nap}, {at: 2, to: a, send: nap}]"
    result = Run(scenario(text, rules_py=ASYNC)).play()
    assert (result["time"], result["actors"]["a"]["data"]) == (7201, {"naps": 2})


def test_async_work_from_a_library_that_turns_up_late(scenario, tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/late_bots.py").write_text(ASYNC)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    rules = "import late_bots\ndef setup(world):\n world.after_tick(lambda w: w.spawn(late_bots.bot, 'a'), every='90m')"
    run = Run(scenario("python: rules.py\nuntil: 170m\nevents: [{at: 91m, to: a, send: nap}]", rules_py=rules))
    assert not run.needs_loop and run.play()["actors"]["a"]["data"] == {"naps": 1}


def test_a_coroutine_that_holds_time_up_is_no_normal_end(scenario):
    rules = ASYNC.replace('me.sleep("1h")', "__import__('anyio').sleep_forever()")
    text = (
        "python: rules.py\nlimits: {stall_after: 10ms}\nactors: [{chart: bot}]\nevents: [{at: 1, to: '*', send: nap}]"
    )
    with pytest.raises(Stalled, match="held up"):
        Run(scenario(text, rules_py=rules)).play()


def test_live_gives_what_headless_gives(scenario):
    read = scenario(A.replace("10", "2000") + "until: 50ms\n" + hits(0, "10ms", "10.5ms", "50ms"))
    assert Run(read, live=True).play() == Run(read).play()


def test_a_run_can_be_handed_another_kind_of_world(scenario):
    class Other(World):
        pass

    read = scenario(A + hits(0, 1))
    run = Run(read, make_world=Other)
    assert type(run.world) is Other and run.play() == Run(read).play()


@pytest.mark.parametrize("tick", [0, 9, 10, 11, 20, 30])
def test_it_goes_on_from_a_snapshot_at_any_tick(scenario, tick):
    text = "rate: 10\nuntil: 3s\npython: rules.py\nactors: [{chart: unit.yaml, name: b}, {chart: unit.yaml, name: a}]\n"
    rules = "def setup(world):\n world.before_tick(lambda world: world['a'].send_nowait('alarm'), every=0.7)"
    read = scenario(text + hits(0, 1, 2, 3), rules_py=rules)
    first, second = Run(read), Run(read)
    first.world.step(tick)
    second.adopt(World.restore(first.world.snapshot(), read.charts, headless=True))
    assert second.play() == Run(read).play()


SWARM = """\
rate: 10
until: 2s
actors:
  - {chart: cell.yaml, name: left, count: 400, swarm: true, data: {risk: 0.05}}
  - {chart: cell.yaml, name: right, count: 400, swarm: true, data: {risk: 0.05}}
events: [{at: 1, to: left, set: {risk: 0}}, {at: 1, to: left, send: cure}]
"""
CELL = "data: {risk: 0.0}\nstates:\n well: {poll: {when: random.random() < risk, to: ill}}\n ill: {on: {cure: well}}"


def test_swarms(scenario):
    read = scenario(SWARM, cell_yaml=CELL)
    run = Run(read)
    series = RunSeries(run, ["left.risk", "max(risk)"], every=1)
    result = run.play(lambda: series.stop() or run.result())
    assert result["actors"]["left"] == {"states": ["well"], "data": {"count": 400, "counts": {"well": 400}}}
    ill = result["actors"]["right"]["data"]["counts"]["ill"]
    assert 210 < ill < 300
    last = list(series.history().table()[1])[-1]
    assert last == {"tick": 20, "time": 2, "well": 800 - ill, "ill": ill, "left.risk": 0, "max(risk)": 0.05}
    assert Run(read).play() == result and Run(read.vary(seed=1)).play()["digest"] != result["digest"]
    early = Run(read.vary(until=0.9)).play()["actors"]
    assert early["left"] != early["right"]
    assert Run(read.vary(sets=["right.risk=0"])).play()["actors"]["right"]["states"] == ["well"]


def rows_of(read, fields=(), every=None):
    run = Run(read)
    series = RunSeries(run, fields, every)
    result = run.play(lambda: series.stop() or run.result())
    assert result == Run(read).play(), "sampling changed the run"
    return list(series.history().table()[1])


def test_rows_cover_the_ticks_that_are_jumped_over(scenario):
    rows = rows_of(scenario(A + "events: [{at: 30m, to: a, send: nap}, {at: 100m, to: a, send: quit}]"), every=1200)
    assert [row["time"] / 60 for row in rows] == [0, 20, 40, 60, 80, 100]
    states = [next(name for name in ("idle", "asleep", "gone") if row[name]) for row in rows]
    assert states == ["idle", "idle", "asleep", "asleep", "asleep", "gone"]


@pytest.mark.parametrize(("end", "period"), [(3, 0.1), (400, 0.5), (86_400 * 365, 86_400)])
def test_the_period_fits_a_run_of_unknown_length(scenario, end, period):
    rows = rows_of(scenario(A + hits(1, 2, end)), ["a.hp"])
    assert [row["time"] for row in rows] == pytest.approx([n * period for n in range(round(end / period) + 1)])
    assert [row["a.hp"] for row in rows] == [100 - sum(at <= row["time"] for at in (1, 2, end)) for row in rows]


def test_fields(scenario):
    text = "until: 0\nactors: [{chart: unit.yaml, name: a, data: {hp: 10, label: odd}}, {chart: unit.yaml, count: 2}]"
    fields = ["hp", "sum(hp)", "min(unit-*.hp)", "each(unit-?.speed)", "a.label", "label", "brave"]
    assert dict(list(rows_of(scenario(text), fields)[0].items())[6:]) == {
        "hp": 70,
        "sum(hp)": 210,
        "min(unit-*.hp)": 100,
        "unit-0.speed": 1,
        "unit-1.speed": 1,
        "a.label": "odd",
        "brave": 0,
        "label=odd": 1,
        "label=plain": 2,
    }


def test_setup_and_measure_count_whatever_all_says(scenario):
    rules = """
__all__ = ["LIMIT"]
LIMIT = 3
def setup(world): world.shared.size = LIMIT
def measure(world): return vars(world.shared)
"""
    assert Run(scenario(A + "python: rules.py", rules_py=rules)).play()["measures"] == {"size": 3}


def test_the_finished_entities_of_a_swarm_stay_counted_as_actors_do(scenario):
    cell = "data: {hp: 1}\nstates: {up: {after: {1s: [{when: hp < 3, to: gone}]}}, gone: {final: true}}"
    run = Run(
        scenario("until: 2s\nactors: [{chart: a.yaml, swarm: true, count: 3, data: {hp: [1, 2, 3]}}]", a_yaml=cell)
    )
    assert run.counts() == {"up": 3}
    assert run.play(run.counts) == {"up": 1, "gone": 2}


def test_a_setup_that_runs_past_an_event_is_refused(scenario):
    rules = "def setup(world): world.step(seconds=1)"
    assert seen(Run(scenario(A + "python: rules.py\n" + hits(1, 2), rules_py=rules)).play()) == [1, 2]
    with pytest.raises(ChartError, match=r"scenario\.yaml:5: `setup` has run the world past this event"):
        Run(scenario(A + "python: rules.py\n" + hits(0.5, 2), rules_py=rules))


def test_a_swarm_takes_a_list_for_a_field_of_an_included_chart(scenario):
    files = {"a_yaml": "states: {left: {include: b.yaml}}", "b_yaml": "{data: {ammo: 1}, states: {armed: }}"}
    text = "until: 1s\nactors: [{chart: a.yaml, name: crowd, swarm: true, count: 2, data: {left: {ammo: %s}}}]"
    assert list(Run(scenario(text % [5, 6], **files)).world["crowd"].data.swarm.data.left.ammo) == [5, 6]
    with pytest.raises(ChartError, match=r"scenario\.yaml:2: 'ammo' has 3 values for 2 entities"):
        scenario(text % [5, 6, 7], **files)


NAPS = "rate: 10\nuntil: 2h\npython: rules.py\nevents: [{at: 1s, to: bot, send: nap}]"
NAPPER = ASYNC + "setup = lambda world: world.spawn(bot, 'bot')\n"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_run_plays_under_a_running_loop_as_in_a_script(scenario, backend):
    naps = scenario(NAPS, rules_py=NAPPER)

    async def cell():
        return Run(naps).play()

    result = anyio.run(cell, backend=backend)
    assert result == Run(naps).play() and result["actors"]["bot"]["data"] == {"naps": 1}


def test_an_error_leaves_a_run_under_a_running_loop_as_itself(scenario):
    async def cell():
        Run(scenario(NAPS, rules_py=NAPPER + "measure = lambda world: 1 / 0")).play()

    with pytest.raises(ZeroDivisionError):
        asyncio.run(cell())


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals")
def test_ctrl_c_ends_a_run_under_a_running_loop(scenario):
    run = Run(scenario(NAPS.replace("2h", "9999d"), rules_py=NAPPER + "bot.on_update(lambda me: None)"))
    main = threading.main_thread().ident
    run.world.after_tick(lambda world: world.tick == 5000 and signal.pthread_kill(main, signal.SIGINT))

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            run.play()

    before, loop = set(threading.enumerate()), asyncio.new_event_loop()
    loop.run_until_complete(cell())  # like a notebook, and unlike `asyncio.run`, this leaves Ctrl-C to the cell
    loop.close()
    assert run.interrupted and set(threading.enumerate()) <= before


@pytest.mark.parametrize("number", ["1e308", "10**400"])
def test_a_plot_leaves_out_a_number_that_no_axis_can_hold(scenario, tmp_path, number):
    rules = f"from fsm_actors import Chart\nsetup = lambda world: world.spawn(Chart('c'), 'a', dict(x={number}))"
    series = RunSeries(run := Run(scenario("until: 1s\npython: rules.py", rules_py=rules)), ["a.x"])
    run.play(series.stop)
    assert "a.x" in write_figure(tmp_path / "plot.svg", draw(series.history(), "title")).read_text()
