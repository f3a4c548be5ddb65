"""XState's import and export. tests/conformance/xstate.py compares both with XState itself, and records its results."""

import json
import warnings
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors import Chart, ChartError, FsmWarning, Livelock, Machine, Observer, World, load
from fsm_actors.chart.handles import model_of
from fsm_actors.cli import app
from fsm_actors.describe.diagrams import to_xstate
from tests.conformance.xstate_machines import RECORDED, Generator, bindings, checksum, trace
from tests.effort import scaled

TRACES = json.loads(RECORDED.read_text())
FOUR = {"predictableActionArguments": True}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(machine, name="m.json"):
    Path(name).write_text(json.dumps(machine, indent=1))
    return name


def command(*arguments, **options):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False, **options)


def started(machine, **names):
    """A machine whose states all log their entries and exits, and that log."""
    log = []

    def logging(name, state):
        notes = {key: {"type": "note", "params": sign + name} for key, sign in (("entry", "+"), ("exit", "-"))}
        return notes | state | {"states": {key: logging(key, inner) for key, inner in state.get("states", {}).items()}}

    names["note"] = lambda me, event, params: log.append(params)
    runner = Machine(Chart.from_dict({"id": "m", **logging("m", machine)}, names))
    log.clear()
    return runner, log


def faults(machine, names=None):
    with pytest.raises(ChartError) as caught:
        load(saved(machine), names)
    lines = Path("m.json").read_text().splitlines()
    return [(lines[fault.line - 1].strip(), fault.cause) for fault in caught.value.faults]


# What XState itself did with random machines


def recorded(key):
    made, (length, expected) = Generator(*map(int, reversed(key.split("/")))), TRACES[key]
    return made.machine, made.script[: length - 1], expected


@pytest.mark.parametrize(
    "keys",
    [
        *([key for key in TRACES if key[0] == version][: scaled(6)] for version in "45"),
        pytest.param(list(TRACES), marks=pytest.mark.long),
    ],
    ids=["4", "5", "all"],
)
def test_random_machines_do_what_they_did_in_xstate(keys):
    for key in keys:
        machine, script, expected = recorded(key)
        assert checksum(trace(machine, script)) == expected, key


class Watcher(Observer):
    def on_step(self, step):
        """With this, each step takes the engine's general way."""


@pytest.mark.parametrize("restoring", [False, True])
def test_an_observer_or_a_restore_before_each_step_changes_nothing(restoring):
    for name in [name for name in TRACES if name[2:] in ("1", "2", "3")]:
        (machine, script, expected), log, steps = recorded(name), [], []
        chart = Chart.from_dict(machine, bindings(log))
        runner = Machine(chart, timing="exact", observer=Watcher())
        for step in [None, *script]:
            if restoring:
                runner = Machine.restore(chart, json.loads(json.dumps(runner.snapshot())))
            if step is not None:
                runner.tick(step / 1000) if isinstance(step, int) else runner.send(step)
            states = [] if runner.finished else sorted(runner.states)
            steps.append({"states": states, "did": log[:], "n": runner.data.n})
            log.clear()
        assert checksum(steps) == expected, name


# The rules, one by one


@pytest.mark.parametrize(
    ("top", "transition", "expected"),
    [
        ({}, "p", "-a +a"),
        ({}, ".a", "-a +a"),
        ({}, "#m.p.b", "-a +b"),
        ({}, {"target": ".b", "reenter": True}, "-a -p +p +b"),
        ({}, "#m", "-a -p +m +p +a"),
        ({}, {"target": "#m", "reenter": True}, "-a -p -m +m +p +a"),
        (FOUR, "p", "-a -p +p +a"),
        (FOUR, ".a", ""),
        (FOUR, ".b", "-a +b"),
        (FOUR, "#m.p.b", "-a -p +p +b"),
        (FOUR, {"target": "#m.p.b", "internal": True}, "-a +b"),
        (FOUR, "#m", "-a -p -m +m +p +a"),
    ],
)
def test_what_a_transition_leaves(top, transition, expected):
    parent = {"initial": "a", "on": {"E": transition}, "states": {"a": {}, "b": {}}}
    runner, log = started(top | {"initial": "p", "states": {"p": parent}})
    runner.send("E")
    assert log == expected.split()


