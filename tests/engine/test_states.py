"""The tree of states, references to them, hooks, history and final states."""

import pytest

from fsm_actors import Chart, ChartError, UnknownName


def test_the_start_enters_defaults_in_document_order(start):
    house = start("""
        initial: lived_in
        states:
          sold: {}
          lived_in:
            parallel: true
            states:
              lamp: {states: {dark: {}, lit: {}}}
              oven: {initial: warm/baking, states: {cold: {}, warm: {states: {heating: {}, baking: {}}}}}
    """)
    assert house.started == "+lived_in +lamp +dark +oven +warm +baking"
    assert house.states == ["lived_in/lamp/dark", "lived_in/oven/warm/baking"]
    assert house.is_in("warm") and house.is_in("oven/warm") and house.is_in("/lived_in/lamp") and house.is_in("/")
    assert not house.is_in("heating") and not house.is_in("sold")
    assert repr(house.machine) == "<Machine test: lived_in/lamp/dark lived_in/oven/warm/baking>"


def test_initial_can_name_a_state_in_each_region(start):
    pair = start("""
        parallel: true
        initial: [a2, c2]
        states: {a: {states: {a1: {}, a2: {}}}, b: {states: {b1: {}, b2: {}}}, c: {states: {c1: {}, c2: {}}}}
    """)
    assert pair.leaves == "a2 b1 c2"


@pytest.mark.parametrize(
    ("reference", "path"),
    [
        ("twin", "home/twin"),
        ("kid", "home/source/kid"),
        ("source/twin", "home/source/twin"),
        ("far", "away/far"),
        ("away/twin", "away/twin"),
        ("/twin", "twin"),
    ],
)
def test_a_reference_means_a_sibling_then_a_child_then_a_unique_ending(start, reference, path):
    machine = start(f"""
        states:
          home: {{states: {{source: {{on: {{go: {reference}}}, states: {{first: , twin: , kid: }}}}, twin: }}}}
          away: {{states: {{kid: , twin: , far: }}}}
          twin:
    """)
    machine.send("go")
    assert machine.states == [path]


def test_an_ambiguous_or_unknown_reference_is_refused(start):
    with pytest.raises(ChartError, match="'b/x', 'c/x'"):
        start("states: {a: {on: {go: x}}, b: {states: {x: }}, c: {states: {x: }}}")
    with pytest.raises(ChartError, match="inside 'a'"):
        start("states: {a: {initial: b, states: {x: }}, b: }")
    with pytest.raises(UnknownName, match="did you mean 'resting'"):
        start("states: {resting: }").is_in("restin")


@pytest.mark.parametrize(
    ("rule", "ends_in"),
    [
        ("{to: combat/melee/parry, missing: default}", "swing"),
        ("{to: combat/magic, missing: default}", "ranged"),
        ("{to: swimming/fast, missing: default}", "idle"),
        ("[{to: swimming, missing: skip}, melee]", "swing"),
        ("{to: melee, missing: skip}", "swing"),
    ],
)
def test_missing_targets(start, rule, ends_in):
    machine = start(f"""
        initial: walk
        states:
          ground: {{states: {{idle: , walk: {{on: {{go: {rule}}}}}}}}}
          combat: {{states: {{ranged: , melee: {{states: {{swing: }}}}}}}}
    """)
    machine.send("go")
    assert machine.leaves == ends_in


def test_a_state_is_active_during_its_own_hooks_and_neither_is_during_the_effect(start):
    machine = start(
        """
        states:
          old:
            exit: note(is_in('old'), is_in('inner'))
            on: {go: {to: new, do: "note(is_in('old'), is_in('new'))"}}
            states: {inner: }
          new: {enter: "note(is_in('new'), is_in('young'))", states: {young: }}
        """,
        marks=False,
    )
    assert machine.send("go") == "True:False False:False True:False"


def test_hooks_run_by_order_then_as_added_and_setups_come_first(start):
    chart = Chart("hooks")
    first, second = chart.state("first"), chart.state("second")
    first.on("again", to=first)
    for label, order in [("b", 0), ("d", 5), ("a", -1), ("c", 0)]:
        first.on_enter(order=order)(lambda label=label: start.note(label))
    second.on_setup(lambda: start.note("setup2"))
    first.on_setup(lambda me: start.note("setup1", me.is_in(first)))
    assert start(chart, marks=False).started == "setup1:False setup2 a b c d"
    assert start.send("again") == "a b c d"


