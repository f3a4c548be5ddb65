"""Corners: what is under way when a machine ends or a call is cut short, and what is left once it rests."""

import pytest

from fsm_actors import Chart, DataError, Livelock, Machine, StackOverflow, UsageError, World
from fsm_actors.engine.view import entity_of


def test_a_machine_that_ends_counts_its_waiting_events_and_drops_its_waiting_moves(start):
    machine = start(
        """
        states:
          a:
            enter: push('b')
          b: {on: {end: {pop: true, result: over, do: [stop(), again, goto('c'), emit('late')]}}}
          c:
        """,
        again=lambda: start.machine.send("later"),
    )
    assert machine.send("end") == "-b ^a -a"
    assert (machine.finished, machine.unhandled) == (True, 3)  # over, later and late


def test_events_that_a_limit_drops_are_not_counted_as_unhandled(start):
    machine = start("""
        limits: {frames: 1}
        states:
          a: {on: {go: {push: b}}}
          b: {enter: "push('c'); emit('dropped')"}
          c:
    """)
    with pytest.raises(StackOverflow):
        machine.send("go")
    assert machine.unhandled == 0


def test_a_result_unwinds_no_further_once_the_machine_is_stopping(start):
    machine = start("""
        states:
          a: {on: {go: {push: b}}, resume: note('too far')}
          b: {on: {go: {push: c}}, resume: stop()}
          c: {on: {go: {push: d}}}
          d: {on: {go: {pop: true, result: lost}}}
    """)
    machine.send("go go go")
    assert machine.send("go") == "-d ^c -c ^b -b -a"


def test_a_gather_hears_a_result_that_a_resumed_state_takes(start):
    machine = start("""
        gather: {events: [fed], do: note('gathered')}
        states:
          a: {on: {go: {push: b}}}
          b: {on: {go: {push: c}, fed: {do: note('taken')}}}
          c: {on: {go: {pop: true, result: fed}}}
    """)
    machine.send("go go")
    assert machine.send("go") == "-c ^b taken gathered"


def test_an_error_is_queued_ahead_of_what_a_later_always_step_raises(start):
    machine = start("""
        on: {error.execution: {do: note('error')}, later: {do: note('later')}}
        states:
          a: {on: {go: {to: b, do: note(1 / 0)}}}
          b: {always: {to: c, do: emit('later')}}
          c:
    """)
    assert machine.send("go") == "-a +b -b +c error later"


def test_a_loop_through_deferred_events_is_a_livelock(start):
    machine = start("""
        limits: {steps: 30}
        states:
          a: {defer: x, on: {go: {do: "emit('x'); emit('on')"}, "on": b}}
          b: {on: {x: {to: a, do: emit('go')}}}
    """)
    with pytest.raises(Livelock, match="30 steps"):
        machine.send("go")


def cut_short(offers):
    """After "spin" or "pile" a limit ends the call. The guard for "job" notes each time that the event is offered."""
    chart = Chart("c", data={"spin": False}, max_steps=10, max_frames=1)
    state = chart.state("s", defer="job").on("job", when=lambda: offers.append(1))
    state.on("spin", do="spin = True").always(to=state, reenter=True, when="spin")
    state.on("pile", push=chart.state("over", defer="job").on("job", when=lambda: offers.append(1)))
    chart["over"].on_enter("push('s')")
    return chart


@pytest.mark.parametrize(("event", "error"), [("spin", Livelock), ("pile", StackOverflow)])
def test_a_machine_that_is_saved_after_a_limit_offers_a_deferred_event_as_often_as_the_original(event, error):
    machine = Machine(cut_short(offers := []))
    with pytest.raises(error):
        machine.send(event)
    machine.data.spin = False
    for one in (Machine.restore(machine.chart, machine.snapshot()), machine):
        offers.clear()
        one.send("job")
        assert offers == [1, 1]  # the second is for the move before the error
        assert "moved" not in one.snapshot()


def test_an_actor_that_is_saved_after_a_limit_keeps_its_owed_offer_but_not_in_the_digest():
    world = World(headless=True)
    ref = world.spawn(cut_short(offers := []), "a", on_error="resume")
    ref.send_nowait("pile")
    world.settle()
    restored = World.restore(world.snapshot(), [ref.chart], headless=True)
    digest, entity_of(ref).moved = world.digest(), False
    assert world.digest() == digest
    restored["a"].send_nowait("job")
    restored.settle()
    assert offers == [1, 1]


def test_a_handlers_second_move_is_a_step_of_its_own_and_not_in_place_of_the_first(start):
    chart = start.chart("{states: {a: , b: , c: }}")
    chart.handle("go")(lambda me: (me.goto("b"), me.goto("c")))
    assert start(chart).send("go") == "-a +b -b +c"


def test_a_paused_state_reads_the_time_and_runs_its_hooks_as_of_its_own_visit(start):
    machine = start("""
        parallel: true
        states:
          left:
            states:
              a: {on: {l: {push: b}}, paused: "note('a', time_in_state)"}
              b:
          right:
            states:
              c: {on: {r: {push: d}}, paused: "note('c', time_in_state)"}
              d:
    """)
    machine.tick()
    machine.send("r")
    machine.tick()
    machine.send("l")
    assert machine.tick(5) == "a:2.0 c:1.0"


def test_a_hook_for_a_mode_asks_its_own_state_for_the_mode(start):
    machine = start("""
        update: "me.mode = 'outer'"
        states:
          a:
            enter: "me.mode = 'inner'"
            update: [{mode: outer, do: note('wrong')}, {mode: inner, do: note('right')}]
    """)
    assert machine.tick() == "right"


def test_the_age_of_a_misspelt_field_is_an_error():
    chart = Chart("c", data={"hp": 1})
    chart.on("x", do=lambda me: me.age("hq"))
    with pytest.raises(DataError, match="'hp'"):
        Machine(chart).send("x")


def test_a_machine_at_rest_keeps_no_container_that_it_has_emptied(start):
    machine = start("""
        states:
          a: {defer: x, on: {go: {push: b}}, poll: {events: [never], do: note('polled')}}
          b: {on: {x: {pop: true}, end: c}}
          c:
    """)
    machine.hold("never")
    machine.release("never")
    machine.send("x go")
    me = entity_of(machine.machine)
    assert machine.leaves == "a" and (me.visits, me.deferred, me.inputs, me.work, me.request) == (None,) * 5


def test_send_returns_none_for_an_event_that_is_untaken_or_deferred(start):
    machine = start("{states: {a: {defer: kept}}}").machine
    assert (machine.send("kept"), machine.send("unknown")) == (None, None)


def test_a_machine_cannot_be_saved_from_its_own_hook(start):
    machine = start("{on: {x: {do: save}}}", save=lambda: start.machine.snapshot())
    with pytest.raises(UsageError, match="middle of a step"):
        machine.send("x")


def test_dt_outside_an_update_is_that_of_the_latest_tick(start):
    machine = start("{poll: {do: note(dt)}, on: {x: {do: note(dt)}}}")
    assert (machine.tick(0.25), machine.send("x")) == ("0.25", "0.25")


def test_regions_update_in_document_order_however_many_lie_between(start):
    chart = Chart("c", parallel=True)
    for number in range(20):
        region = chart.state(f"r{number}")
        if number in (3, 9, 17):
            region.on_update(lambda number=number: start.note(number))
    assert start(chart).tick() == "3 9 17"
