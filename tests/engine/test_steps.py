"""What a step leaves and enters, and how a machine settles afterwards."""

import pytest

from fsm_actors import Chart, ChartError, IllegalTransition, Livelock, UsageError


def with_rule(start, text, source, **rule):
    chart = start.chart(text)
    chart[source].on("x", **rule)
    return start(chart).send("x")


NESTED = "states: {top: {states: {mid: {states: {one: , two: }}, side: }}, out: }"


@pytest.mark.parametrize(
    ("source", "rule", "trace"),
    [
        ("one", {"to": "two"}, "-one +two"),
        ("one", {"to": "one"}, "-one +one"),
        ("one", {"to": "mid"}, "-one -mid +mid +one"),
        ("one", {"to": "side"}, "-one -mid +side"),
        ("one", {"to": "out"}, "-one -mid -top +out"),
        ("mid", {"to": "two"}, "-one +two"),
        ("mid", {"to": "two", "reenter": True}, "-one -mid +mid +two"),
        ("top", {"to": "two"}, "-one -mid +mid +two"),
        ("one", {"to": "two", "within": "top"}, "-one -mid +mid +two"),
        ("one", {"to": "two", "within": "/"}, "-one -mid -top +top +mid +two"),
        ("/", {"to": "out", "reenter": True}, "-one -mid -top +out"),
        ("one", {}, ""),
    ],
)
def test_scopes_among_compound_states(start, source, rule, trace):
    assert with_rule(start, NESTED, source, **rule) == trace


REGIONS = """
    states:
      all:
        parallel: true
        states: {was: {history: deep}, a: {states: {a1: , a2: }}, b: {states: {b1: , b2: }}, c: }
      out:
"""


@pytest.mark.parametrize(
    ("source", "rule", "trace"),
    [
        ("a1", {"to": "b2"}, "-b1 +b2"),
        ("a1", {"to": "b"}, "-b1 -b +b +b1"),
        ("a", {"to": "a"}, "-a1 -a +a +a1"),
        ("a", {"to": "a2", "reenter": True}, "-a1 -a +a +a2"),
        ("all", {"to": "a2"}, "-a1 +a2"),
        ("c", {"to": ["b2", "a2"]}, "-b1 -b -a1 -a +a +a2 +b +b2"),
        ("a1", {"to": "a2", "within": "all"}, "-c -b1 -b -a1 -a +a +a2 +b +b1 +c"),
        ("a1", {"to": "was"}, "-c -b1 -b -a1 -a +a +a1 +b +b1 +c"),
        ("all", {"to": "b2", "reenter": True}, "-c -b1 -b -a1 -a -all +all +a +a1 +b +b2 +c"),
        ("b1", {"to": "out"}, "-c -b1 -b -a1 -a -all +out"),
    ],
)
def test_a_parallel_scope_leaves_only_the_regions_with_a_target(start, source, rule, trace):
    assert with_rule(start, REGIONS, source, **rule) == trace


def test_exits_then_effects_by_source_then_entries(start):
    machine = start("""
        parallel: true
        states:
          a: {states: {a1: {on: {x: {to: b2, do: note('from a')}}}, a2: }}
          b: {states: {b1: {on: {x: {to: a2, priority: 1, do: note('from b')}}}, b2: }}
    """)
    assert machine.send("x") == "-b1 -a1 from a from b +a2 +b2"


def test_always_steps_come_before_raised_events_which_come_oldest_first(start):
    machine = start("""
        on: {one: {do: "note(1); emit('three')"}, two: {do: note(2)}, three: {do: note(3)}}
        states:
          a: {on: {go: {to: b, do: "emit('one'); emit('two')"}}}
          b: {always: c}
          c: {always: {when: event.type == 'two', to: d}}
          d:
    """)
    assert machine.send("go") == "-a +b -b +c 1 2 -c +d 3"


def test_a_machine_settles_after_its_start_a_set_and_an_untaken_event(start):
    gate = {"open": False}
    machine = start(
        """
        data: {n: 0}
        states: {a: {always: b}, b: {always: {when: n > 0, to: c}}, c: {always: {when: is_open, to: d}}, d: }
        """,
        is_open=lambda: gate["open"],
    )
    assert machine.started == "+a -a +b"
    assert machine.set(n=1) == "-b +c"
    gate["open"] = True
    machine.hold("key"), machine.release("key")
    assert machine.tick() == ""
    assert machine.send("nothing") == "-c +d"


def test_goto_from_a_hook_is_a_step_among_the_raised_events(start):
    chart = start.chart("""
        on: {before: {do: note('before')}, after: {do: note('after')}}
        states: {a: {on: {go: b}}, b: {states: {inner: }}, c: }
    """)
    chart["b"].on_enter(lambda me: (me.emit("before"), me.goto("c"), me.emit("after")))
    assert start(chart).send("go") == "-a +b +inner before -inner -b +c after"


@pytest.mark.parametrize("detour", ["c", "b"])
def test_a_queued_goto_is_dropped_once_its_visit_has_ended(start, detour):
    machine = start(f"""
        data: {{n: 0}}
        states:
          a: {{on: {{go: b}}}}
          b: {{enter: "if n == 0: n = 1; emit('away'); goto('never')", on: {{away: {detour}}}}}
          c:
          never:
    """)
    assert machine.send("go") == f"-a +b -b +{detour}"


def test_goto_from_an_exit_hook_or_a_leaving_effect_is_dropped(start):
    machine = start("states: {a: {exit: goto('never'), on: {go: {to: a, do: goto('never')}}}, never: }")
    assert machine.send("go") == "-a +a"


