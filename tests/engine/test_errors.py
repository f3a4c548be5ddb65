"""The user's code raises: the step completes, the error becomes an event, and an untaken one leaves the call."""

import asyncio
import traceback

import pytest

from fsm_actors import Chart, Machine, Observer, UnknownName, UsageError, load


def raising(error):
    def boom():
        raise error

    return boom


def test_a_statement_that_raises_skips_only_the_rest_of_its_list(start):
    machine = start("""
        on: {error.execution: {do: "note('error', event.state)"}}
        states:
          a:
            exit: [{do: [note(1 / 0), note('skipped')]}, note('next hook')]
            on: {go: {to: b, do: [note('effect'), note(1 / 0), note('skipped')]}}
          b: {enter: note(1 / 0), states: {inner: }}
    """)
    assert machine.send("go") == "-a next hook effect +b +inner error:a error:a error:b"


def test_a_guard_that_raises_is_false_and_not_run_again_until_the_machine_rests(start):
    machine = start("""
        data: {n: 0}
        on: {error.*: {do: note('error')}}
        states:
          a: {always: [{when: note('asked') or 1 / 0, to: b}, {when: n > 0, do: n -= 1}]}
          b:
    """)
    assert machine.started == "+a asked error"
    assert machine.set(n=3) == "asked error" and machine.data.n == 0


def test_a_handler_that_raises_has_taken_its_event(start):
    chart = start.chart("{on: {x: {do: note('parent')}}, states: {a: }}")
    chart["a"].handle("x")(raising(KeyError("k")))
    with pytest.raises(KeyError):
        start(chart).send("x")
    assert (start.seen(), start.unhandled) == ("", 0)


def test_the_first_untaken_error_leaves_the_call_after_all_its_work(start):
    first = ValueError("first")
    machine = start(
        """
        on: {"*": {do: note(event.type)}}
        update: note('update')
        states:
          a: {after: {1s: {to: b, do: first}}}
          b: {enter: [second, emit('later')]}
        """,
        first=raising(first),
        second=raising(KeyError("second")),
    )
    with pytest.raises(ValueError, match="first") as caught:
        machine.tick()
    assert caught.value is first
    assert machine.seen() == "-a +b later update"
    assert machine.tick() == "update" and machine.unhandled == 0


def test_the_error_event_carries_the_exception_and_can_move(start):
    error, heard = OSError("disk"), []
    chart = start.chart("states: {a: {on: {go: {do: boom}}}, failed: }", boom=raising(error))
    chart.on("error.execution", to="failed", do=lambda me, event: heard.append((event.error, event.state)))
    assert start(chart).send("go") == "-a +failed"
    assert heard == [(error, "a")]


def test_an_error_while_finishing_or_starting_is_not_lost(start):
    with pytest.raises(ZeroDivisionError):
        start("{on: {error.*: {}}, states: {a: {on: {x: z}}, z: {final: true, exit: note(1 / 0)}}}").send("x")
    assert start.finished
    with pytest.raises(ZeroDivisionError):
        start("states: {a: {setup: note(1 / 0)}}")


def test_an_error_in_an_error_rule_ends_with_the_cause_in_sight(start):
    machine = start("{on: {error.*: {do: 'note([][0])'}}, states: {a: {on: {x: {do: note(1 / 0)}}}}}")
    with pytest.raises(Exception, match="steps without coming to rest") as caught:
        machine.send("x")
    assert "IndexError" in "".join(traceback.format_exception(caught.value))


def test_a_note_names_the_chart_state_event_and_line_of_python_code(start):
    chart = Chart("oven")

    @chart.state("hot").state("baking").handle("open")
    def burn():
        raise RuntimeError("ouch")

    with pytest.raises(RuntimeError) as caught:
        start(chart).send("open")
    (note,) = caught.value.__notes__
    assert all(word in note for word in ("`burn`", "test_errors.py:", "'hot/baking'", "'oven'", "'open'"))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert frames[-1].name == "burn" and "generated" not in [frame.name for frame in frames]


