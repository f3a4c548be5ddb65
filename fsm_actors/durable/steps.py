"""Runs one *cause* on an actor, all or nothing. A cause is its start, an event, a timer or a task's result.

The actor is saved after each cause. If the cause fails, the actor is loaded again from what was saved before.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any, Final, NamedTuple

from fsm_actors.chart.events import BUBBLE, Event
from fsm_actors.chart.model import Task, Timer
from fsm_actors.durable.actor import DurableActor, Effects, Token
from fsm_actors.durable.charts import DeployedChart, origin_of
from fsm_actors.durable.codec import Saved
from fsm_actors.engine.run import settle
from fsm_actors.engine.run.choose import choose
from fsm_actors.engine.run.failures import fail
from fsm_actors.engine.run.program import in_asking_order
from fsm_actors.engine.run.records import UNARMED, Armed, Envelope
from fsm_actors.engine.run.ticking import forget_sent
from fsm_actors.engine.run.timers import next_beat
from fsm_actors.errors import SnapshotError, Unhandled, UsageError
from fsm_actors.persist.fingerprints import entries_of
from fsm_actors.persist.loading import RELOAD, LoadedMachine
from fsm_actors.runtime.mail.contexts import with_context

_SMALL: Final = (int, float, bool, NoneType)
Cause = Callable[[DurableActor], object]


class Answer(NamedTuple):
    """What a handler gave for an event that someone may wait for. `text` is its saved form."""

    token: Token
    value: Any
    error: BaseException | None
    text: str


class Outcome(NamedTuple):
    """The result of a cause. With an `error`, the actor is as it was. `failed` has the deferred events that failed."""

    me: DurableActor
    error: Exception | None
    answers: list[Answer]
    failed: list[tuple[Envelope, Exception]]


def attempt(chart: DeployedChart, me: DurableActor, moment: int, cause: Cause) -> Outcome:
    """Runs a cause, and rolls it back if it fails. If a deferred event is to blame, it runs again without that one."""
    faults: dict[int, Exception] = {}  # by the place among the deferred events
    careful = False
    while True:
        failed = _number_deferred(me, faults) if me.deferred else []
        if moment > me.clock.now:
            me.clock.now = moment
        try:
            return Outcome(me, None, run(chart, me, cause, careful), failed)
        except Exception as error:
            place = me.blamed.place if me.blamed else None
            me = chart.restore(me.name, me.text, me.root)
            if place is None:
                return Outcome(me, error, [], [])
            if careful:
                faults[place] = error
            careful = True  # a value that cannot be saved may come from any event before the last


def run(chart: DeployedChart, me: DurableActor, cause: Cause, careful: bool = False) -> list[Answer]:
    """Runs a cause and saves the actor. Raises any error that no rule takes.

    If `careful`, it also tries to save before each deferred event, to find the one that stores an unsavable value.
    """
    port = chart.decoder.port
    me.effects, me.blamed = Effects(me.home.observers), None
    me.before_deferred = partial(_check_savable, chart, me) if careful else None
    port.running = me
    try:
        cause(me)
    finally:
        port.running = me.sender = me.before_deferred = None
    work, me.work = me.work, None
    if work is not None and work.failure is not None:
        raise work.failure
    forget_sent(me)  # there is no tick that would end the event set
    answers = _answers(chart, me, work.answers) if work is not None else []
    before, me.text = me.text, chart.save(me)
    for _, _, _, token in me.effects.missed:
        if token.origin.once and token.place is None:
            token.had_no_effect = _is_unchanged(me, before)
    return answers


def _is_unchanged(me: DurableActor, before: str) -> bool:
    """Whether a cause has moved nothing but the clock. A handler can change the data and then decline its event."""
    if me.effects.sent or me.effects.cancelled:
        return False
    return bool(json.loads(before) | {"now": 0} == json.loads(me.text) | {"now": 0})


def _check_savable(chart: DeployedChart, me: DurableActor) -> None:
    if (work := me.ensure_work()).failure is None:
        try:
            _answers(chart, me, work.answers)
            chart.save(me)
        except Exception as error:
            work.abort(error)


def _answers(chart: DeployedChart, me: DurableActor, given: list[tuple[Token, Any, Any]]) -> list[Answer]:
    codec, answers = me.home.codec, []
    for token, value, error in given:
        origin, text = token.origin, ""
        if not (origin.asked or origin.once):
            continue
        if value is BUBBLE:
            value = None
            if error is None:
                error = not_taken(me, token.name)
                if origin.asked and token.place is None:
                    me.blamed = token
                    raise error
        elif value is not None:
            error = None
        try:
            if origin.once or type(value) not in _SMALL:
                text = codec.reply(value, error)
            if type(value) not in _SMALL:  # the caller gets a copy, since it must not hold the actor's own data
                value, _ = codec.read_outcome(json.loads(text), chart.decoder)
        except SnapshotError as unsavable:
            if origin.asked:
                raise
            text = codec.reply(None, unsavable)
        answers.append(Answer(token, value, error, text))
    return answers


def not_taken(me: DurableActor, name: str) -> Unhandled:
    states = ", ".join(repr(leaf.path) for leaf in me.leaves())
    advice = "add a rule for it, or `defer` it until a state can answer"
    return Unhandled(f"{me.name!r} did not take {name!r} in {states}; {advice}")


def _number_deferred(me: DurableActor, faults: dict[int, Exception]) -> list[tuple[Envelope, Exception]]:
    """Gives each deferred event a token with its place, and takes out and returns those that have failed."""
    envelopes: list[Envelope] = [
        (*envelope[:3], Token(envelope[0], origin_of(envelope), place))
        for place, envelope in enumerate(me.deferred or ())
    ]
    if (tracer := me.home.observers.tracer) is not None:  # each goes on with its own trace, when its turn comes
        for place, envelope in enumerate(envelopes):
            with tracer.extracted(origin_of(envelope).trace):
                envelopes[place] = with_context(envelope)
    me.deferred = deque(envelope for place, envelope in enumerate(envelopes) if place not in faults) or None
    return [(envelopes[place], error) for place, error in sorted(faults.items())]


# Causes


def next_timer(me: DurableActor) -> Armed | None:
    armed = min(me.timers) if me.timers else UNARMED
    return None if armed is UNARMED or me.finished else armed


def disarm_next(me: DurableActor) -> Armed:
    _, _, timer, _ = armed = min(me.timers)
    if timer is None:
        me.timers.remove(armed)
    else:
        me.timers[timer.cell] = next_beat(armed) if timer.repeats else UNARMED
    return armed


def fire_next(me: DurableActor) -> None:
    _, _, timer, detail = disarm_next(me)
    if timer is not None:
        fire(me, timer)
    else:
        name, event, _ = detail
        settle.receive(me, (name, event, None, None))


def fire(me: DurableActor, timer: Timer) -> None:
    route = me.program.timed[timer]
    route[me.at[route.slot]](me, timer.event)
    settle.settle(me, timer.event)


def end_task(
    me: DurableActor, task: Task, result: Any, error: Exception | None, keeps_unhandled: bool
) -> Unhandled | None:
    """Returns the error for a result that all `done` rules decline. If that is kept, the actor still waits for it."""
    run, refusal = me.tasks.pop(task), None
    event = Event("task.done", result=result) if error is None else Event("task.error", error=error)
    if choose(me, in_asking_order(task.done if error is None else task.error), event) is BUBBLE:
        if error is not None:
            fail(me, error, task.run, event)
        elif task.done and not (me.work and me.work.errors):
            refusal = Unhandled(
                f"{me.name!r} did not take the result of the task {task.run.label!r} in {task.node.path!r}; "
                "add a last `done` rule that has no guard"
            )
            me.effects.notify("on_unhandled", me.name, event)
            if keeps_unhandled:
                me.tasks[task] = run
    settle.settle(me, event)
    return refusal


def migrate(machine: LoadedMachine, moment: int, me: DurableActor) -> None:
    """Runs the hooks and starts the tasks that a changed chart has added."""
    before, me.clock.now = me.clock.now, max(me.clock.now, moment)
    known = set(machine.tasks.values())  # each of them runs, or has finished
    for task in (task for node in machine.states if node in machine.entered for task in node.tasks):
        if task not in known:
            me.start_task(task)
    machine.arrive(me)
    runs_hooks = machine.migration.new_setups or machine.new_paused or len(machine.states) > len(machine.entered)
    if not runs_hooks:
        me.clock.now = before  # so that a timer which has been brought forward sees its own moment
    if machine.changed:
        settle.settle(me, RELOAD)
    elif not me.deferred:
        me.moved = machine.moved  # or the next event to be deferred would be offered twice


def describe_timer(me: DurableActor, timer: Timer) -> Saved:
    """Returns the saved form of a timer that has failed, with all that a later chart needs to recognise it."""
    node = timer.node
    return {
        "state": node.path,
        "entered": str(me.at[me.program.width + node.cell]),
        "place": node.timers.index(timer),
        "timers": entries_of(me.program.model, node).timers,
        "event": timer.event.type,
    }


def find_timer(chart: DeployedChart, me: DurableActor, saved: Saved) -> Timer:
    """Returns the timer that `describe_timer` has saved. Raises `UsageError` if it can no longer fire."""
    node = chart.renames.find(saved["state"])
    if node is None or not me.has(node) or str(me.at[me.program.width + node.cell]) != saved["entered"]:
        raise UsageError(f"{me.name!r} has left {saved['state']!r} since this timer was due; discard it")
    matching = chart.renames.match(node, "timers", saved["timers"])
    places = {old: new for new, old in matching.pairs.items()} if matching else {saved["place"]: saved["place"]}
    if saved["place"] not in places:
        raise UsageError(f"the state {node.label!r} no longer has this timer; discard it")
    timer: Timer = node.timers[places[saved["place"]]]
    return timer