@pytest.mark.parametrize(
    ("top", "event", "expected"),
    [
        ({}, "FORTH", "-x -right -a -left +left +a +right +y"),
        (FOUR, "FORTH", "-x -a +a +y"),
        (FOUR, "BACK", "-a +b"),
        ({}, "BOTH", "-x -right -a -left +left +b +right +y"),
    ],
)
def test_a_target_in_another_region(top, event, expected):
    left = {"initial": "a", "states": {"a": {"on": {"FORTH": "#m.right.y"}}, "b": {}}}
    right = {"initial": "x", "states": {"x": {"on": {"BACK": "#m.left.b"}}, "y": {}}}
    on = {"BOTH": {"target": [".left.b", ".right.y"]}}
    runner, log = started(top | {"type": "parallel", "on": on, "states": {"left": left, "right": right}})
    runner.send(event)
    assert log == expected.split()


@pytest.mark.parametrize(
    ("event", "state"),
    [("a.b.c", "exact"), ("a.b.d", "long"), ("a", "short"), ("z", "any"), ("NO", "here"), ("NIL", "here")],
)
def test_the_most_exact_name_wins_and_a_forbidden_event_goes_no_further(event, state):
    on = {"*": "any", "a.*": "short", "a.b.*": "long", "a.b.c": "exact", "NO": {}, "NIL": None}
    states = {"here": {"on": on}} | {name: {} for name in ("any", "short", "long", "exact")}
    runner, _ = started({"initial": "here", "on": {"NO": ".any", "NIL": ".any"}, "states": states})
    runner.send(event)
    assert runner.states == [state]


def test_a_wildcard_takes_the_delay_of_a_state_around_it():
    parent = {"after": {"100": "late"}, "initial": "a", "states": {"a": {"on": {"*": "b"}}, "b": {}}}
    runner, _ = started({"initial": "p", "states": {"p": parent, "late": {}}})
    runner.tick(0.1)
    assert runner.states == ["p/b"]


@pytest.mark.parametrize(("top", "expected"), [({}, "A B C"), (FOUR, "A C B")])
def test_the_order_of_raised_events(top, expected):
    def on(name, *raised):
        return {"actions": [{"type": "note", "params": name}, *({"type": "xstate.raise", "event": e} for e in raised)]}

    runner, log = started(top | {"on": {"E": on("E", "A", "B"), "A": on("A", "C"), "B": on("B"), "C": on("C")}})
    runner.send("E")
    assert log[1:] == expected.split()


def test_always_rests_once_it_changes_nothing_but_only_in_version_5():
    def machine(guard):
        always = [{guard: "isLow", "actions": "add"}, {"target": ".b", "actions": {"type": "note", "params": "again"}}]
        return {"context": {"items": []}, "initial": "a", "always": always, "states": {"a": {}, "b": {}}}

    names = {"is_low": lambda me: len(me.data.items) < 3, "add": lambda me: me.data.items.append(0)}
    runner, log = started(machine("guard"), **names)
    runner.send("ANY")
    assert (runner.data.items, log) == ([0, 0, 0], ["-b", "again", "+b"])
    with pytest.raises(Livelock):
        started(machine("cond"), **names)
    assert "always-loop" not in command("check", saved({"id": "m", "always": {"actions": "log"}})).stdout


def test_version_4s_lists_its_empty_event_and_in():
    left = {
        "initial": "a",
        "states": {
            "a": {"on": [{"event": "E", "target": "b", "in": {"right": "y"}}, {"event": "*", "target": "a"}]},
            "b": {"on": {"": "c"}},
            "c": {"after": [{"delay": 250, "target": "a"}]},
        },
    }
    right = {"initial": "x", "states": {"x": {"on": {"E": "y"}}, "y": {}}}
    runner, _ = started({"type": "parallel", "states": {"left": left, "right": right}})
    seen = [(runner.send("E"), runner.states)[1], (runner.send("E"), runner.states)[1]]
    runner.tick(0.25)
    assert [*seen, runner.states] == [["left/a", "right/y"], ["left/c", "right/y"], ["left/a", "right/y"]]


