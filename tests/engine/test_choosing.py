"""Which rules an event fires: bubbling, patterns, priorities, conflicts, handlers and deferral."""

import pytest

from fsm_actors import BUBBLE, Chart, MailboxFull


def test_the_innermost_first_enabled_rule_wins(start):
    machine = start("""
        data: {level: 0}
        on: {ring: {do: note('root')}}
        states:
          outer:
            on: {ring: {when: level > 0, do: note('outer')}}
            states:
              inner: {on: {ring: [{when: level > 2, do: note('first')}, {when: level > 1, do: note('second')}]}}
    """)
    heard = [machine.set(level=level) + machine.send("ring") for level in range(4)]
    assert heard == ["root", "outer", "second", "first"]


@pytest.mark.parametrize(
    ("event", "taker"),
    [("key.up", "exact"), ("key", "below"), ("key.down.left", "below"), ("keyboard", "any"), ("mouse.key", "any")],
)
def test_patterns(start, event, taker):
    start("""
        states:
          a: {on: {key.up: {do: note('exact')}, key.*: {do: note('below')}, "*": {do: note('any')}}}
    """)
    assert start.send(event) == taker


def test_order_of_writing_beats_exactness(start):
    assert start("""states: {a: {on: {"*": {do: note('any')}, x: {do: note('x')}}}}""").send("x") == "any"


def test_a_parent_is_asked_only_if_no_region_took_the_event(start):
    machine = start("""
        parallel: true
        on: {"*": {do: note('parent')}}
        states:
          a: {on: {both: {do: note('a')}, first: {do: note('a')}}}
          b: {on: {both: {do: note('b')}, second: {do: note('b')}}}
    """)
    assert [machine.send(name) for name in ("both", "first", "second", "neither")] == ["a b", "a", "b", "parent"]


def test_priority_beats_depth_and_spares_unrelated_regions(start):
    machine = start("""
        parallel: true
        on: {x: {priority: -1, do: note('root')}}
        states:
          a: {on: {x: {priority: 2, do: note('a')}}, states: {a1: {on: {x: {priority: 1, do: note('a1')}}}}}
          b: {on: {x: {do: note('b')}}, states: {b1: {on: {x: {priority: -1, do: note('b1')}}}}}
          c: {on: {x: [{do: note('low')}, {priority: 3, do: note('high')}]}}
    """)
    assert machine.send("x") == "a b high"


@pytest.mark.parametrize(("priority", "trace"), [(0, "-a1 a +a2"), (1, "-b -a1 -a -both b +out")])
def test_of_two_conflicting_rules_the_loser_does_nothing(start, priority, trace):
    machine = start(f"""
        states:
          both:
            parallel: true
            on: {{x: {{do: note('parent')}}}}
            states:
              a: {{states: {{a1: {{on: {{x: {{to: a2, do: note('a')}}}}}}, a2: }}}}
              b: {{on: {{x: [{{to: out, priority: {priority}, do: note('b')}}, {{do: note('second')}}]}}}}
          out:
    """)
    assert machine.send("x") == trace


def test_all_guards_are_read_before_anything_moves(start):
    machine = start("""
        parallel: true
        data: {n: 0}
        states:
          a: {states: {a1: {on: {x: {to: a2, do: n = 1}}}, a2: }}
          b: {states: {b1: {on: {x: {when: n == 0 and is_in('a1'), to: b2}}}, b2: }}
    """)
    assert machine.send("x") == "-b1 -a1 +a2 +b2"


def test_a_handler_replies_or_bubbles(start):
    chart = Chart("desk")
    clerk = chart.state("clerk")
    clerk.handle("refund")(lambda me, event: BUBBLE if event.amount > 10 else "clerk")
    clerk.handle("refund", when=lambda me, event: event.amount == 50)(lambda: "second thoughts")
    chart.handle("refund")(lambda me, event: BUBBLE if event.amount > 100 else 0)
    desk = start(chart).machine
    assert [desk.send("refund", amount=amount) for amount in (5, 50, 60)] == ["clerk", "second thoughts", 0]
    assert desk.unhandled == 0
    assert desk.send("refund", amount=500) is None and desk.unhandled == 1


def test_the_reply_is_the_first_in_document_order(start):
    chart = Chart("panel", parallel=True)
    for name, reply, priority in [("a", None, 0), ("b", "b", 0), ("c", "c", 9)]:
        chart.state(name).handle("who", priority=priority)(lambda reply=reply: reply)
    assert start(chart).machine.send("who") == "b"