def test_goto_takes_states_lists_and_reenter(start):
    chart = start.chart(REGIONS)
    chart["a"].handle("plain")(lambda me: me.goto(chart["a2"]))
    chart["a"].handle("reenter")(lambda me: me.goto(chart["a2"], reenter=True))
    chart["c"].handle("both")(lambda me: me.goto(["a1", "b2"]))
    assert start(chart).send("plain") == "-a1 +a2"
    assert start.send("reenter") == "-a2 -a +a +a2"
    assert start.send("both") == "-b1 -b -a2 -a +a +a1 +b +b2"


def test_a_send_from_a_hook_waits_for_raised_and_deferred_events(start):
    chart = start.chart("""
        on: {"*": {do: note(event.type)}}
        states: {a: {defer: kept, on: {go: b}}, b: }
    """)
    replies = []
    chart["b"].on_enter(lambda me: (replies.extend(map(start.machine.send, ["sent", "sent2"])), me.emit("raised")))
    assert start(chart).send("kept go") == "-a +b raised kept sent sent2"
    assert replies == [None, None]


def test_a_handler_can_send_its_own_event_again(start):
    chart = Chart("echo")

    @chart.state("a").handle("count")
    def count(me, event):
        if event.n:
            start.machine.send("count", n=event.n - 1)
        start.note(event.n)
        return event.n

    start(chart)
    for _ in range(2):  # the second time, the name is in the table of plain events
        assert (start.send("count", n=2), start.reply) == ("2 1 0", 2)


def test_a_hook_may_set_but_not_tick_its_own_machine(start):
    chart = start.chart("{data: {n: 0}, states: {a: {always: {when: n == 1, to: b}}, b: }}")
    chart["a"].handle("set")(lambda: start.machine.set(n=1) or start.note("still here"))
    chart.handle("tick")(lambda: start.machine.tick(1))
    assert start(chart).send("set") == "still here -a +b"
    with pytest.raises(UsageError, match="own hook"):
        start.send("tick")


def test_allow_is_checked_at_build_for_rules_and_at_run_time_for_code(start):
    with pytest.raises(ChartError, match="does not allow a move to 'c'"):
        start("states: {a: {allow: b, on: {x: c}}, b: , c: }")
    machine = start(
        "states: {a: {allow: b, on: {go: {do: goto(event.to)}, push: {do: push(event.to)}}}, b: , c: }",
    )
    for event in ("go", "push"):
        with pytest.raises(IllegalTransition, match="'a' does not allow a move to 'c'"):
            machine.send(event, to="c")
    assert machine.send("go", to="b") == "-a +b"


def test_a_livelock_names_its_states_and_leaves_a_working_machine(start):
    machine = start("""
        data: {spin: true}
        on: {halt: {do: spin = false, to: calm}, lost: {do: note('lost')}}
        states:
          calm: {on: {go: {to: lead_in, do: emit('lost')}}}
          lead_in: {always: ping}
          ping: {always: pong}
          pong: {always: ping}
    """)
    with pytest.raises(Livelock, match=r"1,000 steps.* in 'p[io]ng', 'p[io]ng';"):
        machine.send("go")
    machine.seen()
    assert machine.send("halt") in ("-ping +calm", "-pong +calm")


@pytest.mark.parametrize(
    "loop",
    [
        "always: {when: n > 0, do: n -= 1}",
        "on: {x: {when: n > 0, do: \"n -= 1; emit('x')\"}}",
        "on: {x: {when: n > 0, do: n -= 1; again()}}",
    ],
)
def test_the_limit_of_steps_can_be_set(start, loop):
    text = f"{{limits: {{steps: 20}}, data: {{n: 0}}, states: {{a: {{{loop}}}}}}}"
    start(text, again=lambda: start.machine.send("x")).set(n=20)
    start.send("x")
    assert start.data.n == 0
    with pytest.raises(Livelock, match="20 steps"):
        start.set(n=22), start.send("x")


def test_using_up_deferred_mail_is_no_livelock_but_making_more_is(start):
    text = """
        limits: {steps: 10}
        data: {n: 0, echo: false}
        states:
          shut: {defer: job, on: {open: idle}}
          idle: {on: {job: {to: busy, do: n += 1}}}
          busy: {defer: job, enter: ["if echo: emit('job')", emit('ok')], on: {ok: idle}}
    """
    start(text).send("job " * 50 + "open")
    assert start.data.n == 50
    with pytest.raises(Livelock):
        start(text, {"echo": True}).send("job open")


def test_the_events_that_one_step_may_raise_are_bounded(start):
    chart = Chart("flood", max_steps=2)
    emitted = []
    chart.state("a").handle("x")(lambda me: [emitted.append(me.emit("y")) for _ in range(1000)])
    with pytest.raises(Livelock) as caught:
        start(chart).send("x")
    assert len(emitted) == 200 and "200 raised events" in str(caught.value.__context__)


def test_a_deferred_event_that_renews_itself_is_a_livelock(start):
    machine = start("""
        limits: {steps: 10}
        data: {n: 0}
        states:
          shut: {defer: job, on: {open: idle}}
          idle: {on: {job: {to: busy, do: n += 1}}}
          busy: {defer: job, enter: ["if n < 100: emit('job')", emit('ok')], on: {ok: idle}}
    """)
    with pytest.raises(Livelock):
        machine.send("job open")
