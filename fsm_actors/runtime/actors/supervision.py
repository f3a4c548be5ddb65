"""What follows when an error leaves an actor's machine.

"resume" logs it. "stop" ends the actor. "restart" exits its states and starts it afresh, with the same reference and
mail; its parent's `supervise` says which siblings go with it. "escalate", and a restart beyond the limit, end the actor
and raise `error.execution` in its parent, or raise the error out of the world.
"""

from __future__ import annotations

import dataclasses
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.copying import copied
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.objects import contents, is_model
from fsm_actors.engine.clock import SECOND, flicks
from fsm_actors.engine.run import offering, settle
from fsm_actors.engine.run.starts import start_of
from fsm_actors.json_checks import integer, whole
from fsm_actors.runtime.actors.family import Family
from fsm_actors.runtime.core.actor import FREE, Actor, Blocked
from fsm_actors.runtime.core.messages import Escalated, StartAgain, TaskRequest, control_envelope, control_in
from fsm_actors.runtime.core.options import Restart
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.time.agenda import Agenda

if TYPE_CHECKING:
    from fsm_actors.runtime.actors.lifecycle import Lifecycle


class Supervisor(Part):
    def __init__(self, status: Status, life: Lifecycle, family: Family, post: Post, agenda: Agenda) -> None:
        self._status, self._life, self._family, self._post, self._agenda = status, life, family, post, agenda
        self._spawn_data: dict[Actor, Any] = {}  # a private copy, for each actor that may be restarted
        self._restarts: dict[Actor, tuple[int, ...]] = {}  # when they were, within the latest period

    def can_restart(self, actor: Actor) -> bool:
        in_group = actor.spawner is not None and actor.spawner.settings.supervise != "one_for_one"
        return in_group or isinstance(actor.settings.on_error, Restart)

    def keep_spawn_data(self, actor: Actor, data: Any) -> None:
        if self.can_restart(actor):
            self._spawn_data[actor] = copied(data, _own)

    def spawn_data_of(self, actor: Actor) -> Any:
        return self._spawn_data.get(actor)

    def replace_spawn_data(self, actor: Actor, data: Any) -> None:
        if data is not None:
            self._spawn_data[actor] = data

    def forget(self, actor: Actor) -> None:
        self._spawn_data.pop(actor, None)
        self._restarts.pop(actor, None)

    def failed(self, actor: Actor, error: BaseException) -> None:
        policy, life = actor.settings.on_error, self._life
        if not isinstance(error, Exception) or error is self._status.failure:
            self._status.fail(error)
            policy = "resume"
        else:
            self.report(actor, error)
        if policy == "resume":
            if actor.finished:
                life.end(actor, "finished" if actor.outcome else "stopped")
            return
        if isinstance(policy, Restart) and not (actor.finished or actor.ending or life.is_in_grace(actor)):
            if self._restart(actor, policy):
                return
            error.add_note(f"after {policy.limit} restarts within {to_seconds(policy.period):g} s, which is its limit")
            policy = "escalate"
        life.end(actor, "error", error)
        if policy == "escalate":
            self._escalate(actor, error)

    def report(self, actor: Actor, error: BaseException) -> None:
        clock = actor.clock
        when = f"{clock.now / SECOND:,.12g} s (tick {clock.tick})" if clock.exact else f"tick {clock.tick}"
        error.add_note(f"in the actor {actor.name!r}, at {when}")
        actor.note("error", "actor failed", exc_info=error)
        self._status.observers.notify("on_error", actor.name, error)
        if not isinstance(error, Exception):
            self._status.fail(error)

    def _escalate(self, actor: Actor, error: BaseException) -> None:
        parent = actor.spawner
        if parent is None or self._status.closed:
            self._status.fail(error)
        elif parent.alive and parent.ending is None:
            self._post.put(parent, control_envelope(Escalated(error), actor.ref))
        else:
            self.pass_up(parent, error)

    def pass_up(self, parent: Actor, error: BaseException) -> None:
        """An error's way up leads through an actor that has ended. That actor's policy still counts."""
        if parent.settings.on_error == "escalate":
            self._escalate(parent, error)

    def _restart(self, actor: Actor, policy: Restart) -> bool:
        now, parent = actor.clock.now, actor.spawner
        recent = tuple(time for time in self._restarts.get(actor, ()) if now - time <= flicks(policy.period))
        if len(recent) >= policy.limit:
            return False
        self._restarts[actor] = (*recent, now)
        delay = min(to_seconds(policy.backoff) * 2.0 ** min(len(recent), 60), to_seconds(policy.max_backoff))
        group = [actor]
        if parent is not None and (strategy := parent.settings.supervise) != "one_for_one":
            first = -1 if strategy == "one_for_all" else actor.order
            group = list(takewhile(lambda other: other.order >= first, reversed(self._family.children_of(parent))))
        for member in group:  # youngest first
            if self._life.is_in_grace(member):
                self._life.end(member, "stopped")
            elif Blocked.RESTARTING not in member.blocked:
                self._take_down(member, delay)
        return True

    def _take_down(self, actor: Actor, delay: float) -> None:
        deferred, actor.deferred = actor.deferred or (), None
        if deferred:  # deferred events are waiting mail too, and are counted again when they are offered
            self._post.replace_held(actor, [*deferred, *self._post.replace_held(actor)])
            self._status.counters.mail -= len(deferred)
        self._life.block(actor, Blocked.RESTARTING)
        if failure := self._life.wind_down(actor, restarting=True):
            self.report(actor, failure)
        self._agenda.cancel_sends(actor)
        if delay:
            self._agenda.post_later(delay, actor, actor, control_envelope(StartAgain()))
        else:
            self._post.put(actor, control_envelope(StartAgain()))

    def start_again(self, actor: Actor) -> None:
        schema, given = actor.program.model.schema, self._spawn_data.get(actor)
        try:
            data = schema.new() if given is None else schema.make(copied(given, _own))
        except Exception as error:  # from a default factory
            self.report(actor, error)
            self._life.end(actor, "error", error)
            self._escalate(actor, error)
            return
        held = self._post.replace_held(actor)  # what its old tasks and children had to say is not for the new start
        self._post.replace_held(actor, [one for one in held if type(control_in(one)) not in (TaskRequest, Escalated)])
        self._status.counters.restarts += 1
        self._status.observers.notify("on_restart", actor.ref)
        stream, inputs = actor.stream, actor.inputs  # with the same draws again, it might well fail again
        actor.reset(actor.program, actor.clock, data)
        actor.stream, actor.inputs = stream, inputs
        offering.refresh_mask(actor)
        self._life.unblock(actor, Blocked.RESTARTING)
        settle.start(actor, start_of(actor.program, actor.settings.state or None))

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor in self._restarts:
            saved["restarts"] = [whole(time) for time in self._restarts[actor]]
        if actor.blocked is not FREE and Blocked.RESTARTING in actor.blocked:
            saved["restarting"] = True
        if actor in self._spawn_data and not writer.hashing:
            if self._spawn_data[actor] is actor.root:
                saved["keeps_data"] = True
            else:
                saved["origin"] = writer.spawn_data(self._spawn_data[actor], actor.program.model)

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if not actor.alive:
            return
        if saved.get("restarting"):
            actor.blocked |= Blocked.RESTARTING
        if saved.get("restarts"):
            self._restarts[actor] = tuple(map(integer, saved["restarts"]))
        if saved.get("keeps_data"):
            self._spawn_data[actor] = actor.root
        elif "origin" in saved:
            self._spawn_data[actor] = reader.spawn_data(saved["origin"])

    def clear(self) -> None:
        self._spawn_data, self._restarts = {}, {}


def _own(value: Any) -> list[str] | None:
    """A restart copies arrays and dataclasses too. Other objects, and transient fields, are shared."""
    if hasattr(type(value), "__array_interface__") and not dataclasses.is_dataclass(value):
        return []
    return None if is_model(value.__class__) else contents(value)