def test_names_as_the_editor_writes_them():
    seen = []
    machine = {
        "id": "Order flow",
        "context": {"class": 1, "user-name": "x", "user_name": "y", "check": 0},
        "initial": "Yes/No",
        "states": {
            "Yes/No": {"on": {"Go on": {"target": "#Order flow.v1\\.0", "guard": "check", "actions": [], "meta": {}}}},
            "v1.0": {"entry": "Show HTMLPage!", "tags": "busy", "description": "Last", "meta": {"colour": "red"}},
        },
    }
    names = {"check": lambda: True, "show_html_page": lambda me, event: seen.append((event.type, me.meta))}
    runner = Machine(load(saved(machine), names))
    assert runner.states == ["Yes|No"]
    assert (runner.data.class_, runner.data.user_name, runner.data.user_name_) == (1, "y", "x")
    runner.send("Go on")
    assert seen == [("Go on", {"description": "Last", "tags": ["busy"], "colour": "red"})]


def test_a_star_in_the_name_of_a_state_is_no_wildcard():
    step = {"initial": "end", "onDone": "next", "states": {"end": {"type": "final"}}}
    assert started({"initial": "Step*", "states": {"Step*": step, "next": {}}})[0].states == ["next"]


def test_the_actions_of_xstate_itself():
    later = {"type": "xstate.raise", "params": {"event": {"type": "RING", "n": 2}, "delay": "PAUSE", "id": "bell"}}
    on = {
        "SET": {"actions": [later, {"type": "xstate.assign", "params": {"assignment": {"armed": [True]}}}]},
        "OFF": {"actions": {"type": "xstate.cancel", "sendId": "bell"}},
        "RING": {"actions": "ring"},
    }
    rung = []
    runner, _ = started({"on": on}, PAUSE=lambda me: 2000, ring=lambda me, event: rung.append((me.now, event.n)))
    for event in ("SET", "OFF", "SET", "NONE", "NONE"):
        runner.send(event)
        runner.tick(1)
    assert (rung, runner.data.armed) == ([(4, 2)], [True])


# Invoked work


def invoking(src, **more):
    ends = {"onDone": {"target": "good", "actions": "keep"}, "onError": {"target": "bad", "actions": "keep"}}
    busy = {"invoke": {"src": src, "id": "job", **ends, **more}, "on": {"LEAVE": "idle"}}
    states = {"busy": busy, "good": {}, "bad": {}, "idle": {"on": {"AGAIN": "busy"}}}
    return {"id": "m", "context": {"got": None}, "initial": "busy", "states": states}


def keep(me, event):
    me.data.got = {name: str(value) for name, value in vars(event).items() if name != "actorId"}


async def halve(me, given):
    await me.sleep(1)
    return 1 / given["n"]


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("machine", "state", "got"),
    [
        (invoking("halve", input={"n": 2}), "good", {"output": "0.5"}),
        (invoking("halve", input={"n": 0}), "bad", {"error": "division by zero"}),
        (invoking({"type": "halve", "n": 2}) | FOUR, "good", {"data": "0.5"}),
        (invoking("halve", data={"n": 0}), "bad", {"data": "division by zero"}),
        (invoking("plain"), "good", {"output": "7"}),
    ],
)
async def test_invoked_functions(machine, state, got):
    async with World(headless=True) as world:
        ref = world.spawn(load(saved(machine), {"halve": halve, "keep": keep, "plain": lambda: 7}))
        await world.run(2)
        assert (ref.states, ref.data.got) == ([state], got)


@pytest.mark.asyncio
@pytest.mark.parametrize("on_error", [[], {"guard": "never", "target": "bad"}])
async def test_an_error_that_no_transition_takes_is_the_actors_failure(on_error):
    machine = invoking("halve", input={"n": 0}, onError=on_error)
    chart = load(saved(machine), {"halve": halve, "keep": keep, "never": lambda: False})
    async with World(headless=True) as world:
        ref = world.spawn(chart, on_error="stop")
        await world.run(2)
        assert (ref.alive, type(ref.error)) == (False, ZeroDivisionError)


