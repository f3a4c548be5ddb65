"""Timers, the poll and its event set, gather, update hooks and modes."""

from datetime import timedelta

import pytest

from fsm_actors import Chart, DataError, FsmError, Machine, World


def test_a_tick_is_timers_then_one_poll_then_updates(start):
    machine = start("""
        update: note('root')
        states:
          a: {after: {1s: b}, update: note('a')}
          b: {poll: {to: c, do: note('effect')}, update: note('b')}
          c: {always: d}
          d: {poll: {when: now > 2, to: e}, update: "note('d', dt)"}
          e: {poll: a}
    """)
    assert machine.tick(1) == "-a +b -b effect +c -c +d root"
    assert machine.tick(0.5) == "root d:0.5"
    assert machine.tick(1) == "-d +e root"


def test_a_state_that_a_timer_entered_is_updated_in_that_tick(start):
    machine = start("{poll: {when: false}, states: {a: {after: {1s: b}}, b: {update: note('b')}}}")
    assert machine.tick() == "-a +b b"


def test_a_state_that_the_poll_resumed_or_reentered_gets_no_update(start):
    machine = start("""
        parallel: true
        states:
          one: {states: {a: {update: note('a'), on: {x: {push: b}}}, b: {poll: {pop: true}}}}
          two: {update: note('two'), states: {c: {update: note('c'), poll: c}}}
    """)
    machine.send("x")
    assert machine.tick() == "-c -b ^a +c two"
    assert machine.tick() == "-c +c a two"


def test_all_updates_run_before_the_machine_settles(start):
    machine = start("""
        parallel: true
        data: {n: 0}
        states:
          one: {states: {a: {update: n += 1, always: {when: n > 0, to: b}}, b: {update: note('b')}}}
          two: {update: note('two')}
    """)
    assert machine.tick() == "two -a +b"


def test_timers_fire_most_overdue_first_then_as_armed(start):
    machine = start("""
        parallel: true
        states:
          a: {every: {2s: {do: note('every2')}}, after: {3s: {do: note('a3')}, 2s: {do: note('a2')}}}
          b: {after: {2s: {do: note('b2')}, 1s: {do: note('b1')}, 9s: {do: note('b9')}}}
    """)
    assert machine.tick(6) == "b1 a2 every2 b2 a3 every2 every2"


def test_a_timer_whose_state_was_left_does_not_fire_and_a_new_one_waits_for_the_next_tick(start):
    machine = start("states: {a: {after: {1s: b, 2s: never}}, b: {after: {0s: c}}, c: {after: {1s: a}}, never: }")
    assert [machine.tick(10), machine.tick(0), machine.tick(0.5)] == ["-a +b", "-b +c", ""]


def test_an_older_timer_fires_though_a_new_one_is_due_before_it_is_asked(start):
    machine = start("""
        after: {2s: {do: note('root')}}
        states: {a: {after: {2s: b, 1s: b}}, b: {after: {0s: a}}}
    """)
    assert machine.tick(2) == "-a +b root"


def test_an_after_fires_once_even_if_refused_and_is_armed_again_on_entry(start):
    machine = start("""
        data: {ok: false}
        on: {"*": {do: note('star')}}
        states: {a: {after: {1s: {when: ok, to: b}}, on: {again: a}}, b: }
    """)
    assert machine.tick(1) + machine.set(ok=True) + machine.tick(5) == ""
    assert machine.send("again") + machine.tick(0.5) == "-a +a"
    assert machine.tick(0.5) == "-a +b"


def test_a_computed_delay_is_read_once_after_the_enter_hooks(start):
    chart = Chart("retry", {"wait": 1})
    trying = chart.state("trying")
    trying.on_enter("wait *= 2")
    trying.after(lambda me: me.data.wait, to=trying)
    trying.every(lambda me: timedelta(seconds=1.5), do=lambda: start.note("beat"))
    start(chart, marks=False).set(wait=50)
    assert start.tick(1.9) == "beat" and start.data.wait == 50
    start.tick(0.1)
    assert start.data.wait == 100
    assert start.tick(3) == "beat beat"


