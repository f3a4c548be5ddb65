"""Each rule of queueing, holding and pre-empting, on a few actors that are steered by hand."""

import json
import math
import random

import anyio
import pytest

from fsm_actors import (
    Chart,
    ChartError,
    DataError,
    FsmWarning,
    Livelock,
    Machine,
    Restart,
    SnapshotError,
    UnknownName,
    UsageError,
    World,
)
from fsm_actors.store import Replay, record
from tests.worlds.resources import check_books


def client_doc(preempt=False, **seen):
    return {
        "chart": "client",
        "data": {"rank": 0.0, "units": 1, "log": []},
        "states": {
            "waiting": {
                "acquire": {"resource": "desk", "to": "seen", "rank": "rank", "amount": "units", "preempt": preempt}
            },
            "seen": {
                "on": {"preempted": {"to": "waiting", "do": "log.append([event.resource, event.by.name])"}},
                **seen,
            },
            "aside": {"on": {"back": {"pop": True}}},
            "idle": {"on": {"again": "waiting"}},
            "gone": {"final": True},
        },
        "on": {"leave": "gone", "rest": "idle", "fail": {"do": "units = 1 // 0"}, "step_aside": {"push": "aside"}},
    }


def client(preempt=False, **seen):
    doc = client_doc(preempt, **seen)
    push = doc["on"].pop("step_aside")
    for name in ("waiting", "seen"):
        doc["states"][name].setdefault("on", {})["step_aside"] = push
    return Chart.from_dict(doc)


CLIENT, BOSS = client(), client(preempt=True)


class Office:
    def __init__(self, capacity=1, **options):
        self.world = World(**{"headless": True, "timing": "exact", "rate": 1, **options})
        self.desk = self.world.resource("desk", capacity)

    def add(self, name, chart=CLIENT, on_error="escalate", **data):
        actor = self.world.spawn(chart, name, data, on_error=on_error)
        self.settle()
        return actor

    def send(self, name, event):
        self.world[name].send_nowait(event)
        self.settle()

    def settle(self):
        self.world.settle()
        check_books(self.world)

    @property
    def seen(self):
        return "".join(actor.name for actor in self.world.actors if actor.is_in("seen"))


def office(names, capacity=1, chart=CLIENT, **options):
    made = Office(capacity, **options)
    for name in names:
        made.add(name, chart)
    return made


# The queue


def test_free_units_are_granted_before_spawn_returns():
    o = Office()
    assert o.world.spawn(CLIENT).is_in("seen") and o.world.resources["desk"] is o.desk
    assert (o.desk.in_use, o.desk.waiting, o.desk.granted, o.desk.mean_wait) == (1, 0, 1, 0)


def test_the_highest_rank_goes_first_and_then_the_first_to_come():
    o, order = office("x"), ""
    for name, rank in zip("abcde", [0, 2, 0, 2, 1], strict=True):
        o.add(name, rank=rank)
    while o.seen:
        order += o.seen
        o.send(o.seen, "leave")
    assert order == "xbdeac"


def test_a_small_request_does_not_overtake_a_large_one_until_that_leaves():
    o = office("a", capacity=2)
    o.add("b", units=2)
    o.add("c")
    assert (o.seen, o.desk.waiting) == ("a", 2)
    o.send("b", "leave")
    assert o.seen == "ac"


@pytest.mark.parametrize("by_push", [True, False])
@pytest.mark.parametrize("at_the_grant", [True, False])
def test_a_paused_request_is_passed_over_and_keeps_its_place(by_push, at_the_grant):
    o = office("abcd")
    b = o.world["b"]
    o.world["a"].send_nowait("leave") if at_the_grant else None
    b.send_nowait("step_aside") if by_push else b.pause()
    o.settle() if at_the_grant else (o.settle(), o.send("a", "leave"))
    assert (o.seen, o.desk.waiting) == ("c", 2)
    b.send_nowait("back") if by_push else b.resume()
    o.settle()
    o.send("c", "leave")
    assert (o.seen, o.desk.granted) == ("b", 3)


@pytest.mark.parametrize("by_push", [True, False])
def test_a_request_that_resumes_takes_the_units_that_fell_free(by_push):
    o = office("ab")
    b = o.world["b"]
    b.send_nowait("step_aside") if by_push else b.pause()
    o.send("a", "leave")
    assert o.desk.in_use == 0
    b.send_nowait("back") if by_push else b.resume()
    o.settle()
    assert o.seen == "b"