def with_child(n):
    told = {"type": "xstate.sendParent", "event": {"type": "HEARD"}}
    child = {
        "id": "child",
        "context": {"n": 5},
        "output": "all done",
        "initial": "a",
        "states": {"a": {"on": {"GO": {"target": "z", "actions": ["divide", told]}}}, "z": {"type": "final"}},
    }
    machine = invoking("child", input={"n": n, "other": 1})
    machine["on"] = {
        "PASS": {"actions": {"type": "xstate.sendTo", "params": {"to": "job", "event": "GO"}}},
        "HEARD": {},
    }
    return load(saved(machine), {"keep": keep, "child": Chart.from_dict(child, {"divide": lambda me: 1 / me.data.n})})


@pytest.mark.parametrize(
    ("n", "state", "got"), [(1, "good", {"output": "all done"}), (0, "bad", {"error": "division by zero"})]
)
def test_an_invoked_chart_is_a_child_for_as_long_as_its_state_lasts(n, state, got):
    chart = with_child(n)
    with World(headless=True) as world:
        ref = world.spawn(chart, "parent")
        for event, actors in (("LEAVE", 1), ("AGAIN", 2)):
            ref.send_nowait(event)
            world.settle()
            assert len(world.actors) == actors
        mark = world.checkpoint()
        for _ in range(2):
            ref.send_nowait("PASS")
            world.settle()
            assert (ref.states, ref.data.got, len(world.actors), world.stats.unhandled) == ([state], got, 1, 0)
            world.rewind(mark)
        snapshot = json.loads(json.dumps(world.snapshot()))
    with World.restore(snapshot, [chart, model_of(chart).spec.bindings["child"]], headless=True) as world:
        world["parent"].send_nowait("PASS")
        world.settle()
        assert world["parent"].states == [state]
    assert exported(chart)[0]["states"]["busy"]["invoke"][0]["onError"] == [{"target": "bad", "actions": ["keep"]}]


def test_the_input_of_an_invoked_chart_reaches_fields_that_were_renamed():
    context = {"from": 0, "user-name": 0, "user_name": 0}
    child = Chart.from_dict({"id": "child", "context": context})
    machine = invoking("child", input={"from": 1, "user-name": 2, "user_name": 3, "other": 4})
    world = World(headless=True)
    world.spawn(load(saved(machine), {"keep": keep, "child": child}))
    world.settle()
    data = list(world.actors)[1].data
    assert (data.from_, data.user_name_, data.user_name) == (1, 2, 3)


@pytest.mark.asyncio
async def test_a_reload_keeps_the_delay_that_is_running():
    def chart(target):
        machine = invoking("halve", input={"n": 1})
        machine["states"]["busy"]["after"] = {"SOON": target}
        return load(saved(machine), {"halve": halve, "keep": keep, "SOON": lambda: 500})

    async with World(headless=True) as world:
        ref = world.spawn(chart("bad"))
        await world.run(0.4)
        world.reload(chart("idle"))
        await world.run(0.1)
        assert ref.states == ["idle"]


# Telling the file's kind, and refusing


def test_a_file_that_is_valid_in_both_formats_stays_a_chart_file_with_a_warning():
    machine = {"initial": "lit", "states": {"lit": {"after": {"500": "dark"}}, "dark": {"on": {"PRESS": "lit"}}}}
    with pytest.warns(FsmWarning, match=r'm\.json:6: .*"500" is seconds.*add an "id"'):
        lamps = [Machine(load(saved(machine)))]
    with warnings.catch_warnings(action="error"):
        lamps += [Machine(load(saved(top | machine))) for top in ({"chart": "m"}, {"id": "m"})]
    for lamp in lamps:
        lamp.tick(0.5)
    assert [lamp.states for lamp in lamps] == [["lit"], ["lit"], ["dark"]]