@pytest.mark.parametrize(
    ("kind", "delay"), [("after", -1.0), ("after", None), ("after", float("nan")), ("after", 1e30), ("every", 0.0)]
)
def test_a_bad_computed_delay_is_an_error_of_its_state(start, kind, delay):
    chart = Chart("bad")
    chart.state("a").on("x", to="b")
    getattr(chart.state("b"), kind)(lambda: delay, to="a")
    with pytest.raises(DataError) as caught:
        start(chart).send("x")
    assert "in the delay" in caught.value.__notes__[0]
    assert (start.seen(), start.tick(100)) == ("-a +b", "")


@pytest.mark.parametrize("rate", [7, 11, 30, 59.94, 60, 97, 144, 1013])
def test_timers_do_not_drift(rate):
    chart = Chart("clock")
    chained, beats, seen = [], [], []
    period, laps = 13 / rate, 300
    chart.every(period, do=lambda: beats.append(len(seen)))
    chart.state("lap").after(period, to="lap", do=lambda: chained.append(len(seen)))
    machine = Machine(chart)
    for tick in range(13 * laps):
        seen.append(tick)
        machine.tick(1 / rate)
    assert chained == beats == list(range(13, 13 * laps + 1, 13))
    assert machine.now == pytest.approx(13 * laps / rate, abs=1e-8)


@pytest.mark.parametrize("rate", [7, 11, 97, 1013])
def test_a_second_is_exactly_its_ticks_after_a_long_time(rate):
    chart, world, ticks = Chart("clock"), World(rate, headless=True), []
    chart.state("asleep").after("1000h", to="lap")
    chart.state("lap").after("1s", to="lap", do=lambda: ticks.append(world.tick))
    world.spawn(chart)
    world.step(seconds=3_600_050)
    assert ticks == [(3_600_000 + second) * rate for second in range(1, 51)]


@pytest.mark.parametrize("dt", [-1.0, float("nan"), float("inf"), None, "soon", True])
def test_a_bad_dt_is_refused(start, dt):
    with pytest.raises(FsmError):
        start("states: {a: }").tick(dt)
    assert start.now == 0


def test_dt_may_be_any_duration_and_reaches_hooks_as_a_float(start):
    machine = start("states: {a: {update: note(dt), poll: {do: note(dt)}}}")
    assert machine.tick(2) + " " + machine.tick("250ms") == "2.0 2.0 0.25 0.25"


KEYS = """
    states:
      a:
        on: {jump: {do: note('heard')}, echo: {do: emit('up')}, check: {events: [check, up], do: note('joined')}}
        poll:
          - {events: [up, jump], do: note('both')}
          - {events: [up], do: note('up')}
          - {events: [], do: note('none')}
"""


def test_the_event_set_lasts_for_one_tick(start):
    assert start(KEYS).send("jump up up") == "heard"
    assert start.tick(1, 2) == "both none"
    assert start.send("echo") + start.tick() == "none"


def test_held_names_stay_until_released(start):
    start(KEYS).hold("up")
    assert start.tick() + start.send("jump up") + start.tick(1, 2) == "upheardboth up"
    start.release("up"), start.release("never held")
    assert start.tick() == "none"
    start.send("up"), start.hold("up"), start.release("up")
    assert start.tick(1, 2) == "up none"


def test_a_name_joins_the_set_before_its_event_is_offered(start):
    assert start(KEYS).send("up check") == "joined"


def test_sent_names_leave_the_set_though_no_state_polls(start):
    machine = start("states: {a: {on: {go: b}}, b: {poll: {events: [fire], to: a}}}")
    assert machine.send("fire") + machine.tick() + machine.send("go") + machine.tick() == "-a +b"


def test_the_last_settling_of_a_tick_sees_no_sent_names(start):
    machine = start("""
        data: {n: 0}
        states: {a: {update: n += 1, always: {when: n > 0, events: [key], to: b}}, b: }
    """)
    assert machine.send("key") + machine.tick() == ""


def test_updates_settle_only_if_a_hook_ran(start):
    machine = start("""
        states:
          a: {update: {mode: awake, do: note('ran')}, always: {when: now > 1, to: b}}
          b:
    """)
    assert machine.tick(5) == ""
    again = start("states: {a: {poll: {when: false}, always: {when: now > 1, to: b}}, b: }")
    assert again.tick(5) == "-a +b"