RADIO = """
    states:
      silent: {on: {shallow: last, deep: exact, plain: playing, preset: preset}}
      playing:
        on: {mute: silent}
        states:
          last: {history: shallow}
          exact: {history: deep}
          preset: {history: deep, default: track2}
          tuner: {on: {next: disc}}
          disc: {states: {track1: {on: {next: track2}}, track2: }}
"""


@pytest.mark.parametrize(
    ("events", "leaf"),
    [
        ("shallow", "tuner"),
        ("preset", "track2"),
        ("plain mute preset", "tuner"),
        ("plain next next mute shallow", "track1"),
        ("plain next next mute deep", "track2"),
        ("plain next next mute plain", "tuner"),
        ("plain next next mute plain mute deep", "tuner"),
    ],
)
def test_history(start, events, leaf):
    start(RADIO).send(events)
    assert start.leaves == leaf


def test_history_as_the_initial_state_recalls_every_region(start):
    machine = start("""
        states:
          awake:
            initial: memory
            on: {sleep: asleep}
            states:
              memory: {history: deep}
              both:
                parallel: true
                states: {a: {states: {a1: {on: {x: a2}}, a2: }}, b: {states: {b1: {on: {x: b2}}, b2: }}}
          asleep: {on: {wake: awake}}
    """)
    assert machine.leaves == "a1 b1"
    machine.send("x sleep")
    assert machine.send("wake") == "-asleep +awake +both +a +a2 +b +b2"


def test_history_is_recorded_before_the_same_step_reads_it(start):
    machine = start("""
        states:
          box: {on: {shake: {to: was, reenter: true}}, states: {was: {history: shallow}, a: {on: {x: b}}, b: }}
    """)
    machine.send("x")
    assert machine.send("shake") == "-b -box +box +b"


def test_done_goes_to_the_region_then_to_the_parallel_state(start):
    build = start("""
        done: {do: note('never')}
        states:
          jobs:
            parallel: true
            done: shipped
            states:
              lint: {done: {do: note('linted')}, states: {l1: {on: {lint: l2}}, l2: {final: true}}}
              test: {done: {do: note('tested')}, states: {t1: {on: {test: t2}}, t2: {final: true}}}
          shipped:
    """)
    assert build.send("test") == "-t1 +t2 tested"
    assert build.send("lint") == "-l1 +l2 linted -t2 -test -l2 -lint -jobs +shipped"


def test_done_belongs_to_its_own_state_and_follows_what_the_hooks_emit(start):
    machine = start("""
        states:
          outer:
            done: {do: note('outer')}
            on: {"*": {do: note(event.type)}}
            states:
              inner: {done: {do: note('inner')}, states: {a: {on: {go: z}}, z: {final: true, enter: emit('bye')}}}
    """)
    assert machine.send("go") == "-a +z bye inner"


def test_a_done_is_dropped_once_its_state_is_no_longer_done(start):
    machine = start("""
        states:
          job:
            done: {do: note('done')}
            on: {undo: a}
            states: {a: {on: {go: z}}, z: {final: true, enter: emit('undo')}}
    """)
    assert machine.send("go") == "-a +z -z +a"


def test_a_machine_finishes_at_once_and_takes_nothing_more(start):
    machine = start("""
        exit: note('root')
        on: {late: {do: note('late')}}
        every: {1s: {do: note('beat')}}
        update: note('update')
        states:
          open: {defer: kept, on: {close: {to: closed, do: emit('late')}}}
          closed: {final: true}
    """)
    assert (machine.finished, machine.outcome) == (False, None)
    assert machine.send("kept close") == "-open +closed -closed root"
    assert (machine.finished, machine.outcome, machine.states, machine.unhandled) == (True, "closed", [], 2)
    assert machine.send("late") == machine.tick(5) == ""
    assert machine.unhandled == 3 and not machine.is_in("closed") and machine.choices() == []


def test_a_parallel_root_finishes_with_its_last_region(start):
    machine = start("""
        parallel: true
        states:
          a: {states: {a1: {on: {x: a2}}, a2: {final: true}}}
          b: {states: {b1: {on: {y: b2}}, b2: {final: true}}}
    """)
    machine.send("y")
    assert not machine.finished
    assert machine.send("x") == "-a1 +a2 -b2 -b -a2 -a"
    assert machine.outcome == "a2"


def test_stop_ends_the_machine_after_the_step(start):
    machine = start("states: {a: {on: {go: {to: b, do: stop()}}}, b: {always: a}}")
    assert machine.send("go") == "-a +b -b"
    assert machine.finished and machine.outcome is None