def test_a_slip_in_a_chart_file_is_not_taken_for_xstate():
    states = {"a": {"on": {"go": {"target": "a.b", "when": "true"}}}, "a.b": {"final": True}}
    assert "a rule has no key 'target'" in faults({"initial": "a", "states": states})[0][1]
    assert Machine(load(saved({"initial": "a.b", "states": {"a.b": {"on": {"go": "#1"}}, "#1": {}}}))).is_in("a.b")


@pytest.mark.parametrize(
    ("state", "line", "cause"),
    [
        ({"activities": ["beep"]}, '"activities": [', "XState's `activities` is not supported"),
        ({"invoke": {"src": "go", "onSnapshot": "a"}}, '"onSnapshot": "a"', "XState's `onSnapshot` is not supported"),
        ({"entry": "xstate.choose"}, '"entry": "xstate.choose"', "'xstate.choose' is not supported"),
        ({"entry": {"type": "xstate.log", "expr": "{{a + 1}}"}}, '"entry": {', "holds JavaScript"),
        ({"entry": [None]}, "null", "was a function, which JSON cannot hold"),
        ({"entry": "gone"}, '"entry": "gone"', "nothing is bound to XState's action 'gone'"),
        ({"entry": "halve"}, '"entry": "halve"', "is async"),
        ({"entry": "many"}, '"entry": "many"', "takes 4 parameters, but it is given (me, event, params)"),
        ({"after": {"-1": "a"}}, '"-1": "a"', "0 or more milliseconds"),
        ({"states": {"b": {}}}, '"a": {', "has states but no `initial`"),
        ({"type": "parallel", "states": {"b": {"type": "final"}}}, '"b": {', "a region that is itself final"),
        (
            {"initial": {"target": "b", "actions": "go"}, "states": {"b": {}}},
            '"actions": "go"',
            "`actions` in `initial`",
        ),
        ({"initial": "b", "on": {"E": "b"}, "states": {"b": {}}}, '"E": "b"', "write '.b'"),
        ({"on": {"E": "#nn"}}, '"E": "#nn"', "there is no state with the id 'nn'"),
        ({"on": {"E": {"guard": "go", "reenter": True, "cond": "go"}}}, '"cond": "go"', "`cond` belongs to XState 4"),
        ({"type": "paralel"}, '"type": "paralel"', "did you mean 'parallel'?"),
        ({"enrty": "go"}, '"enrty": "go"', "did you mean 'entry'?"),
        ({"id": "m"}, '"id": "m"', "the id 'm' is that of 'm' too"),
    ],
)
def test_each_refusal_names_its_cause_and_line(state, line, cause):
    names = {"go": lambda: None, "halve": halve, "many": lambda a, b, c, d: None}
    ((at, said),) = faults({"id": "m", "initial": "a", "states": {"a": state}}, names)
    assert (at, cause in said) == (line, True), said


def test_javascript_the_derived_definition_and_swarms_are_refused():
    for name in ("m.ts", "pasted.json"):
        Path(name).write_text('import { createMachine } from "xstate";\nexport const m = createMachine({id: "m"});')
        with pytest.raises(ChartError, match="this is JavaScript for XState"):
            load(name)
    assert "machine.config" in faults({"id": "m", "order": -1, "transitions": [], "states": {}})[0][1]
    with pytest.raises(ChartError, match="a swarm does not keep XState's rules"):
        pytest.importorskip("fsm_actors.swarm").Swarm(load(saved({"id": "m", "initial": "a", "states": {"a": {}}})), 2)


def test_a_chart_file_can_include_a_machine():
    job = {"initial": "a", "onDone": "z", "states": {"a": {"on": {"E": "b"}}, "b": {"type": "final"}}}
    saved({"id": "m", "initial": "job", "states": {"job": job, "z": {"type": "final"}}})
    Path("outer.yaml").write_text("states:\n  inner: {include: m.json, done: after}\n  after: {}\n")
    runner = Machine(load("outer.yaml"))
    runner.send("E")
    assert runner.states == ["after"]


# The commands