@pytest.mark.parametrize(
    ("event", "line", "kind"), [("guard", 6, "guard"), ("effect", 10, "effect"), ("go", 13, "enter")]
)
def test_a_traceback_points_at_the_line_of_the_chart_file(start, tmp_path, event, line, kind):
    text = """\
chart: sums
data: {n: 0}
states:
  a:
    on:
      guard: {when: 1 / n > 0}
      effect:
        do:
          - n = 0
          - n = 2 // n
      go: b
  b:
    enter: n = half(n)
"""
    path = tmp_path / "sums.yaml"
    path.write_text(text)
    with pytest.raises(ZeroDivisionError) as caught:
        start(load(path, {"half": lambda n: 1 // n})).send(event)
    (frame,) = [frame for frame in traceback.extract_tb(caught.value.__traceback__) if frame.filename.endswith(".yaml")]
    assert (frame.lineno, frame.line) == (line, text.splitlines()[line - 1].strip())
    assert frame.name.startswith(f"<{kind} of ") and f"sums.yaml:{line})" in caught.value.__notes__[0]
    assert frame.line in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
def test_an_interrupt_is_no_event_and_leaves_the_machine_between_two_steps(start, kind):
    machine = start(
        """
        on: {error.*: {do: note('caught')}, raised: {do: note('raised')}}
        states:
          a: {exit: [emit('raised'), boom], on: {go: b}}
          b: {on: {go: c}}
          c:
        """,
        boom=raising(kind()),
    )
    with pytest.raises(kind):
        machine.send("go")
    assert machine.seen() == "-a +b"
    assert machine.send("go") == "-b +c"


def test_an_interrupt_ends_a_tick_early_and_outranks_an_error(start):
    machine = start(
        """
        update: note('update')
        after: {1s: {do: note(1 / 0)}, 2s: {do: boom}, 3s: {do: note('third')}}
        states: {a: }
        """,
        boom=raising(KeyboardInterrupt()),
    )
    with pytest.raises(KeyboardInterrupt) as caught:
        machine.tick(5)
    assert machine.seen() == "" and isinstance(caught.value.__context__, ZeroDivisionError)
    assert machine.tick(0) == "third update"


def test_an_interrupt_in_a_guard_fires_no_other_rule(start):
    """The guard never said no, so the fallback is not the chart's decision."""
    machine = start("states: {a: {on: {x: [{when: boom, to: b}, c]}}, b: , c: }", boom=raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        machine.send("x")
    assert machine.leaves == "a"


def test_misuse_from_code_is_explained(start):
    chart = Chart("lonely")
    state = chart.state("resting")
    state.handle("typo")(lambda me: me.goto("restin"))
    state.handle("mail")(lambda me: me.send("other", "hello"))
    with pytest.raises(UnknownName, match="did you mean 'resting'"):
        start(chart).send("typo")
    with pytest.raises(UsageError, match="spawn the chart in a World"):
        start.send("mail")


def test_observers_hear_steps_errors_and_unhandled_events_and_cannot_hurt(start):
    heard = []

    class Ear(Observer):
        def on_step(self, step):
            heard.append(step)
            raise RuntimeError("a faulty observer")

        def on_unhandled(self, actor, event):
            heard.append((actor, event.type))

        def on_error(self, actor, error):
            heard.append((actor, type(error)))

    chart = start.chart("""
        states:
          a: {after: {2s: {push: b, meta: 7}}, states: {a1: }}
          b: {on: {x: {pop: true, do: note(1 / 0)}}}
    """)
    machine = Machine(chart, observer=Ear())
    machine.tick(2), machine.send("y")
    with pytest.raises(ZeroDivisionError):
        machine.send("x")
    began, pushed, missed, popped, failed = heard
    assert (began.entered, began.states, began.rules) == (("a", "a/a1"), ("a/a1",), ())
    assert (pushed.chart, pushed.tick, pushed.time, pushed.event.type) == ("test", 1, 2.0, "after")
    assert (pushed.paused, pushed.entered, pushed.exited) == (("a/a1", "a"), ("b",), ())
    assert pushed.rules == (("a", 0, "after", "", "push", ("b",), 7),)
    assert (popped.exited, popped.resumed) == (("b",), ("a", "a/a1"))
    assert (missed, failed) == (("test", "y"), ("test", ZeroDivisionError))


def test_a_broken_guard_is_tried_again_for_an_event_that_a_hook_sent(start):
    chart = start.chart("{on: {error.*: {}}, states: {a: {on: {x: {when: note('asked') or 1 / 0}}}}}")
    chart.handle("x", when=lambda me, event: "first" in event)(lambda: start.machine.send("x"))
    assert start(chart).send("x", first=True) == "asked asked"
