"""What follows when an error leaves an actor's machine.

"resume" logs it. "stop" ends the actor. "restart" exits its states and starts it afresh, with the same
reference and mail; its parent's `supervise` says which siblings go with it. "escalate", and a restart
beyond the limit, end the actor and raise `error.execution` in its parent, or the error out of the world.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.copying import copied
from fsm_actors.chart.data import is_transient
from fsm_actors.chart.durations import to_seconds
from fsm_actors.engine.clock import flicks
from fsm_actors.engine.run import settle
from fsm_actors.runtime.actor import Actor, Blocked
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.options import Restart

if TYPE_CHECKING:
    from fsm_actors.runtime.kernel import Kernel


class Supervisor:
    __slots__ = ("kernel",)

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def prepare(self, actor: Actor, data: Any) -> None:
        """Keeps the spawn arguments of an actor that may be restarted."""
        parent = actor.ties.parent
        in_group = parent is not None and parent.settings.supervise != "one_for_one"
        if data is not None and (in_group or isinstance(actor.settings.on_error, Restart)):
            actor.tie().origin = copied(data, _own)

    def failed(self, actor: Actor, error: BaseException) -> None:
        kernel, policy = self.kernel, actor.settings.on_error
        if not isinstance(error, Exception) or error is kernel.failure:
            kernel.fail(error)
            policy = "resume"
        else:
            self.report(actor, error)
        if policy == "resume":
            if actor.finished:
                kernel.life.end(actor, "finished" if actor.outcome else "stopped")
            return
        if isinstance(policy, Restart) and not (actor.finished or actor.ties.reason or actor.is_in_grace()):
            if self._restart(actor, policy):
                return
            error.add_note(f"after {policy.limit} restarts within {to_seconds(policy.period):g} s, which is its limit")
            policy = "escalate"
        kernel.life.end(actor, "error", error)
        if policy == "escalate":
            self._escalate(actor, error)

    def report(self, actor: Actor, error: BaseException) -> None:
        error.add_note(f"in the actor {actor.name!r}, at tick {actor.clock.tick}")
        actor.note("error", "actor failed", exc_info=error)
        self.kernel.observers.notify("on_error", actor.name, error)
        if not isinstance(error, Exception):
            self.kernel.fail(error)

    def _escalate(self, actor: Actor, error: BaseException) -> None:
        parent = actor.ties.parent
        if parent is None or self.kernel.closed:
            self.kernel.fail(error)
        elif parent.alive and parent.ties.reason is None:
            self.kernel.post.put(parent, Control.ESCALATED.letter(error, actor.ref))
        else:
            self.orphaned(parent, error)

    def orphaned(self, parent: Actor, error: BaseException) -> None:
        """An error whose way up leads through an actor that has ended, and whose policy still counts."""
        if parent.settings.on_error == "escalate":
            self._escalate(parent, error)

    def _restart(self, actor: Actor, policy: Restart) -> bool:
        ties, now = actor.tie(), actor.clock.now
        recent = tuple(time for time in ties.restarts if now - time <= flicks(policy.period))
        if len(recent) >= policy.limit:
            return False
        ties.restarts = (*recent, now)
        delay = min(to_seconds(policy.backoff) * 2.0 ** min(len(recent), 60), to_seconds(policy.max_backoff))
        group = [actor]
        if ties.parent is not None and (strategy := ties.parent.settings.supervise) != "one_for_one":
            first = -1 if strategy == "one_for_all" else actor.order
            group = list(takewhile(lambda other: other.order >= first, reversed(ties.parent.ties.children or {})))
        for member in group:  # youngest first
            if member.is_in_grace():
                self.kernel.life.end(member, "stopped")
            elif Blocked.RESTARTING not in member.ties.blocked:
                self._take_down(member, delay)
        return True

    def _take_down(self, actor: Actor, delay: float) -> None:
        kernel, ties = self.kernel, actor.tie()
        deferred, actor.deferred = actor.deferred or (), None
        ties.held = deque([*deferred, *(ties.held or ())])  # deferred events are waiting mail too
        kernel.post.held += len(deferred)
        kernel.tally.mail -= len(deferred)
        kernel.life.block(actor, Blocked.RESTARTING)
        if failure := kernel.life.wind_down(actor):
            self.report(actor, failure)
        ties.life += 1
        for appointment in list(ties.appointments or ()):
            appointment.cancel()
        if delay:
            kernel.agenda.post_later(delay, actor, actor, Control.RESTART.letter())
        else:
            kernel.post.put(actor, Control.RESTART.letter())

    def start_again(self, actor: Actor) -> None:
        kernel, ties, schema = self.kernel, actor.ties, actor.program.model.schema
        try:
            data = schema.new() if ties.origin is None else schema.make(copied(ties.origin, _own))
        except Exception as error:  # from a default factory
            self.report(actor, error)
            kernel.life.end(actor, "error", error)
            self._escalate(actor, error)
            return
        if ties.held:  # what its old tasks and children had to say is not for the new start
            kept = [letter for letter in ties.held if letter[0] not in (Control.ACT, Control.ESCALATED)]
            kernel.post.held -= len(ties.held) - len(kept)
            ties.held = deque(kept)
        kernel.tally.restarts += 1
        kernel.observers.notify("on_restart", actor.ref)
        stream, inputs = actor.stream, actor.inputs  # the same draws again might well fail again
        actor.reset(actor.program, kernel.clock, data)
        actor.stream, actor.inputs, ties.blocked_at = stream, inputs, actor.clock.tick
        settle.refresh_mask(actor)
        kernel.life.unblock(actor, Blocked.RESTARTING)
        settle.start(actor)


def _own(value: Any) -> list[str] | None:
    """A restart copies arrays and dataclasses too. Other objects, and transient fields, are shared."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value) if not is_transient(field)]
    return [] if hasattr(type(value), "__array_interface__") else None
