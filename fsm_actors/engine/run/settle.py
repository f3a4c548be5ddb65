"""Running a machine to completion: starting it or giving it an event, and then letting it come to rest.

Nothing interrupts a step. After one, the machine takes `always` steps while there are any, then one
raised event, and so on. When neither is left and it has moved, deferred events are offered again, oldest
first; each further move starts over. Last comes what was sent to the machine from its own hooks.

None of these functions raises on the user's behalf. Afterwards the caller hands `me.work`, if there is
any, to `me.conclude()`.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Final

from fsm_actors.chart import scopes
from fsm_actors.chart.events import BUBBLE, ERROR, Event, SharedEvent
from fsm_actors.chart.model import Node, Rule
from fsm_actors.chart.spec import RuleSpec
from fsm_actors.engine import logs
from fsm_actors.engine.run import claims
from fsm_actors.engine.run.deferred import Backlog, backlog_of
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.offering import admit, defer, fails_call, offer
from fsm_actors.engine.run.records import (
    KEPT,
    LOST,
    OFFERED,
    UNARMED,
    CarriedEnvelope,
    Claim,
    Done,
    Envelope,
    Move,
    Result,
    Work,
)
from fsm_actors.engine.run.step import can_move, exit_all, is_done, report, run_traced, take
from fsm_actors.errors import Livelock

START: Final = SharedEvent("start")
STOP: Final = SharedEvent("stop")
SET: Final = SharedEvent("set")
DONE: Final = SharedEvent("done")


def start(me: Entity, targets: tuple[Node, ...] = ()) -> None:
    """Runs the setup hooks, and enters the chart's first states or those on the way to `targets`."""
    program = me.program
    if program.traced:
        run_traced(me, "start", START, partial(_enter_first_states, me, targets))
    elif targets:
        _enter_first_states(me, targets)
    else:
        program.start(me, START)
    if program.needs_settling or me.work is not None:
        settle(me, START)


def _enter_first_states(me: Entity, targets: tuple[Node, ...]) -> None:
    program = me.program
    if targets:
        for node in program.model.nodes:
            if "setup" in node.hooks:
                program.hooks["setup", node](me, START)
        for node in (program.model.root, *scopes.inside(program.model.root, targets, {})):
            program.state_changes["enter", node](me, START)
    else:
        program.start(me, START)
    if program.traced:
        report(me, (), START, [("enter", node) for node in me.active(program.model.root)])


def receive(me: Entity, envelope: Envelope) -> Any:
    """Handles an event from outside. Returns the reply, or BUBBLE if no rule took it, or KEPT if it was deferred."""
    outcome = admit(me, envelope)
    if me.program.needs_settling or me.work is not None:
        _, event, _, _ = envelope
        settle(me, event)
    return outcome


def assign(me: Entity, values: Mapping[str, Any]) -> None:
    me.assign(values)
    settle(me, SET)


def settle(me: Entity, event: Any, steps: int = 0) -> None:
    """Runs the machine until it rests. `always` rules see the latest event, and have taken `steps` already.

    Usually only those rules need asking. This loop does that, and so avoids the cost of starting `settle_fully`.
    """
    always = me.program.always
    while me.work is None and steps <= me.program.unwatched_steps:
        if always is None or always.table[me.at[always.slot]](me, event) is BUBBLE:
            if me.work is not None or (me.moved and me.deferred is not None):
                settle_fully(me, event, steps, True)
            elif me.moved and me.at[0] >= 0:
                me.moved = False
            return
        steps += 1
    settle_fully(me, event, steps, False)