def test_a_grant_does_not_cross_a_leaving():
    o = office("abc")
    o.world["a"].send_nowait("rest")
    o.send("b", "rest")
    assert (o.seen, o.desk.granted, o.desk.in_use) == ("c", 2, 1)


def test_capacity_can_grow_shrink_and_close():
    o = office("abcd")
    o.desk.capacity = 3
    o.settle()
    assert o.seen == "abc"
    o.desk.capacity = 0
    o.add("e")
    o.send("a", "leave")
    assert (o.seen, o.desk.in_use, o.desk.waiting) == ("bc", 2, 2)


def test_the_statistics_are_exact():
    o = office("ab")
    o.world.step(seconds=3)
    o.send("a", "leave")
    o.world.step(seconds=1)
    o.desk.capacity = 2
    o.world.step(seconds=2)
    assert (o.desk.granted, o.desk.mean_wait, o.desk.mean_waiting, o.desk.utilisation) == (2, 1.5, 0.5, 6 / 8)
    o.desk.reset_stats()
    assert (o.desk.granted, o.desk.mean_wait, o.desk.utilisation) == (0, 0, 0)
    o.world.step(seconds=5)
    assert (o.desk.mean_waiting, o.desk.utilisation) == (0, 0.5)


def test_two_resources_are_held_through_a_compound_target_and_names_may_be_computed():
    chart = Chart("surgeon", {"floor": 2})
    chart.state("waiting").acquire("room{floor}", to="in_room")
    room = chart.state("in_room").on("done", to="home")
    room.state("asking").acquire(lambda me: "nurse", to="cutting")
    room.state("cutting")
    chart.state("home")
    world = World(headless=True)
    both = world.resource("room2"), world.resource("nurse")
    surgeon = world.spawn(chart)
    assert surgeon.is_in("cutting") and [one.in_use for one in both] == [1, 1]
    surgeon.send_nowait("done")
    world.settle()
    assert [one.in_use for one in both] == [0, 0]


def test_of_two_requests_in_one_state_the_first_grant_ends_the_other():
    chart = Chart("shopper")
    chart.state("waiting").acquire("left", to="paying").acquire("right", to="paying")
    chart.state("paying")
    world = World(headless=True)
    tills = world.resource("left"), world.resource("right")
    for expected in [(1, 0), (1, 1)]:
        world.spawn(chart)
        assert tuple(till.in_use for till in tills) == tuple(till.granted for till in tills) == expected


# Units cannot leak


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("who", "ab")
@pytest.mark.parametrize("how", ["leave", "rest", "stop", "fail", "restart"])
def test_units_and_places_come_back_however_a_state_is_left(how, who, paused):
    o = Office()
    for name in "abc":
        o.add(name, on_error=Restart(backoff=100) if how == "restart" else "stop")
    if paused:
        o.send(who, "step_aside")
    o.world[who].stop() if how == "stop" else o.world[who].send_nowait("fail" if how == "restart" else how)
    o.settle()
    assert (o.seen, o.desk.in_use, o.desk.waiting) == ("b" if who == "a" else "a", 1, 1)


def test_a_paused_holder_keeps_its_units():
    o = office("ab")
    o.send("a", "step_aside")
    assert (o.seen, o.desk.in_use) == ("", 1)


def test_explaining_an_exit_gives_nothing_back():
    o = office("ab")
    o.send("a", "step_aside")
    assert "seen" in o.world["a"].explain("leave").exited
    o.settle()
    assert (o.seen, o.desk.in_use) == ("", 1)


def test_a_pop_with_no_frame_is_an_error_and_keeps_nothing():
    chart = Chart("lost")
    chart.state("waiting").acquire("desk", pop=True)
    o = Office()
    with pytest.raises(UsageError, match=r"'a' was granted 'desk'.*no frame to pop"):
        o.add("a", chart)
    assert o.desk.in_use == 0


def test_a_loop_of_grants_is_a_livelock():
    chart = Chart("greedy")
    chart.state("waiting").acquire("desk", to="waiting", reenter=True)
    o = Office(2)
    with pytest.raises(Livelock):
        o.add("a", chart)
    assert o.desk.in_use == 0


# Pre-emption


def test_victims_are_the_lowest_and_then_the_latest():
    o = Office(4)
    for name, rank in zip("abcd", [0, 1, 1, 5], strict=True):
        o.add(name, rank=rank)
    o.add("x", BOSS, rank=3, units=2)
    assert o.seen == "bdx" and o.world["a"].data.log == o.world["c"].data.log == [["desk", "x"]]


