"""The send form refuses a mistake by its name, and leaves the world as it was."""

import json
from dataclasses import dataclass
from functools import partial

import attrs
import pydantic
import pytest

from fsm_actors import Chart, World, load
from fsm_actors.api.world import monitor_of
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector import sending
from tests.inspector.worlds import guard, guards, inspected

pytestmark = pytest.mark.asyncio


async def check(world, refused, sent, actor=0):
    """`refused` has lines as they are typed, each with some words of its refusal. All in `sent` must get through."""
    before = world.digest()
    async with inspected(world) as ask:
        for line, words in refused.items():
            event, _, fields = line.partition(" ")
            assert words in (await ask("send", actor=actor, event=event, fields=fields)).get("refused", ""), line
        assert world.digest() == before
        for line in sent:
            event, _, fields = line.partition(" ")
            assert await ask("send", actor=actor, event=event, fields=fields) == {}, line
        view = await ask.step(1, actor=actor)
    assert view["errors"] == []
    return {name: value for name, value, _ in view["actor"]["data"]}


def world_of(chart):
    world = World(headless=True)
    world.spawn(chart, "one")
    return world


MISTAKES = {
    "hit damge=500": "needs the field 'damage', not 'damge'",
    "hit": "needs the field 'damage'",
    "hit damage=1 damge=2": "reads the field 'damge'; did you mean 'damage'?",
    "hit damage=lots": "'damage' of the event 'hit' does not fit: the chart uses it as a number",
    "hit damage=None": "as a number",
    "hit damage=[1]": "as a number",
    "hti damage=1": "no rule for the event 'hti'; did you mean 'hit'?",
}


async def test_mistakes_in_an_event_for_expressions():
    more = {"meet who=@guard-9": "'who' refers to 'guard-9', but there is no such actor", "meet who=@": "no such"}
    more["meet who=3"] = "takes ref"
    data = await check(guards(), MISTAKES | more, ["hit damage=3", "noise", "meet who='@me'"])
    assert (data["hp"], data["friend"]) == ("97", "'@me'")


USES = [
    *("hp -= event.v", "x = 2 * event.v + 1", "hp = min(event.v, 5)", "name += event.v", "if 0 < event.v < 5: hp = 0"),
    *("tags.add(event.v)", "if event.v in tags: hp = 1", "if 'a' in event.v: hp = 1", "send(event.v, 'go')"),
    *("x = event.v.x", "x = event.v[0]", "hp = len(event.v)", "x = float(event.v)", "x = event.v.data.x", "delay"),
]


@pytest.mark.parametrize("use", USES)
async def test_a_value_is_refused_just_if_the_chart_would_fail_on_it(use):
    states = {"s": {"on": {"e": "t" if use == "delay" else {"do": use}}}, "t": {"after": {"event.v": "s"}}}
    data = {"data": {"hp": 1, "x": 0.0, "name": ""}, "fields": {"tags": "set"}}
    chart = Chart.from_dict({"chart": "c", **data, "states": states})
    for text in "1", "2.5", "lots", "[1]", "{'x': 1}", "@one":
        world = world_of(chart)
        fields = sending.fields_in(f"v={text}", monitor_of(world))
        refused = raises(partial(sending.Addressee(actor_of(world["one"]), None).event, "e", fields, checked=True))
        world["one"].send_nowait("e", **fields)
        assert refused == raises(world.settle), text


def raises(call):
    try:
        call()
    except Exception:
        return True
    return False


@pytest.mark.parametrize("actor", [0, "0.1"])
async def test_mistakes_in_an_event_for_a_swarm_or_a_member(actor):
    world = World(headless=True)
    rules = {"hit": {"do": "hp -= event.damage"}}
    swarm = Swarm(Chart.from_dict({"chart": "ant", "data": {"hp": 9}, "states": {"alive": {"on": rules}}}), 3)
    swarm.attach(world, "ants")
    await check(world, MISTAKES, ["hit damage=2"], actor)
    assert swarm.data.hp.tolist() == ([7, 7, 7] if actor == 0 else [9, 7, 9])