def settle_fully(me: Entity, event: Any, steps: int, asked: bool) -> None:
    """Settles a machine in any situation. If `asked`, the `always` rules have just said no."""
    program, at = me.program, me.at
    always = program.always
    looping: dict[Node, None] = {}
    earlier = 0 if me.deferred is None else backlog_of(me).newest  # taking these does not count as looping
    position = -1  # the number of the deferred event that was offered last, while a pass is under way
    skipped: tuple[str, ...] = ()  # the kinds that would only be deferred again, as known at the step `skipped_at`
    skipped_at = 0
    unskippable = None  # a kind that this pass has found it cannot skip
    context = None  # that of the deferred event which was offered last, in which all that follows from it runs
    while at[0] >= 0:
        if not asked:
            work = me.work
            if work is not None and (work.fatal or work.ending):
                break
            if steps > program.unwatched_steps:
                looping.update(dict.fromkeys(me.leaves()))
                if steps > program.model.spec.max_steps:
                    me.ensure_work().abort(_livelock(me, looping))
                    break
            if work is not None and work.errors:
                _raise_errors(me, work)
            if always is not None:
                ask = always.table[at[always.slot]]
                if (ask(me, event) if context is None else context.run(ask, me, event)) is not BUBBLE:
                    steps += 1
                    continue
        asked = False
        work = me.work
        if work is not None and (work.raised or work.errors):
            _raise_errors(me, work)
            if context is None:
                event = _handle_raised(me, work.raised.popleft(), event)
            else:
                event = context.run(_handle_raised, me, work.raised.popleft(), event)
            steps += 1
            continue
        if work is not None and work.interrupted:  # an async handler goes first; its end settles again
            me.moved |= position >= 0
            break
        if me.moved:
            me.moved, position, unskippable = False, 0, None
        if position >= 0 and me.deferred is not None:
            backlog = me.deferred if type(me.deferred) is Backlog else backlog_of(me)
            if skipped_at != steps:
                skipped, skipped_at = (), steps
            number = position + 1
            if number <= backlog.newest and (skipped or number not in backlog.envelopes):
                number = backlog.after(position, skipped)
            if entry := backlog.envelopes.get(number):
                position, (envelope, kind) = number, entry
                name, event, _, _ = envelope
                if isinstance(envelope, CarriedEnvelope):
                    context = envelope.context.copy()
                if (offer(me, envelope) if context is None else context.run(offer, me, envelope)) is not KEPT:
                    backlog.remove(number)
                    steps, skipped = steps + 1, ()
                    if number <= earlier:
                        steps, looping = 0, {}
                elif kind is unskippable or number == backlog.newest:
                    skipped = ()
                elif program.inbound[name].route.treats_events_alike(me) and (
                    always is None or always.treats_events_alike(me)
                ):
                    skipped += (kind,)
                else:
                    skipped, unskippable = (), kind
                continue
            if skipped and (number := backlog.last()) > position:  # all is left as if the rest had been offered
                (_, event, me.sender, _), _ = backlog.envelopes[number]
        position = -1
        if work is None or not work.inbox:
            break
        work.broken.clear()
        _, event, _, _ = envelope = work.inbox.pop(0)
        admit(me, envelope)
        steps += 1
    if me.deferred is not None and not me.deferred:
        me.deferred = None
    if me.work is not None and context is None:
        _finish_settling(me, me.work, event)
    elif me.work is not None and context is not None:
        context.run(_finish_settling, me, me.work, event)


def _raise_errors(me: Entity, work: Work) -> None:
    for error, action in work.errors:
        work.raised.append((ERROR, Event(ERROR, error=error, state=action.node.path), me.sender, None))
    work.errors.clear()


def _handle_raised(me: Entity, item: Envelope | Move | Done | Result | Claim, event: Any) -> Any:
    """Takes the step of one raised item, and returns its event."""
    if isinstance(item, Claim):
        return _follow_claim(me, item, event)
    if isinstance(item, Move):
        if me.visits and me.visits.get(item.rule.node) is item.visit and can_move(me, item.rule):
            take(me, (item.rule,), event)
        return event
    if isinstance(item, Done):
        if is_done(me, item.node):
            route = me.program.done[item.node]
            route.table[me.at[route.slot]](me, DONE)
        return DONE
    envelope = item.envelope if isinstance(item, Result) else item
    outcome = _unwind(me, item) if isinstance(item, Result) else BUBBLE
    if outcome is BUBBLE:
        outcome = offer(me, envelope)
    if outcome is KEPT:
        defer(me, envelope)
    _, event, _, _ = envelope
    return event