def test_a_handler_that_bubbles_loses_its_move(start):
    chart = Chart("shy")
    first = chart.state("first")
    chart.state("second")
    first.handle("x")(lambda me: me.goto("second") or BUBBLE)
    chart.handle("x")(lambda: start.note("root"))
    assert start(chart).send("x") == "root"


def test_the_moves_of_handlers_join_the_step(start):
    chart = start.chart("""
        parallel: true
        states:
          a: {states: {a1: , a2: }}
          b: {states: {b1: {on: {x: {to: b2, do: note('effect')}}}, b2: }}
    """)
    chart["a1"].handle("x")(lambda me: me.goto("a2") or start.note("handler", me.is_in("a1")))
    assert start(chart).send("x") == "handler:True -b1 -a1 effect +a2 +b2"


def test_a_handler_that_loses_a_conflict_still_replies(start):
    chart = start.chart("""
        states:
          both: {parallel: true, states: {a: {states: {a1: {on: {x: a2}}, a2: }}, b: }}
          out:
    """)
    chart["b"].handle("x")(lambda me: me.goto("out") or "heard")
    assert start(chart).send("x") == "-a1 +a2"
    assert start.reply == "heard"


KITCHEN = """
    states:
      busy: {defer: [order, tip.*], on: {free: idle, order: {when: event.n == 0, do: note('water')}}}
      idle: {on: {order: {to: busy, do: note(event.n)}, tip.*: {do: note(event.type)}}}
"""


def test_deferred_events_come_back_oldest_first_and_keep_their_place(start):
    kitchen = start(KITCHEN, marks=False)
    kitchen.send("order", n=1), kitchen.send("tip.cash"), kitchen.send("order", n=2)
    assert kitchen.send("order", n=0) == "water"
    assert [kitchen.send("free") for _ in range(3)] == ["1", "tip.cash 2", ""]
    assert kitchen.unhandled == 0


def test_each_move_starts_over_from_the_oldest(start):
    machine = start(
        """
        states:
          a: {defer: [x, y, z], on: {go: b}}
          b: {defer: x, on: {y: c, z: {do: note('z in b')}}}
          c: {on: {"*": {do: note(event.type)}}}
        """,
        marks=False,
    )
    assert machine.send("x y z go") == "x z"


def test_only_a_move_offers_deferred_events_again(start):
    machine = start("""
        data: {open: false}
        states:
          a: {defer: x, on: {x: {when: open, do: note('x')}, poke: {}, shake: a}}
    """)
    assert machine.send("x") + machine.set(open=True) + machine.send("poke") == ""
    assert machine.send("shake") == "-a +a x"


def test_a_deferral_hides_the_event_from_a_parent_but_not_from_a_region(start):
    machine = start("""
        parallel: true
        on: {x: {do: note('parent')}, z: {priority: 1, do: note('urgent')}}
        states:
          a: {states: {a1: {defer: [x, y, z], on: {go: a2}}, a2: }}
          b: {on: {y: {do: note('b')}}}
    """)
    assert machine.send("x y z") == "b urgent"
    assert machine.send("go") == "-a1 +a2 parent"


def test_a_deferred_event_that_nothing_takes_later_is_unhandled(start):
    machine = start("states: {a: {defer: x, on: {go: b}}, b: {on: {go: a}}}")
    machine.send("x")
    assert (machine.reply, machine.unhandled) == (None, 0)
    machine.send("go go go")
    assert machine.unhandled == 1


def test_the_number_of_deferred_events_is_bounded(start):
    machine = start("{limits: {deferred: 3}, states: {a: {defer: x, on: {go: b}}, b: {on: {x: {do: note('x')}}}}}")
    machine.send("x x x")
    with pytest.raises(MailboxFull, match="max_deferred"):
        machine.send("x")
    assert machine.send("go") == "-a +b x x x"


def test_choices_lists_enabled_rules_and_changes_nothing(start):
    text = """
        data: {gold: 3}
        on: {leave: {}}
        states:
          shop:
            defer: later
            after: {1s: shop}
            on:
              bread: {when: gold >= 1, to: shop, meta: Bread}
              sword: {when: gold >= 9}
              dice: {when: random.random() < 2, do: note(random.random())}
              broken: {when: 1 / 0}
              back: {pop: true}
    """
    untouched = start(text).send("dice dice")
    first = start(text).send("dice")
    assert [rule.event for rule in start.choices()] == ["bread", "dice", "leave"]
    assert start.choices()[0][2:] == ("on", "bread", "to", ("shop",), "Bread")
    assert f"{first} {start.send('dice')}" == untouched
