"""A swarm shows the user's chart, and each member shows as an actor of that chart would."""

import pytest

from fsm_actors import World
from fsm_actors.swarm import Swarm
from tests.inspector.worlds import guard, inspected

pytestmark = pytest.mark.asyncio


def colony(timing="tick"):
    """A swarm of four, and then an actor, of which `ants[1]` and the actor look round while they walk."""
    world, chart = World(rate=10, headless=True, timing=timing), guard(for_swarm=True)
    swarm = Swarm(chart, 4, timing=timing)
    swarm.attach(world, "ants")
    twin = world.spawn(chart, "twin")
    for event, ticks in ("go", 30), ("noise", 5):
        swarm[[1]].send(event), twin.send_nowait(event)
        world.step(ticks)
    return world, swarm


@pytest.mark.parametrize("timing", ["tick", "exact"])
async def test_a_member_shows_what_an_actor_would(timing):
    world, _ = colony(timing)
    async with inspected(world) as ask:
        member, twin = [(await ask("view", actor=one))["actor"] for one in ("0.1", 1)]
        assert ["actor" in await ask("view", actor=one) for one in ("0.4", "1.0", "7.0")] == [False] * 3
    assert (member["name"], member["member_of"], len(member["timers"])) == ("ants[1]", [0, "ants"], 2)
    for key in "chart", "active", "paused", "data", "stacks", "timers", "status":
        assert member[key] == twin[key], key
    assert member.keys() >= twin.keys() - {"failed_in", "ended_at"}


async def test_a_swarm_shows_the_users_chart_its_counts_and_the_events_that_it_passed_on():
    world, _ = colony()
    async with inspected(world) as ask:
        await ask("view", actor=0)
        await ask("send", actor=0, event="meet", fields="who=@ants[2]")
        swarm = (await ask.step(1, actor=0))["actor"]
        chart = await ask("chart", chart=swarm["chart"])
        assert ["friend", "@ants[2]", "0.2"] in (await ask("view", actor="0.3"))["actor"]["data"]
    assert [chart["states"][index]["name"] for index in swarm["active"]] == ["guard", "idle", "looking"]
    assert {name: value for name, value, _ in swarm["data"]} == {
        "members": "4",
        "finished": "0",
        "in idle": "3",
        "in looking": "1",
    }
    assert [(step["kind"], step["cause"]) for step in swarm["steps"]] == [("passed", "meet who=@ants[2]")]


async def test_members_are_listed_after_the_actors_and_searched():
    async def names(**values):
        return [name for _, name, _ in (await ask("rows", **values))["rows"]]

    world, swarm = colony()
    swarm[[0]].remove()
    async with inspected(world) as ask:
        assert (await ask("rows", count=3))["rows"] == [
            [0, "ants", "swarm of guard"],
            [1, "twin", "looking"],
            ["0.1", "ants[1]", "looking"],
        ]
        assert await names(first=3) == ["ants[2]", "ants[3]"]
        assert await names(search="look") == ["twin", "ants[1]"]
        assert await names(search="ANTS[3]") == ["ants[3]"]
        assert await names(search="swarm") == []