@dataclass
class Health:
    hp: int = 100


def wound(data, blow):
    amount = blow.damage
    data.hp = max(0, data.hp - amount)


async def test_python_is_read_through_helpers_and_locals_and_is_not_run():
    chart, calls = Chart("knight", data=Health), []

    @chart.handle("hit")
    def hit(me, event):
        calls.append(event)
        wound(me.data, event)

    @chart.handle("heal")
    def heal(me, event):
        me.data.hp += 1
        if "by" in event:
            me.data.hp += event["by"] - 1

    @chart.handle("log")
    def log(me, event):
        print(vars(event))

    mistakes = {line: words for line, words in MISTAKES.items() if "damge=2" not in line} | {"heal bye=1": "'by'"}
    data = await check(world_of(chart), mistakes, ["hit damage=5", "heal", "heal by=2", "log any=1"])
    assert (data["hp"], len(calls)) == ("98", 1)


async def test_the_fields_that_count_are_those_of_the_active_states_and_of_the_hooks_on_the_way():
    states = {
        "shut": {"on": {"turn": "open"}},
        "open": {"enter": "angle = event.to", "on": {"turn": {"do": "note = event.note"}}},
    }
    chart = Chart.from_dict({"chart": "valve", "data": {"angle": 0.0, "note": ""}, "states": states})
    world = world_of(chart)
    await check(world, {"turn": "needs the field 'to'", "turn to=wide": "takes float"}, ["turn to=1"])
    await check(world, {"turn to=1": "needs the field 'note'", "turn note=1": "takes text"}, ["turn note=stiff"])


async def test_the_args_of_a_push_are_checked_against_the_included_chart():
    walk, chart = Chart.from_dict({"chart": "walk", "data": {"goal": 0.0}, "states": {"going": {}}}), Chart("dog")
    chart.state("idle").on("fetch", push=chart.include(walk, "walk"), args={"goal": "event.at"})
    data = await check(world_of(chart), {"fetch": "'at'", "fetch at=far": "'goal' takes float"}, ["fetch at=3"])
    assert data["walk.goal"] == "3.0"


def hit_classes():
    class Hit(pydantic.BaseModel):
        damage: int

    fields = {"__annotations__": {"damage": int}}
    return [Hit, attrs.define(type("Hit", (), dict(fields))), dataclass(type("Hit", (), dict(fields)))]


@pytest.mark.parametrize("cls", hit_classes(), ids=["pydantic", "attrs", "dataclass"])
async def test_an_event_with_a_class_is_an_instance_of_it(cls):
    chart, heard = Chart("knight"), []
    chart.handle(cls)(lambda me, event: heard.append(event))
    mistakes = {"Hit damge=5": "needs the field 'damage', not 'damge'", "Hit damage=lots": "'damage' takes int"}
    await check(world_of(chart), mistakes | {"Hit damage=1 x=2": "no field 'x'"}, ["Hit damage=5"])
    assert heard == [cls(damage=5)]


async def test_the_bindings_of_an_xstate_machine_are_read(tmp_path):
    def keep_coins(me, event):
        me.data.coins += event.coins

    machine = {"id": "gate", "context": {"coins": 0}, "on": {"PAY": {"actions": "Keep coins"}}}
    (path := tmp_path / "gate.json").write_text(json.dumps(machine | {"initial": "shut", "states": {"shut": {}}}))
    world = world_of(load(path, {"keep_coins": keep_coins}))
    mistakes = {"PAY coin=1": "'coins', not 'coin'", "PAY coins=two": "a number", "pay": "did you mean 'PAY'?"}
    assert (await check(world, mistakes, ["PAY coins=2"]))["coins"] == "2"


async def test_what_is_only_doubted_can_be_sent_anyway():
    world = world_of(guard())
    async with inspected(world) as ask:
        assert (await ask("send", actor=0, event="eh"))["doubt"]
        assert await ask("send", actor=0, event="eh", anyway=True) == {}
        assert "doubt" not in await ask("send", actor=0, event="meet", fields="who=@nobody", anyway=True)
        assert (await ask.step(1))["stats"]["unhandled"] == 1
