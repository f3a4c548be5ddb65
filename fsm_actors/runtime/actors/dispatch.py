"""The messages that need more than their route: control messages, and mail for an actor that is blocked.

A blocked actor's mail is held. Once the actor is free again, a `Release` works that mail off, and until then newer mail
lines up behind it. Urgent messages overtake only what cannot be handled yet. What a coroutine hands back to its machine
arrives as a control message too, so it never lands in the middle of a step.
"""

from __future__ import annotations

from typing import Final, assert_never

from fsm_actors.chart.events import BUBBLE, ERROR, Event
from fsm_actors.engine.observers import ON_DELAY
from fsm_actors.engine.run import offering, settle
from fsm_actors.engine.run.choose import choose
from fsm_actors.engine.run.failures import fail
from fsm_actors.engine.run.program import in_asking_order
from fsm_actors.engine.run.records import LOST, CarriedEnvelope
from fsm_actors.errors import UsageError
from fsm_actors.runtime.actors.lifecycle import Lifecycle
from fsm_actors.runtime.core import messages
from fsm_actors.runtime.core.actor import FREE, NO_SHORTCUT, Actor, Blocked
from fsm_actors.runtime.core.messages import URGENT, Control, Envelope, control_in
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.topics import Topics
from fsm_actors.runtime.resources.registry import Resources
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.jobs import Jobs
from fsm_actors.runtime.tasks.state_waiters import StateWaiters
from fsm_actors.runtime.time.scheduler import Scheduler

_RELEASED_AT_ONCE: Final = 64  # so that a long backlog cannot keep the event loop waiting