def _follow_claim(me: Entity, claim: Claim, event: Any) -> Any:
    """Takes the step for a grant or a pre-emption, unless the claim's state has exited or been paused meanwhile."""
    if claim.state is OFFERED:
        claims.accept(me, claim)
        return claims.ACQUIRE
    if claim.state is LOST and claim in me.claims:
        holder, by = claim.node, claims.forget_loss(me, claim)
        event = Event(claims.PREEMPTED, resource=claim.resource, by=by)
        if (outcome := offer(me, (claims.PREEMPTED, event, by, None), counts=False)) is BUBBLE or outcome is KEPT:
            claims.fail_untaken(me, claim, holder, by, event)
    return event


def take_grants(me: Entity) -> None:
    """Fires the rules of the requests for which units have been set aside."""
    for claim in me.claims:
        if claim.state is OFFERED and me.work is not None and me.work.interrupted:
            claim.pool.remind(claim)
        elif claim.state is OFFERED:
            claims.accept(me, claim)
            if me.program.needs_settling or me.work is not None:
                settle(me, claims.ACQUIRE)


def handle_preemptions(me: Entity) -> None:
    """Tells the machine of the units that its active states have lost."""
    me.preempted = False
    for claim in me.claims:
        if claim.state is LOST and not (me.work is not None and me.work.interrupted):
            settle(me, _follow_claim(me, claim, None))
            if me.work is not None and me.work.failure is not None:
                me.work.fatal = True  # so that no timer fires before the actor's `on_error` has had its say
        elif claim.state is LOST:
            claim.pool.remind(claim)


def _unwind(me: Entity, result: Result) -> Any:
    """Pops frames until a state inside the scope takes the result. BUBBLE means that no frame is left."""
    scope = result.visit.node
    _, event, _, _ = result.envelope
    while result.visit.frames and me.visits and me.visits.get(scope) is result.visit:
        outcome = offer(me, result.envelope, scope)
        if outcome is not BUBBLE:
            return outcome
        take(me, (Rule(RuleSpec(move="pop"), scope, scope.part, "unwind"),), event)
        if me.ensure_work().ending or me.ensure_work().fatal:
            return None
    return BUBBLE


def _livelock(me: Entity, looping: dict[Node, None]) -> Livelock:
    model = me.program.model
    return Livelock(
        f"the chart {model.name!r} took {model.spec.max_steps:,} steps without coming to rest, in "
        f"{', '.join(repr(node.label) for node in looping)}; break the loop of `always` rules or raised "
        "events, or raise the chart's `max_steps` (in a file, `limits: {steps: ...}`)"
    )


def _finish_settling(me: Entity, work: Work, event: Any) -> None:
    if work.ending and me.at[0] >= 0:
        me.before_end()
        exit_all(me, event)
        me.timers[:] = [UNARMED] * len(me.program.unarmed)
    finished = me.at[0] < 0
    if (work.fatal or finished) and (work.errors or work.raised or work.inbox):
        _raise_errors(me, work)
        for item in work.raised:
            if isinstance(item, Claim):  # the machine may go on after its error, and must then be told again
                item.pool.remind(item)
            if isinstance(item, Move | Done | Claim):
                continue
            envelope = item.envelope if isinstance(item, Result) else item
            name, raised, _, _ = envelope
            if me.finished and name == ERROR and me.program.model.spec.origin == "scxml":
                logs.report("warning", str(getattr(raised, "error", ERROR)), actor=me.name)
                _warn_of_scxml_error(me, getattr(raised, "error", ERROR))
            elif not fails_call(me, envelope) and me.finished:
                me.unhandled(envelope)
        work.raised.clear()
        for envelope in work.inbox:
            me.unhandled(envelope)
        work.inbox.clear()
    if finished and me.deferred:
        kept, me.deferred = me.deferred, None
        for envelope in kept:
            me.discard(envelope, None)
    work.broken.clear()
    if me.visits is not None:
        me.visits = {node: visit for node, visit in me.visits.items() if not visit.blank} or None


def _warn_of_scxml_error(me: Entity, error: Any) -> None:
    from fsm_actors.chart.formats.scxml.running import report

    report(me, error)


def halt(me: Entity) -> None:
    """Ends the machine from outside, between two steps."""
    me.ensure_work().ending = True
    settle(me, STOP)