def test_no_one_is_preempted_unless_that_frees_enough():
    o = Office(2)
    o.add("a", rank=0), o.add("b", rank=3), o.add("x", BOSS, rank=3, units=2)
    assert o.seen == "ab"
    o.send("b", "leave")
    assert o.seen == "x"


def test_preemption_does_not_overtake():
    o = office("a")
    o.add("b", rank=5), o.add("x", BOSS, rank=3)
    assert o.seen == "a"


@pytest.mark.parametrize("restored", [False, True])
def test_a_victim_keeps_its_first_arrival_time(restored):
    doc = client_doc(on={"preempted": "idle"})
    o = office("ab", chart=(chart := Chart.from_dict(doc)))
    o.add("x", Chart.from_dict(client_doc(True) | {"chart": "boss"}), rank=1)
    if restored:
        o.world = World.restore(o.world.snapshot(), [chart, o.world["x"].chart], headless=True)
    o.send("a", "again")
    o.send("x", "leave")
    assert o.seen == "a"


def test_preempted_comes_before_mail_that_was_sent_earlier():
    o = office("a")
    o.world["a"].send_nowait("rest")
    o.add("x", BOSS, rank=1)
    assert o.world["a"].data.log == [["desk", "x"]] and o.world["a"].is_in("idle")


@pytest.mark.parametrize("options", [{}, {"timing": "tick"}, {"timing": "tick", "rate": 60}])
def test_preempted_comes_before_a_timer_of_the_same_moment(options):
    boss = Chart("boss")
    boss.state("idle").after(2, to="waiting")
    boss.state("waiting").acquire("desk", rank=1, preempt=True, to="seen")
    boss.state("seen")
    o = Office(**options)
    o.add("x", boss)
    victim = o.add("a", client(after={2: "gone"}))
    o.world.step(seconds=3)
    assert victim.is_in("waiting") and victim.data.log == [["desk", "x"]]


@pytest.mark.parametrize("by_push", [True, False])
def test_a_paused_victim_hears_on_resuming(by_push):
    o = office("a")
    a = o.world["a"]
    a.send_nowait("step_aside") if by_push else a.pause()
    o.settle()
    assert o.add("x", BOSS, rank=1).is_in("seen") and a.data.log == []
    a.send_nowait("back") if by_push else a.resume()
    o.settle()
    assert a.is_in("waiting") and a.data.log == [["desk", "x"]]


@pytest.mark.parametrize("seen", [{"on": {}}, {"on": {}, "defer": "preempted"}])
def test_it_is_an_error_if_no_rule_takes_preempted(seen):
    o = office("a", chart=client(**seen))
    with pytest.raises(UsageError, match=r"'a' has lost 'desk' to 'x', but no rule took.*'seen'"):
        o.add("x", BOSS, rank=1)


def test_work_that_is_pushed_aside_goes_on_with_its_remaining_time():
    chart = Chart("worker")
    shift = chart.state("shift")
    shift.state("waiting").acquire("desk", to="seen")
    shift.state("seen").after(10, to="home").on("preempted", push="ousted")
    shift.state("home")
    chart.state("ousted").acquire("desk", pop=True)
    o = office("a", chart=chart)
    o.world.step(seconds=4)
    o.add("x", client(True, after={3: "gone"}), rank=1)
    o.world.step(seconds=8.9)
    assert (o.seen, o.desk.in_use) == ("a", 1)
    o.world.step(seconds=0.2)
    assert o.world["a"].is_in("home") and o.desk.in_use == 0


# Bad input


@pytest.mark.parametrize(
    ("words", "error", "message"),
    [
        ({"resource": "dsek"}, UnknownName, "'a' asks for 'dsek', which is no resource.*'desk'"),
        ({"amount": 3}, DataError, "'a' asks for 3 units of 'desk', whose capacity is 2"),
        ({"amount": "1 - 1"}, DataError, "'a' asks for 0 units.*positive"),
        ({"amount": lambda me: 1.5}, DataError, "'a' asks for 1.5 units.*whole"),
        ({"rank": lambda me: math.nan}, DataError, "'a' asks for 'desk' with the rank nan"),
        ({"rank": "'high'"}, DataError, "with the rank 'high'"),
    ],
)
def test_a_bad_request_names_the_actor_and_the_cause(words, error, message):
    chart = Chart("bad")
    chart.state("waiting").acquire(**{"resource": "desk", "to": "seen", **words})
    chart.state("seen")
    o = Office(2)
    with pytest.raises(error, match=message):
        o.add("a", chart)
    assert (o.desk.in_use, o.desk.waiting) == (0, 0)