LAUNCH = """
    states:
      waiting:
        gather: {events: [fuel, crew], do: note('go')}
        on: {fuel: {do: note('fuel')}, again: waiting, radio: {do: emit('crew')}}
"""


def test_gather_hears_without_taking_and_starts_afresh(start):
    assert start(LAUNCH, marks=False).send("crew crew") + start.tick(1, 3) == ""
    assert start.send("fuel") == "fuel go" and start.unhandled == 2
    assert start.send("fuel") == "fuel"
    assert start.send("again crew again fuel") == "fuel"
    assert start.send("radio") == "go"


def test_gather_yields_to_always_waits_for_its_guard_and_misses_its_own_entry(start):
    machine = start("""
        data: {ok: false}
        states:
          a: {on: {x: b}}
          b: {gather: {events: [x, y], when: ok, to: c}, always: {when: ok and now < 1, to: a}}
          c:
    """)
    machine.send("x y x")
    assert machine.set(ok=True) == "-b +a"
    machine.tick(2)
    assert machine.send("x y") == "-a +b"
    assert machine.set(ok=False) + machine.send("x") == ""
    assert machine.set(ok=True) == "-b +c"


def test_gather_hears_a_deferred_event_only_when_it_is_let_go(start):
    machine = start("""
        states:
          box: {gather: {events: [x], to: out}, states: {a: {defer: x, on: {go: b}}, b: }}
          out:
    """)
    assert machine.send("x") == ""
    assert machine.send("go") == "-a +b -b -box +out"


def test_modes_choose_hooks_survive_a_pause_and_reset_on_entry(start):
    chart = start.chart("""
        states:
          jump: {on: {peak: {do: me.mode = 'falling'}, again: jump, x: {push: menu}}, update: note(me.mode)}
          menu: {on: {x: {pop: true}}, update: note(me.mode)}
    """)
    chart["jump"].on_update(lambda: start.note("down"), mode="falling")
    chart["jump"].on_paused(lambda: start.note("frozen"), mode="falling")
    chart["jump"].on_exit(lambda: start.note("landed"), mode="falling")
    assert start(chart, marks=False).tick() == "None"
    assert start.send("peak") + start.tick() == "falling down"
    assert start.send("x") + start.tick() == "None frozen"
    assert start.send("x") + start.tick() == "falling down"
    assert start.send("again") == "landed"
    assert start.tick() == "None"


def test_time_in_state_is_each_states_own(start):
    machine = start(
        "{update: note(time_in_state), states: {a: {after: {2s: b}}, b: {update: note(time_in_state)}}}",
        marks=False,
    )
    assert machine.tick(1, 3) == "1.0 2.0 0.0 3.0 1.0"


def test_a_delayed_event_outlives_its_state_and_can_be_cancelled(start):
    chart = start.chart("""
        on: {"*": {do: note(event.type)}}
        after: {3s: {do: note('timer')}}
        states: {a: {on: {go: b}}, b: }
    """)
    chart["a"].on_enter(
        lambda me: [me.emit_after(delay, name, key=name) for delay, name in [(2, "x"), (1, "y"), (1, "z")]]
    )
    chart["b"].on_enter(lambda me: me.cancel("z"))
    assert start(chart, marks=False).send("go") + start.tick(5) == "y x timer"


def test_dt_in_a_timers_rule_is_the_ticks(start):
    assert start("states: {a: {after: {1s: {do: note(dt)}}}}").tick(2.5) == "2.5"


@pytest.mark.parametrize("kind", ["update", "paused"])
def test_a_hook_with_a_mode_makes_the_tick_settle_when_it_runs(start, kind):
    machine = start(f"""
        data: {{n: 0}}
        always: {{when: n == 1, do: "n = 2; note('settled')"}}
        states:
          a: {{enter: me.mode = 'busy', {kind}: {{mode: busy, do: n += 1}}, on: {{paused: {{push: b}}}}}}
          b:
    """)
    machine.send(kind)
    assert machine.tick() == "settled"
