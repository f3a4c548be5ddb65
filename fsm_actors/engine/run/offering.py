"""Offering one event to a machine's rules, and noting what became of it. `settle` does all that follows."""

from __future__ import annotations

from typing import Any

from fsm_actors.chart.events import BUBBLE, ERROR
from fsm_actors.chart.model import Node
from fsm_actors.engine.observers import ON_DELAY
from fsm_actors.engine.run.choose import offer_inside
from fsm_actors.engine.run.deferred import backlog_of
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import KEPT, Envelope, Inputs
from fsm_actors.errors import MailboxFull


def hold(me: Entity, name: str, held: bool) -> None:
    inputs = me.inputs = me.inputs or Inputs()
    (inputs.held.add if held else inputs.held.discard)(name)
    refresh_mask(me)


def refresh_mask(me: Entity) -> None:
    me.mask = 0
    if me.inputs and (names := me.inputs.sent | me.inputs.held):
        for name in names:
            me.mask |= me.program.inbound[name].bits
    else:
        me.inputs = None


def admit(me: Entity, envelope: Envelope) -> Any:
    name, _, _, _ = envelope
    if bits := me.program.inbound[name].bits:
        inputs = me.inputs = me.inputs or Inputs()
        if not inputs.sent:
            me.remember_input()
        inputs.sent.add(name)
        me.mask |= bits
    outcome = offer(me, envelope)
    if outcome is KEPT:
        defer(me, envelope)
    return outcome


def offer(me: Entity, envelope: Envelope, inside: Node | None = None, counts: bool = True) -> Any:
    """Offers an event to all active states, or to those `inside` one; then it does not count as unhandled yet."""
    name, event, me.sender, ask = envelope
    inbound = me.program.inbound[name]
    # The gathers are listed before the step, so that a state which this event enters does not count it.
    gathers = inbound.gathers
    listeners = [(me.visit_of(rule.node), rule) for rule in gathers if me.has(rule.node)] if gathers else ()
    route = inbound.route
    me.request = ask
    if inside is None:
        outcome = route.table[me.at[route.slot]](me, event)
    else:
        outcome = offer_inside(me, route, inside, event)
    me.request = None
    if outcome is KEPT or (outcome is BUBBLE and (inside or not counts)):
        return outcome
    for visit, rule in listeners:
        visit.heard.setdefault(rule, set()).add(rule.part.local(name))
    if ask is not None or outcome is BUBBLE:
        note_outcome(me, envelope, outcome)
    return outcome


def note_outcome(me: Entity, envelope: Envelope, outcome: Any) -> None:
    """Counts an event that was not taken, and leaves the answer to an ask for the host."""
    _, _, _, ask = envelope
    if ask is not None:
        work = me.ensure_work()
        error = next((error for error, at in work.errors if at.kind == "handler"), None)
        work.answers.append((ask, outcome, error))
    if outcome is BUBBLE and not fails_call(me, envelope):
        me.unhandled(envelope)


def fails_call(me: Entity, envelope: Envelope) -> bool:
    """Whether this untaken event carries an error. If so, the call will raise that error."""
    name, event, _, _ = envelope
    error = getattr(event, "error", None) if name == ERROR else None
    if not isinstance(error, BaseException):
        return False
    work = me.ensure_work()
    if work.failure is None:
        work.failure = error
    elif work.fatal and work.failure.__context__ is None:
        work.failure.__context__ = error  # it may be what caused a livelock
    return True


def defer(me: Entity, envelope: Envelope) -> None:
    name, _, _, _ = envelope
    backlog, model = backlog_of(me), me.program.model
    if len(backlog.envelopes) < model.spec.max_deferred:
        backlog.add(me.with_context(envelope), me.program.inbound[name].route.title)
        if me.program.traced:
            me.observers.notify(ON_DELAY, me, envelope, me.clock.now)
        return
    error = MailboxFull(
        f"{me.name!r} has deferred {len(backlog):,} events and cannot keep {name!r}; "
        f"handle them sooner, or raise `max_deferred` of the chart {model.name!r}"
    )
    me.discard(envelope, error)
    me.ensure_work().abort(error)