@pytest.mark.parametrize(
    ("acquire", "message"),
    [
        ({"resource": "desk"}, "needs `to`"),
        ({"to": "b"}, "resource"),
        ("desk", "acquire"),
        ({"resource": None, "to": "b"}, "resource"),
        ({"resource": "desk", "to": "b", "when": "true"}, "when"),
        ({"resource": "desk", "to": "b", "amount": 0}, "positive whole"),
        ({"resource": "desk", "to": "b", "rank": math.nan}, "`rank` must be a number"),
        ({"resource": "desk", "to": "b", "rank": "urgncy"}, "urgncy"),
        ({"resource": "desk{flor}", "to": "b"}, "flor"),
    ],
)
def test_a_bad_acquire_is_a_fault_of_the_chart(acquire, message):
    with pytest.raises(ChartError, match=message):
        Chart.from_dict({"chart": "bad", "data": {"floor": 1}, "states": {"a": {"acquire": acquire}, "b": {}}})


@pytest.mark.parametrize(
    "arguments", [("desk", 1), ("", 1), (3, 1), ("x", -1), ("x", 1.5), ("x", "2"), ("x", math.nan)]
)
def test_a_bad_resource_is_refused(arguments):
    o = Office()
    with pytest.raises(UsageError):
        o.world.resource(*arguments)
    assert list(o.world.resources) == ["desk"]


def test_machines_and_swarms_refuse_by_name():
    from fsm_actors.swarm import Swarm

    for start in (Machine, lambda chart: Swarm(chart, 2)):
        with pytest.raises(ChartError, match=r"`acquire`.*'desk'"):
            start(CLIENT)


# Saving and changing


def stir(world, dice, chart):
    name = dice.choice("abcdefgh")
    if name not in world:
        world.spawn(chart, name, {"rank": dice.randrange(3), "units": dice.choice([1, 1, 2])})
    elif (what := dice.choice(["leave", "rest", "again", "step_aside", "back", "back", "pause", "resume"])) in (
        "pause",
        "resume",
    ):
        getattr(world[name], what)()
    else:
        world[name].send_nowait(what)
    if dice.random() < 0.1:
        world.resources["desk"].capacity = dice.choice([0, 2, 3])
    if dice.random() < 0.03:
        world.resources["desk"].reset_stats()
    if dice.random() < 0.5:
        world.step(seconds=dice.random())


def queueing(world):
    """A digest would not do, since a reload brings the own time of a paused actor up to the world's."""
    return world.snapshot()["resources"], [(one.name, one.states, one.stacks, one.data.log) for one in world.actors]


@pytest.mark.parametrize("seed", range(3))
def test_restores_and_reloads_at_any_point_change_nothing(seed):
    charts = [client(True, after={"random.random() * 9": "idle"}) for _ in range(2)]
    plain, changing, chart = Office(3).world, Office(3).world, charts[0]
    for number in range(120):
        stir(plain, random.Random(f"{seed} {number}"), charts[0])
        stir(changing, random.Random(f"{seed} {number}"), chart)
        if number % 2:
            changing = World.restore(json.loads(json.dumps(changing.snapshot())), [chart], headless=True)
        else:
            changing.reload(chart := charts[chart is charts[0]])
        check_books(changing)
        assert queueing(changing) == queueing(plain)
    assert changing.resources["desk"].mean_waiting == plain.resources["desk"].mean_waiting > 0


def test_what_is_done_to_resources_from_outside_is_replayed(tmp_path):
    world, dice = World(headless=True, timing="exact", rate=1), random.Random(1)
    with record(world, tmp_path / "run.db", check_every=1):
        desk = world.resource("desk", 3)
        for _ in range(150):
            stir(world, dice, BOSS)
        desk.reset_stats()
        world.step(3)
    with Replay(tmp_path / "run.db", [BOSS]) as replay:
        assert replay.seek(from_start=True).digest() == world.digest()


def test_a_reload_follows_renamed_states():
    o = office("abc")
    text = json.dumps(client_doc()).replace("waiting", "queued").replace('"seen"', '"served"')
    o.world.reload(Chart.from_dict(json.loads(text)), rename_states={"waiting": "queued", "seen": "served"})
    o.send("a", "leave")
    assert [actor.states for actor in o.world.actors] == [["served"], ["queued"]]