class Dispatcher:
    def __init__(
        self,
        status: Status,
        post: Post,
        topics: Topics,
        scheduler: Scheduler,
        jobs: Jobs,
        state_waiters: StateWaiters,
        life: Lifecycle,
        resources: Resources,
    ) -> None:
        self._status, self._post, self._topics, self._scheduler = status, post, topics, scheduler
        self._jobs, self._state_waiters, self._life, self._resources = jobs, state_waiters, life, resources

    def reroute(self, actor: Actor) -> None:
        """The shortcut is open while nothing must be done before or after a message but to offer it to the machine."""
        watched = self._post.carrying or actor in self._state_waiters or self._scheduler.pacing.follows_changes(actor)
        waits = not actor.alive or actor.blocked is not FREE or actor.preempted or self._post.held_for(actor)
        actor.plain = NO_SHORTCUT if watched or waits or self._status.space else actor.program.plain

    def receive(self, actor: Actor, envelope: Envelope) -> None:
        """Opens a message now, or after those that are held."""
        name, event, sender, ask = envelope
        if actor.plain is not NO_SHORTCUT and (name is not None or type(event) is messages.Granted):
            if name is not None:  # only the chart asks for more than the route
                settle.receive(actor, (name, event, sender, ask))
            else:
                self._status.counters.mail -= 1
                settle.take_grants(actor)
            if actor.work is not None:
                self._life.conclude(actor)
            return
        self._status.counters.mail -= 1  # the round has counted it, but it counts only once a machine is offered it
        control, held = control_in(envelope), self._post.held_for(actor)
        only_looks = type(control) is messages.WatchState and actor.blocked is Blocked.PAUSED
        if not held and (actor.blocked is FREE or only_looks):
            self._open(actor, envelope)
        elif isinstance(control, URGENT):
            if type(control) is not messages.Release:
                self._open_held(actor, held)
            self._open(actor, envelope)
        else:
            self._post.hold(actor, envelope)
            if actor.program.traced:
                self._status.observers.notify(ON_DELAY, actor, envelope, actor.clock.now)
            self._open_held(actor, 1)  # so that a backlog shrinks, however fast new mail comes

    def lose(self, actor: Actor, control: Control) -> None:
        match control:
            case messages.WatchState():
                control.watch.look()
            case messages.Escalated():
                self._life.supervisor.pass_up(actor, control.error)
            case messages.TaskEnded() | messages.HandlerEnded():
                self._jobs.collect(control.job, control.error)

    def _open_held(self, actor: Actor, most: int) -> None:
        while most and actor.blocked is FREE and self._post.held_for(actor):
            most -= 1
            self._open(actor, self._post.next_held(actor))

    def _open(self, actor: Actor, envelope: Envelope) -> None:
        if actor.preempted and actor.blocked is FREE and actor.alive and self._raise_preemptions(actor, envelope):
            return
        if not actor.alive:
            self._post.dead_letter(actor, envelope)
            return
        if isinstance(envelope, CarriedEnvelope):  # a copy, since a published message has many receivers
            envelope.context.copy().run(self._open, actor, envelope[:])
            return
        name, content, actor.sender, ask = envelope
        if name is None:
            self._obey(actor, content)
            if actor.claims and isinstance(content, URGENT):
                self._resources.follow_pause(actor)
        else:
            self._status.counters.mail += 1
            settle.receive(actor, (name, content, actor.sender, ask))
        if actor.work is not None:
            actor.conclude()
        if self._status.space is not None and type(content) is not messages.WatchState:
            self._status.space.end_turn(actor)
        if name is not None or not isinstance(content, (*URGENT, messages.WatchState)):
            self._scheduler.pacing.note_change(actor)
        if actor in self._state_waiters:
            self._state_waiters.look(actor)

    def _raise_preemptions(self, actor: Actor, envelope: Envelope) -> bool:
        """Returns whether that has blocked the actor, so that the message must wait after all."""
        if type(control_in(envelope)) is messages.WatchState:  # a mere look must not change the order of a run
            return False
        if any(claim.state is LOST for claim in actor.claims):
            self._scheduler.pacing.note_change(actor)
        while actor.preempted and actor.blocked is FREE and actor.alive:  # the rule for one loss may bring on another
            settle.handle_preemptions(actor)
            actor.conclude()
        if self._status.space is not None:
            self._status.space.end_turn(actor)
        self.reroute(actor)
        if actor in self._state_waiters:
            self._state_waiters.look(actor)
        if actor.blocked is FREE or isinstance(control_in(envelope), URGENT):
            return False
        self._post.replace_held(actor, [envelope, *self._post.replace_held(actor)])
        return True

    def _obey(self, actor: Actor, control: Control) -> None:
        life = self._life
        match control:
            case messages.Granted():
                settle.take_grants(actor)
            case messages.Preempted():  # the actor has been told by now, perhaps before a timer
                self.reroute(actor)
            case messages.Published():
                if self._topics.wants(actor, control.name):
                    self._open(actor, (control.name, control.event, actor.sender, None))
            case messages.TaskEnded():
                self._task_ended(actor, control)
            case messages.HandlerEnded():
                self._handler_ended(actor, control)
            case messages.TaskRequest():
                self._task_request(actor, control)
            case messages.SetFields():
                try:
                    settle.assign(actor, control.values)
                except Exception as error:  # the data's class refuses, or a reload has removed the field
                    actor.ensure_work().abort(error)
            case messages.Hold():
                offering.hold(actor, control.name, control.held)
                self._scheduler.exact_swarms.note_holds(actor)
            case messages.Release():
                self._open_held(actor, _RELEASED_AT_ONCE)
                life.release_mail(actor)
            case messages.Stop():
                life.stop(actor, control.grace)
            case messages.WatchState():
                control.watch.begin()
            case messages.Escalated():
                event = Event(ERROR, error=control.error, state="", actor=actor.sender)
                actor.ensure_work().raised.append((ERROR, event, actor.sender, None))
                settle.settle(actor, event)
            case messages.RequestUpdate():
                self._scheduler.pacing.book(actor, 1)
            case messages.SetUpdate():
                self._scheduler.set_strategy(actor, control.strategy)
            case messages.OfferStop():
                self._offer_stop(actor, control.grace)
            case messages.Pause():
                life.block(actor, Blocked.PAUSED)
            case messages.Resume():
                life.resume(actor)
            case messages.StartAgain():
                life.supervisor.start_again(actor)
            case _:
                assert_never(control)

    def _offer_stop(self, actor: Actor, grace: float) -> None:
        offer = ("stopping", Event("stopping", grace=grace), None, None)
        # A chart that has no rule for it is not asked, so that the offer does not show up as unhandled mail.
        if not actor.program.inbound["stopping"].route.candidates(actor) or settle.receive(actor, offer) is BUBBLE:
            actor.conclude()
            self._life.end(actor, "stopped")

    # What coroutines hand back

    def _task_request(self, actor: Actor, request: messages.TaskRequest) -> None:
        """A task has called `me.emit`, `me.goto` or the like. A move is dropped if its state has been left."""
        job = self._jobs.known.get(request.job)
        if job is not None and (request.method not in ("goto", "push", "pop") or not job.cancelled):
            _carry_out(actor, job, request)
            settle.settle(actor, settle.SET)

    def _task_ended(self, actor: Actor, outcome: messages.TaskEnded) -> None:
        job = self._jobs.collect(outcome.job, outcome.error)
        if job is None or job.task is None:
            return
        if outcome.error is None:
            event, rules = Event("task.done", result=outcome.result), job.task.done
        else:
            event, rules = Event("task.error", error=outcome.error), job.task.error
        if choose(actor, in_asking_order(rules), event) is BUBBLE and outcome.error is not None:
            fail(actor, outcome.error, job.action, event)
        settle.settle(actor, event)

    def _handler_ended(self, actor: Actor, outcome: messages.HandlerEnded) -> None:
        number, reply, error = outcome
        job = self._jobs.collect(number, error)
        if job is None or job.envelope is None:
            return
        life, paused = self._life, Blocked.PAUSED in actor.blocked
        life.resume(actor)  # for this step and the turns that are owed, so that the timers that it arms start now
        _, event, actor.sender, ask = job.envelope
        if reply is BUBBLE:
            advice = "decline with `when=` or in a sync handler"
            reply, error = (
                None,
                UsageError(f"an async handler always takes its event, so it cannot return BUBBLE; {advice}"),
            )
        work = actor.ensure_work()
        for request in job.requests:
            _carry_out(actor, job, request)
        if error is not None:
            fail(actor, error, job.action, event)
        if ask is not None:
            ask.handlers -= 1
            work.answers.append((ask, reply, error))
        settle.settle(actor, event)
        actor.conclude()
        life.next_handler(actor)
        if paused and actor.alive:
            life.block(actor, Blocked.PAUSED)


def _carry_out(actor: Actor, job: Job, request: messages.TaskRequest) -> None:
    job.focus()
    try:
        if request.method:
            with job.in_its_visit():
                getattr(actor, request.method)(*request.arguments, **request.keywords)
    except Exception as error:
        fail(actor, error, job.action, settle.SET)
