"""Push, pop, results and what becomes of paused states."""

import pytest

from fsm_actors import Chart, ChartError, StackOverflow

DESK = """
    on: {fire: outside}
    states:
      office:
        on: {reset: writing, ring: {push: phone}}
        states:
          writing: {states: {draft: {on: {next: polish}}, polish: }}
          phone: {on: {back: {pop: true, do: note('effect')}, knock: {push: door}, swap: door}}
          door: {on: {back: {pop: true}}}
      outside:
"""


def test_push_pauses_and_pop_resumes(start):
    start(DESK).send("next")
    assert start.send("ring") == "~polish ~writing +phone"
    assert not start.is_in("writing") and start.stacks == {"office": [["office/writing/polish"]]}
    assert start.send("back") == "-phone effect ^writing ^polish"
    assert start.stacks == {}


def test_paused_states_see_no_events_and_a_push_to_the_active_state_is_not_enabled(start):
    start(DESK).send("ring")
    assert start.send("next ring") == "" and start.unhandled == 2


def test_a_move_inside_the_scope_keeps_its_frames(start):
    start(DESK).send("ring")
    assert start.send("swap back") == "-phone +door -door ^writing ^draft"


@pytest.mark.parametrize(("event", "end"), [("reset", "+writing +draft"), ("fire", "-office +outside")])
def test_a_move_from_outside_exits_the_frames_from_the_top_down(start, event, end):
    start(DESK).send("ring knock")
    assert start.send(event) == f"-door -phone -draft -writing {end}"
    assert start.stacks == {}


def test_a_paused_state_is_not_active_while_it_exits(start):
    chart = start.chart(DESK)
    chart["writing"].on_exit(lambda me: start.note(me.is_in("writing"), me.time_in_state) or me.goto("door"))
    start(chart, marks=False).tick(2)
    start.send("ring"), start.tick(5)
    assert start.send("reset") == "False:2.0"
    assert start.leaves == "draft"


def test_a_pop_with_no_frame_is_not_enabled(start):
    assert start("states: {a: {on: {x: [{pop: true}, b]}}, b: }").send("x") == "-a +b"


def test_pop_prefers_the_nearest_ancestor_to_its_own_stack(start):
    machine = start("""
        states:
          base: {on: {x: {push: menu}}}
          menu: {on: {back: {pop: true}}, states: {page: {on: {x: {push: popup}}}, popup: }}
        initial: base
    """)
    machine.send("x x")
    assert machine.send("back") == "-popup -page -menu ^base"
    own = start("states: {menu: {on: {back: {pop: true}}, states: {page: {on: {x: {push: popup}}}, popup: }}}")
    assert own.send("x back") == "~page +popup -popup ^page"


def test_each_region_has_a_stack_of_its_own(start):
    machine = start("""
        parallel: true
        states:
          a: {states: {a1: {on: {x: {push: a2}}}, a2: {on: {y: {pop: true}, z: {pop: true}}}}}
          b: {states: {b1: {on: {x: {push: b2}, y: b1}}, b2: {on: {z: {pop: true}}}}}
    """)
    assert machine.send("x") == "~b1 ~a1 +a2 +b2"
    assert machine.send("y") == "-a2 ^a1"
    assert machine.send("x z") == "~a1 +a2 -b2 -a2 ^a1 ^b1"


def test_a_frame_cannot_lie_on_a_parallel_state(start):
    with pytest.raises(ChartError, match="push in each region"):
        start("{parallel: true, states: {a: {on: {x: {push: b}}}, b: }}")


def test_a_paused_state_keeps_its_own_stack(start):
    machine = start("""
        states:
          game: {on: {esc: {push: menu}}, states: {map: {on: {i: {push: bag}}}, bag: {on: {i: {pop: true}}}}}
          menu: {on: {esc: {pop: true}}}
    """)
    assert machine.send("i esc esc i") == "~map +bag ~bag ~game +menu -menu ^game ^bag -bag ^map"


def test_a_pause_leaves_no_history(start):
    machine = start("""
        states:
          work: {on: {x: {push: rest}}, states: {was: {history: shallow}, a: {on: {n: b}}, b: }}
          rest: {on: {x: was}}
    """)
    machine.send("n x x")
    assert machine.leaves == "a"


def test_a_second_stay_has_its_own_timers_mode_and_age(start):
    machine = start(
        """
        states:
          a:
            after: {5s: {do: "note('due', me.mode)"}}
            resume: note(time_in_state)
            on: {name: {do: me.mode = event.mode}, x: {push: b}, back: {pop: true}}
          b: {on: {x: a}}
        """,
        marks=False,
    )
    machine.send("name", mode="first"), machine.tick(3), machine.send("x x")
    assert machine.tick(4) == ""
    assert machine.tick(1) == "due:None"
    assert machine.send("back") == "3.0"
    assert [machine.tick(1) for _ in range(3)] == ["", "due:first", ""]


