"""A machine's requests for resources, and the units that it holds.

A `Claim` belongs to one visit of a state: first of the state that asks, and after the grant of the rule's target. It
ends when that visit does, so units cannot leak. The claims of active states are in `me.claims`, and those of a paused
state in its `Visit`. The queues are the host's; the engine only tells a claim's `pool` what has become of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.events import BUBBLE, SharedEvent
from fsm_actors.chart.model import Acquisition, Action, Node
from fsm_actors.engine.run.failures import fail
from fsm_actors.engine.run.records import GONE, LOST, OFFERED, REMEMBERED, Claim, Visit
from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

ACQUIRE: Final = SharedEvent("acquire")
PREEMPTED: Final = "preempted"


def all_claims(me: Entity) -> Iterator[Claim]:
    yield from me.claims
    for visit in me.paused():
        yield from visit.claims


def release(me: Entity, node: Node) -> None:
    """Ends the claims of a state that exits."""
    claims = me.claims
    if len(claims) > 1:
        for claim in _take_out(me, node):
            claim.pool.release(claim)
    elif (claim := claims[0]).node is node:
        me.claims = ()
        claim.pool.release(claim)


def release_paused(visit: Visit) -> None:
    claims, visit.claims = visit.claims, ()
    for claim in claims:
        claim.pool.release(claim)


def pause(me: Entity, node: Node) -> None:
    me.visit_of(node).claims = claims = _take_out(me, node)
    for claim in claims:
        claim.pool.pass_over(claim)


def resume(me: Entity, node: Node) -> None:
    visit = me.visit_of(node)
    claims, visit.claims = visit.claims, ()
    me.claims += claims
    for claim in claims:
        claim.pool.take_back(claim)
        if claim.state is OFFERED or claim.state is LOST:
            me.ensure_work().raised.append(claim)


def _take_out(me: Entity, node: Node) -> tuple[Claim, ...]:
    claims = me.claims
    me.claims = tuple([claim for claim in claims if claim.node is not node])
    return tuple([claim for claim in claims if claim.node is node])


def accept(me: Entity, claim: Claim) -> None:
    """Fires the rule of an active state's request, whose units have been set aside, and hands them to its target."""
    acquisition = claim.acquisition
    assert acquisition is not None
    holder = acquisition.holder or _resuming(me, acquisition)
    # During the step it belongs to no state, since the step may leave the target before it enters it.
    me.claims = () if len(me.claims) == 1 else tuple([other for other in me.claims if other is not claim])
    claim.pool.accept(claim)
    route = me.program.granted[acquisition]
    if route.table[me.at[route.slot]](me, ACQUIRE) is BUBBLE:
        cause = "there is no frame to pop" if acquisition.rule.move == "pop" else "the target of its push is active"
        error = UsageError(f"{me.name!r} was granted {claim.resource!r}, but cannot hold it because {cause}")
        fail(me, error, acquisition.action, ACQUIRE)
    elif holder is not None and holder.index <= me.at[holder.slot] <= holder.last:
        claim.node = holder
        me.claims += (claim,)
        return
    claim.pool.release(claim)


def _resuming(me: Entity, acquisition: Acquisition) -> Node | None:
    """The holder after a pop: of the states that resume, one that the chart gives this resource, or the outermost."""
    source, visits = acquisition.node, me.visits or {}
    for scope in (*source.lineage[-2::-1], source):
        if scope in visits and visits[scope].frames:
            states = [visit.node for visit in visits[scope].frames[-1]]
            usual = [other.holder for other in me.program.granted if other.label == acquisition.label]
            return next((node for node in states if node in usual), states[0])
    return None


def forget_loss(me: Entity, claim: Claim) -> Any:
    """Takes away a claim that has lost its units, and returns to whom. The root keeps its place in the queue."""
    by, claim.by = claim.by, None
    others = [one for one in me.claims if one is not claim]
    if any(one.state is REMEMBERED and one.pool is claim.pool and one.ticket < claim.ticket for one in others):
        me.claims, claim.state = tuple(others), GONE
    else:
        claim.state, claim.node = REMEMBERED, me.program.model.root
        me.claims = (*(one for one in others if one.state is not REMEMBERED or one.pool is not claim.pool), claim)
    return by


def fail_untaken(me: Entity, claim: Claim, holder: Node, by: Any, event: Any) -> None:
    error = UsageError(
        f"{me.name!r} has lost {claim.resource!r} to {by.name!r}, but no rule took the event {PREEMPTED!r}, so it "
        f"would work on without it; give the state {holder.label!r} a rule for that event"
    )
    fail(me, error, Action("request", holder, holder.part, holder.where, claim.resource), event)