def test_check_and_draw_need_no_bindings():
    machine = invoking("fetchPrice")
    machine["states"]["lost"] = {"type": "final"}
    report = command("check", saved(machine)).stdout
    assert "add 'fetch_price' to the bindings [unbound]" in report
    assert "nothing leads to 'lost'" in report
    picture = command("draw", "m.json").stdout
    assert "fetchPrice done / keep" in picture
    assert "xstate" not in picture


def test_play_run_and_replay():
    saved(invoking("halve", input={"n": 4}))
    code = "async def halve(me, given): await me.sleep(1); return 1 / given['n']\n"
    Path("rules.py").write_text(code + "def keep(me, event): me.data.got = event.output\n")
    assert "got=0.25" in command("play", "m.json", "--bindings", "rules.py", input="tick 2s\n").stdout
    Path("s.yaml").write_text("python: rules.py\nuntil: 2s\nactors: [{chart: m.json}]\n")
    assert "good" in command("run", "s.yaml", "--record", "r.db").stdout
    assert "It agrees with the recording" in command("replay", "r.db", "--python", "rules.py").stdout


# The export


def exported(chart):
    text, notes = to_xstate.write(model_of(chart))
    return json.loads(text), [note.cause for note in notes]


def test_the_export_of_a_chart_file():
    Path("door.yaml").write_text(
        """
data: {n: 0}
on: {reset: shut}
states:
  shut: {enter: n += 1, on: {open: {when: n < 3, to: v1.0/wide}, knock: shut}}
  v1.0: {after: {1.5s: shut}, done: shut, states: {wide: {}, end: {final: true}, past: {history: deep}}}
"""
    )
    result = command("draw", "door.yaml", "--out", "door.json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(Path("door.json").read_text()) == {
        "id": "door",
        "context": {"n": 0},
        "initial": "shut",
        "on": {"reset": [{"target": ".shut"}]},
        "states": {
            "shut": {
                "entry": [{"type": "n += 1"}],
                "on": {
                    "open": [{"target": "#door-2.wide", "guard": {"type": "n < 3"}}],
                    "knock": [{"target": "shut", "reenter": True}],
                },
            },
            "v1.0": {
                "id": "door-2",
                "initial": "wide",
                "after": {"1500": [{"target": "#door.shut"}]},
                "onDone": [{"target": "#door.shut"}],
                "states": {"wide": {}, "end": {"type": "final"}, "past": {"type": "history", "history": "deep"}},
            },
        },
    }


@pytest.mark.parametrize(
    ("state", "note"),
    [
        ({"poll": "b"}, "`poll` has no counterpart"),
        ({"every": {"2s": "b"}}, "`every 2s` has no counterpart"),
        ({"on": {"go": {"push": "b"}}}, "`go` is a `push`"),
        ({"on": {"go": {"to": "b", "priority": 1}}}, "`go` has a `priority`"),
        ({"on": {"go": "/other/y"}}, "`go` leaves what is inside 'other', but in XState all that is inside '/'"),
        ({"on": {"*": "a", "go": "b"}}, "`go` is asked before the wildcard"),
        ({"on": {"error.execution": "b"}}, "is not an event that XState raises"),
        ({"defer": "go"}, "cannot `defer` 'go'"),
        ({"update": "log(1)"}, "XState has no `update`"),
        ({"initial": "q", "states": {"p": {"states": {"o": {}, "q": {}}}}}, "`initial` can only name a child"),
    ],
)
def test_the_export_says_what_it_cannot_express(state, note):
    regions = {"one": {"states": {"a": state, "b": {}}}, "other": {"states": {"x": {}, "y": {}}}}
    result = command("draw", saved({"chart": "c", "parallel": True, "states": regions}), "--format", "xstate")
    (line,) = result.stderr.splitlines()
    assert line.startswith("note: m.json:")
    assert note in line
    assert note in result.stdout


def test_a_machine_comes_back_from_its_export_unchanged():
    for key in [key for key in TRACES if key[0] == "5"][:3]:
        machine, script, expected = recorded(key)
        again, _ = exported(Chart.from_dict(machine, bindings([])))
        assert checksum(trace(again, script)) == expected, key