def test_repeating_timers_stand_still_while_paused(start):
    machine = start(
        "states: {a: {every: {2s: {do: note(now)}}, on: {x: {push: b}}}, b: {on: {x: {pop: true}}}}", marks=False
    )
    assert machine.tick(1, 3) + machine.send("x") + machine.tick(1, 10) + machine.send("x") == "2.0"
    assert machine.tick(1, 5) == "14.0 16.0 18.0"


def test_paused_hooks_run_after_updates_in_document_order_once_a_stay(start):
    machine = start(
        """
        initial: b
        states:
          a: {paused: "note('a', dt)", on: {x: {push: b}}}
          b: {paused: note('b'), on: {x: {push: a}, y: {push: c}}}
          c: {update: note('c'), on: {y: d}}
          d:
        """,
        marks=False,
    )
    assert machine.tick() == ""
    machine.send("x x y")
    assert machine.tick(0.5) == "c a:0.5 b b"
    machine.send("y")
    assert machine.tick(1.0, 2) == "a:1.0 b b a:1.0 b b"


ERRANDS = """
    parallel: true
    on: {failed: {do: note('root')}}
    states:
      plan:
        states:
          day: {on: {x: {push: shop}, sold_out: {do: note('day')}}}
          shop: {on: {x: {push: queue}, closed: {do: note('shop')}}, defer: later}
          queue:
            on:
              fail: {pop: true, result: failed}
              empty: {pop: true, result: sold_out}
              shut: {pop: true, result: closed}
              wait: {pop: true, result: later}
      spy: {on: {sold_out: {do: note('spy')}, closed: {do: note('spy')}}}
"""


@pytest.mark.parametrize(
    ("event", "trace"),
    [
        ("shut", "-queue ^shop shop"),
        ("wait", "-queue ^shop"),
        ("empty", "-queue ^shop -shop ^day day spy"),
        ("fail", "-queue ^shop -shop ^day root"),
    ],
)
def test_a_result_unwinds_to_who_takes_it(start, event, trace):
    start(ERRANDS).send("x x")
    assert start.send(event) == trace
    assert start.unhandled == 0


def test_nothing_settles_between_two_frames_of_an_unwinding(start):
    machine = start("""
        data: {back: false}
        states:
          a: {on: {x: {push: b}, r: {do: note('r')}}}
          b: {on: {x: {push: c}}}
          c: {on: {x: {push: d}}, exit: back = true}
          d: {on: {x: {pop: true, result: r}}}
          never:
        always: {when: back and is_in('b'), to: never}
    """)
    machine.send("x x x")
    assert machine.send("x") == "-d ^c -c ^b -b ^a r"


def test_code_pushes_and_pops_with_a_payload(start):
    chart = Chart("wizard")
    form, picker = chart.state("form"), chart.state("picker")
    form.handle("browse")(lambda me: me.push(picker))
    form.handle("picked")(lambda me, event: start.note(event.name))
    form.handle("back")(lambda me: me.pop())
    picker.on_update(lambda me: me.pop("picked", name="a.txt"))
    assert start(chart).send("back browse") == "~form +picker"
    assert start.tick() == "-picker ^form a.txt"


def test_resuming_a_final_state_is_done_only_if_its_parent_stayed_active(start):
    machine = start(
        """
        states:
          job:
            done: {do: note('done')}
            on: {out: {push: other}}
            states: {end: {final: true, on: {aside: {push: extra}}}, extra: {on: {back: {pop: true}}}}
          other: {on: {back: {pop: true}}}
        """,
        marks=False,
    )
    assert (machine.started, machine.send("out back"), machine.send("aside back")) == ("done", "", "done")


@pytest.mark.parametrize(("limits", "most"), [("{}", 16), ("{frames: 2}", 2)])
def test_a_full_stack_refuses_before_anything_is_paused(start, limits, most):
    machine = start(f"""
        limits: {limits}
        states:
          a: {{on: {{x: {{push: b, do: note('effect')}}, back: {{pop: true}}}}}}
          b: {{on: {{x: {{push: a}}}}}}
    """)
    machine.send("x " * most)
    with pytest.raises(StackOverflow, match=f"limit of {most} frames"):
        machine.send("x")
    assert machine.seen() == "" and len(machine.stacks["/"]) == most
    assert machine.send("back") == "-a ^b"
