"""Events a second on a flat and a nested chart, and the cost of starting an entity of the nested one.

Flat: `toggle` swaps two states. Nested: a body with legs and hands, under a cycle of four events that
enters six states. Every state's enter hook adds 1 to a count. The size is the number of events in a
batch, or of entities started.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.common import Batch, check
from fsm_actors import Chart, Context, Machine, World

FLAT = ("toggle",) * 4, 4
NESTED = ("sprint", "jump", "land", "swap"), 6
FIRST_ENTERS = 7


@dataclass
class Tally:
    count: int = 0


def _drive(
    size: int, cycle: tuple[tuple[str, ...], int], send: Callable[[str], Any], count: Callable[[], int]
) -> Batch:
    events = cycle[0] * (size // 4)

    def batch() -> int:
        before = count()
        for event in events:
            send(event)
        check(count() - before, size // 4 * cycle[1])
        return len(events)

    return batch


def _starting(size: int, starter: Callable[[], tuple[Callable[[], Any], Callable[[Any], int]]]) -> Batch:
    """`starter` gives a function that starts one entity, and one that reads its count."""

    def batch() -> int:
        start, count = starter()
        batch.kept = entities = [start() for _ in range(size)]  # type: ignore[attr-defined]
        check(count(entities[-1]), FIRST_ENTERS)
        return size

    return batch


# fsm_actors


def _entered(me: Context[Tally]) -> None:
    me.data.count += 1


def _flat_chart() -> Chart[Tally]:
    chart = Chart("flat", data=Tally)
    off, on = chart.state("off"), chart.state("on")
    off.on("toggle", to=on).on_enter(_entered)
    on.on("toggle", to=off).on_enter(_entered)
    return chart


def nested_chart(spare_states: int = 0) -> Chart[Tally]:
    chart = Chart("nested", data=Tally)
    body = chart.state("body", parallel=True)
    legs, hands = body.state("legs"), body.state("hands")
    ground, air = legs.state("ground"), legs.state("air")
    moving = ground.state("moving")
    walk, run = moving.state("walk"), moving.state("run")
    empty, gun = hands.state("empty"), hands.state("gun")
    walk.on("sprint", to=run)
    ground.on("jump", to=air)
    air.on("land", to=ground)
    empty.on("swap", to=gun)
    gun.on("swap", to=empty)
    for state in (body, legs, hands, ground, air, moving, walk, run, empty, gun):
        state.on_enter(_entered)
    for number in range(spare_states):
        moving.state(f"spare-{number}").on("sprint", to=run)
    return chart


def _state(states: dict[str, Any] | None = None, parallel: bool = False, **on: str) -> dict[str, Any]:
    return {"enter": "count += 1", "on": on, **({"states": states, "parallel": parallel} if states else {})}


def _machine(size: int, cycle: tuple[tuple[str, ...], int], chart: Chart[Any]) -> Batch:
    machine = Machine(chart)
    return _drive(size, cycle, machine.send, lambda: machine.data.count)


def flat_ours(size: int) -> Batch:
    return _machine(size, FLAT, _flat_chart())


def flat_file(size: int) -> Batch:
    states = {"off": _state(toggle="on"), "on": _state(toggle="off")}
    return _machine(size, FLAT, Chart.from_dict({"chart": "flat", "data": {"count": 0}, "states": states}))


def nested_ours(size: int) -> Batch:
    return _machine(size, NESTED, nested_chart())


def nested_file(size: int) -> Batch:
    ground = _state({"moving": _state({"walk": _state(sprint="run"), "run": _state()})}, jump="air")
    legs = _state({"ground": ground, "air": _state(land="ground")})
    hands = _state({"empty": _state(swap="gun"), "gun": _state(swap="empty")})
    states = {"body": _state({"legs": legs, "hands": hands}, parallel=True)}
    return _machine(size, NESTED, Chart.from_dict({"chart": "nested", "data": {"count": 0}, "states": states}))


def _regions(size: int, regions: int) -> Batch:
    import random

    chart = Chart("regions", data=Tally, parallel=True)
    for number in range(regions):
        region = chart.state(f"r{number}")
        region.state("off").on(f"e{number}", to="on").on_enter(_entered)
        region.state("on").on(f"e{number}", to="off").on_enter(_entered)
    machine = Machine(chart)
    events = tuple(random.Random(1).choices([f"e{number}" for number in range(regions)], k=size))

    def batch() -> int:
        before = machine.data.count
        for event in events:
            machine.send(event)
        check(machine.data.count - before, size)
        return size

    return batch


def regions_30(size: int) -> Batch:
    return _regions(size, 30)


def regions_1(size: int) -> Batch:
    return _regions(size, 1)


def spawn_ours(size: int, spare_states: int = 0) -> Batch:
    chart = nested_chart(spare_states)

    def starter() -> Any:
        world = World(headless=True)
        return lambda: world.spawn(chart), lambda ref: ref.data.count

    return _starting(size, starter)


def spawn_large_chart(size: int) -> Batch:
    return spawn_ours(size, spare_states=10_000)


# transitions


class _Model:
    count = 0
    trigger: Callable[[str], bool]

    def entered(self) -> None:
        self.count += 1


def flat_transitions(size: int) -> Batch:
    from transitions import Machine as Peer

    model = _Model()
    states = [{"name": name, "on_enter": "entered"} for name in ("off", "on")]
    moves = [["toggle", "off", "on"], ["toggle", "on", "off"]]
    Peer(model, states, "off", moves, auto_transitions=False)
    return _drive(size, FLAT, model.trigger, lambda: model.count)


def _hierarchical() -> Any:
    from transitions.extensions import HierarchicalMachine

    def state(name: str, *children: dict[str, Any], moves: tuple[list[str], ...] = ()) -> dict[str, Any]:
        inner = {"children": list(children), "initial": children[0]["name"]} if children else {}
        return {"name": name, "on_enter": "entered", "transitions": list(moves), **inner}

    moving = state("moving", state("walk"), state("run"), moves=(["sprint", "walk", "run"],))
    legs = state(
        "legs", state("ground", moving), state("air"), moves=(["jump", "ground", "air"], ["land", "air", "ground"])
    )
    hands = state("hands", state("empty"), state("gun"), moves=(["swap", "empty", "gun"], ["swap", "gun", "empty"]))
    body = {"name": "body", "on_enter": "entered", "parallel": [legs, hands]}
    return HierarchicalMachine(None, [body], "body", auto_transitions=False)


def nested_transitions(size: int) -> Batch:
    model = _Model()
    _hierarchical().add_model(model)
    return _drive(size, NESTED, model.trigger, lambda: model.count)


def spawn_transitions(size: int) -> Batch:
    machines = [_hierarchical() for _ in range(64)]
    fresh = itertools.cycle(machines)

    def starter() -> Any:
        machine = next(fresh)
        machine.models.clear()

        def start() -> _Model:
            machine.add_model(model := _Model())
            return model

        # It runs no hook for the first states, so look at those instead.
        return start, lambda model: FIRST_ENTERS * (len(model.state) == 2)

    return _starting(size, starter)


# python-statemachine


def _statemachines() -> tuple[Any, Any]:
    from statemachine import State, StateChart

    class Counting:
        count = 0

        def on_enter_state(self) -> None:
            self.count += 1

    class Flat(Counting, StateChart):
        off, on = State(initial=True), State()
        toggle = off.to(on) | on.to(off)

    class Nested(Counting, StateChart):
        class body(State.Parallel):
            class legs(State.Compound):
                class ground(State.Compound):
                    class moving(State.Compound):
                        walk, run = State(initial=True), State()
                        sprint = walk.to(run)

                air = State()
                jump, land = ground.to(air), air.to(ground)

            class hands(State.Compound):
                empty, gun = State(initial=True), State()
                swap = empty.to(gun) | gun.to(empty)

    return Flat, Nested


def flat_statemachine(size: int) -> Batch:
    machine = _statemachines()[0]()
    return _drive(size, FLAT, machine.send, lambda: machine.count)


def nested_statemachine(size: int) -> Batch:
    machine = _statemachines()[1]()
    return _drive(size, NESTED, machine.send, lambda: machine.count)


def spawn_statemachine(size: int) -> Batch:
    nested = _statemachines()[1]
    return _starting(size, lambda: (nested, lambda machine: machine.count))


# sismic


def _sismic(nested: bool) -> Callable[[], Any]:
    import json

    from sismic.interpreter import Interpreter
    from sismic.io import import_from_yaml

    def state(name: str, *children: dict[str, Any], **on: str) -> dict[str, Any]:
        inner = {"states": list(children), "initial": children[0]["name"]} if children else {}
        moves = [{"event": event, "target": target} for event, target in on.items()]
        return {"name": name, "on entry": "count += 1", "transitions": moves, **inner}

    if nested:
        ground = state("ground", state("moving", state("walk", sprint="run"), state("run")), jump="air")
        legs = state("legs", ground, state("air", land="ground"))
        hands = state("hands", state("empty", swap="gun"), state("gun", swap="empty"))
        root = {"name": "body", "on entry": "count += 1", "parallel states": [legs, hands]}
    else:
        root = state("root", state("off", toggle="on"), state("on", toggle="off"))
    chart = import_from_yaml(json.dumps({"statechart": {"name": "peer", "preamble": "count = 0", "root state": root}}))

    def start() -> Any:
        interpreter = Interpreter(chart, ignore_contract=True)
        interpreter.execute_once()
        return interpreter

    return start


def _drive_sismic(size: int, cycle: tuple[tuple[str, ...], int]) -> Batch:
    peer = _sismic(cycle is NESTED)()
    return _drive(size, cycle, lambda event: peer.queue(event).execute_once(), lambda: peer.context["count"])


def flat_sismic(size: int) -> Batch:
    return _drive_sismic(size, FLAT)


def nested_sismic(size: int) -> Batch:
    return _drive_sismic(size, NESTED)


def spawn_sismic(size: int) -> Batch:
    start = _sismic(nested=True)
    return _starting(size, lambda: (start, lambda peer: peer.context["count"]))