def test_a_reload_gives_back_what_the_chart_no_longer_holds():
    o = office("ab")
    other = o.add("c", Chart.from_dict(client_doc() | {"chart": "other"}))
    doc = client_doc()
    del doc["states"]["waiting"]["acquire"]
    with pytest.warns(FsmWarning) as caught:
        o.world.reload(Chart.from_dict(doc))
    assert "gives back 'desk'" in str(caught[0].message) and "no longer asks" in str(caught[1].message)
    o.settle()
    assert other.is_in("seen") and (o.desk.in_use, o.desk.waiting) == (1, 0)


def test_a_reload_makes_the_requests_that_the_chart_has_gained():
    doc = client_doc()
    del doc["states"]["waiting"]["acquire"]
    doc["states"]["waiting"]["on"] = {"step_aside": {"push": "aside"}}
    o = office("abc", chart=Chart.from_dict(doc))
    o.send("a", "step_aside")
    o.world.reload(CLIENT)
    o.settle()
    assert (o.seen, o.desk.waiting) == ("b", 2)


def test_a_snapshot_that_lacks_a_resource_is_refused():
    saved = office("ab").world.snapshot()
    del saved["resources"]
    with pytest.raises(SnapshotError):
        World.restore(saved, [CLIENT], headless=True)


# Async handlers


def test_a_victim_in_an_async_handler_hears_when_that_ends_and_before_its_held_mail():
    chart = client()

    @chart.handle("think")
    async def think(me):
        await me.sleep(2)

    async def run():
        o = Office()
        async with o.world as world:
            victim = world.spawn(chart, "a")
            victim.send_nowait("think"), victim.send_nowait("rest")
            await world.run(1)
            assert world.spawn(BOSS, "x", {"rank": 1}).is_in("seen") and victim.data.log == []
            await world.run(2)
            assert victim.data.log == [["desk", "x"]] and victim.is_in("idle")

    anyio.run(run)


# Requests that leave, cuts in capacity, and starts in a holding state


def test_requests_that_leave_unserved_are_counted():
    made = office("abcd")
    made.send("c", "step_aside")
    for name in "bca":  # one that waits, one that is paused, and the holder
        made.send(name, "leave")
    assert (made.desk.granted, made.desk.abandoned) == (2, 2)
    assert World.restore(made.world.snapshot(), [CLIENT]).resources["desk"].abandoned == 2
    made.add("e")
    made.desk.reset_stats()
    made.world.close()
    assert made.desk.abandoned == 0


@pytest.mark.parametrize(("capacity", "units", "seen"), [(1, 1, "abz"), (2, 2, "az"), (0, 1, "abc")])
def test_after_a_cut_a_preemptor_takes_only_what_it_asks_for(capacity, units, seen):
    made = office("abc", 3)
    made.desk.capacity = capacity
    made.add("z", BOSS, rank=1, units=units)
    assert (made.seen, made.desk.in_use) == (seen, 3)


def test_a_start_in_a_holding_state_warns_once():
    world = Office().world
    with pytest.warns(FsmWarning, match="starts in 'seen' without holding 'desk'.* start it in 'waiting'") as caught:
        for state in ("idle", "waiting", "seen", "seen"):
            world.spawn(CLIENT, state=state)
    assert len(caught) == 1


def test_the_figures_of_a_resource_can_be_collected():
    made = office("a", 2)
    log = made.world.collect(1, ["desk.capacity", "desk.utilisation"])
    made.world.step(seconds=2)
    made.desk.capacity = 1
    made.world.step(seconds=4)
    assert list(log.to_frame()["desk.capacity"]) == [2, 2, 1, 1, 1, 1, 1]
    assert list(log.to_frame()["desk.utilisation"]) == [0, 1 / 2, 2 / 4, 3 / 5, 4 / 6, 5 / 7, 6 / 8]
    with pytest.raises(UsageError, match="did you mean 'utilisation'"):
        made.world.collect(1, ["desk.utilization"])


def test_outcomes_count_all_that_finished_and_survive_a_restore_and_a_rewind():
    made = office("abc")
    made.send("a", "leave")
    mark = made.world.checkpoint()
    made.send("b", "leave")
    assert made.world.outcomes() == World.restore(made.world.snapshot(), [CLIENT]).outcomes() == {"gone": 2}
    made.world.rewind(mark)
    made.world.close()
    assert made.world.outcomes() == {"gone": 1}
