"""Things to do at a time of the world: delayed messages, the ends of sleeps, and timeouts.

They are done at the start of the first tick that reaches their time, before any actor's turn. With exact timing they
are done at that very moment.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from heapq import heapify, heappop, heappush

from fsm_actors.chart.durations import Duration
from fsm_actors.engine.clock import NEVER, SLACK, flicks
from fsm_actors.engine.observers import ON_DELAY
from fsm_actors.errors import MailboxFull
from fsm_actors.json_checks import integer, whole
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.clock import WorldClock
from fsm_actors.runtime.core.messages import Envelope, event_in
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.shuffling import Occasion, rank_by
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.contexts import with_context
from fsm_actors.runtime.mail.post import Post


class Appointment:
    """Either `owner` sends `envelope` to `target`, or `action` is called. It has an `agenda` while it is pending."""

    __slots__ = ("agenda", "due", "sent", "owner", "target", "envelope", "action")

    def __init__(self, due: int = 0) -> None:
        self.agenda: Agenda | None = None
        self.due = due
        self.sent: int | None = None  # when the message was sent; only tools ask, so no snapshot holds it
        self.owner: Actor | None = None
        self.target: Actor | None = None
        self.envelope: Envelope | None = None
        self.action: Callable[[], object] | None = None

    def cancel(self) -> None:
        if self.agenda is not None and self.owner is not None:
            self.agenda.withdraw(self.owner, self)
        self.agenda = self.owner = self.target = self.envelope = self.action = None


class Scheduled:
    """A handle on a delayed message, which `me.send_after` returns."""

    __slots__ = ("_appointment",)

    def __init__(self, appointment: Appointment) -> None:
        self._appointment = appointment

    @property
    def pending(self) -> bool:
        """Whether the message is still waiting: it has been neither sent nor cancelled."""
        return self._appointment.agenda is not None

    def cancel(self) -> None:
        """Withdraws the message. It does nothing if the message has been sent already."""
        self._appointment.cancel()


def appointment_of(scheduled: Scheduled) -> Appointment:
    return scheduled._appointment


class Agenda(Part):
    __slots__ = ("envelopes", "_status", "_clock", "_post", "_heap", "_sends", "_made", "_weed_at", "_awaited")

    def __init__(self, status: Status, clock: WorldClock, post: Post) -> None:
        self.envelopes = 0  # how many delayed messages are pending
        self._status, self._clock, self._post = status, clock, post
        self._heap: list[tuple[int, int, int, Appointment]] = []  # a tie goes by the owner's spawn order, then by age
        self._sends: dict[Actor, dict[Appointment, None]] = {}  # the pending messages by their owner, oldest first
        self._made = 0
        self._weed_at = 1024  # the length of the heap at which cancelled entries are removed
        self._awaited: dict[tuple[Actor, int], Appointment] = {}  # those that data refers to before they are loaded

    def post_later(self, delay: Duration, owner: Actor, target: Actor, envelope: Envelope) -> Appointment:
        if self.envelopes >= self._post.ceiling and event_in(envelope):
            advice = "cancel those that are no longer needed, or raise World(max_mail=...)"
            raise MailboxFull(f"{self.envelopes:,} delayed messages are waiting; {advice}")
        if self._post.carrying:
            envelope = with_context(envelope)
        appointment = Appointment(self._after(delay))
        appointment.owner, appointment.target, appointment.envelope = owner, target, envelope
        appointment.sent = self._clock.now
        return self._add(appointment)

    def call_later(self, delay: Duration, action: Callable[[], object]) -> Appointment:
        return self.call_at(self._after(delay), action)

    def call_at(self, time: int, action: Callable[[], object]) -> Appointment:
        appointment = Appointment(time)
        appointment.action = action
        return self._add(appointment)

    def _after(self, delay: Duration) -> int:
        if self._status.catch_up is not None:
            self._status.catch_up()
        return self._clock.now + flicks(delay)

    def _add(self, appointment: Appointment) -> Appointment:
        owner, appointment.agenda = appointment.owner, self
        if owner is not None:
            self._sends.setdefault(owner, {})[appointment] = None
            self.envelopes += 1
        self._made += 1
        self._status.rescheduled = True
        heappush(self._heap, (appointment.due, owner.order if owner else -1, self._made, appointment))
        if len(self._heap) > self._weed_at:
            self._heap[:] = [(*key, one) for *key, one in self._heap if one.agenda]  # type: ignore[misc]
            heapify(self._heap)
            self._weed_at = 2 * len(self._heap) + 1024
        return appointment

    def withdraw(self, owner: Actor, appointment: Appointment) -> None:
        del self._sends[owner][appointment]
        self.envelopes -= 1
        if not self._sends[owner]:
            del self._sends[owner]

    def sends_of(self, owner: Actor) -> Collection[Appointment]:
        return self._sends.get(owner, ())

    def all_envelopes(self) -> Iterator[Envelope]:
        return (one.envelope for sends in self._sends.values() for one in sends if one.envelope)

    def cancel_sends(self, owner: Actor, target: Actor | None = None) -> None:
        """Withdraws an actor's delayed messages: all of them, or those for `target`."""
        for appointment in list(self._sends[owner]) if owner in self._sends else ():
            if target is None or appointment.target is target:
                appointment.cancel()

    def stopped_senders(self) -> list[Actor]:
        """The actors that have ended, and whose delayed messages have yet to be sent."""
        return sorted([owner for owner in self._sends if not owner.alive], key=BY_ORDER)

    def next_time(self) -> int:
        while self._heap:
            due, _, _, appointment = self._heap[0]
            if appointment.agenda is not None:
                return due
            heappop(self._heap)
        return NEVER

    def take_due(self) -> Iterator[tuple[int, Appointment]]:
        """Takes out those that are due, each with a number that tells the order in which they were made."""
        heap, horizon = self._heap, self._clock.now + SLACK
        while heap and heap[0][0] <= horizon:
            _, _, age, appointment = heappop(heap)
            yield age, appointment

    def run_due(self) -> None:
        if not self._heap:
            return
        due: Iterable[Appointment] = (appointment for _, appointment in self.take_due())
        if shuffler := self._status.shuffler:  # or else the oldest actor's message would always arrive first
            rank = rank_by(shuffler.key(Occasion.DELAYED_MAIL, self._clock.now))
            due = sorted(due, key=lambda one: (one.due, rank(one.owner) if one.owner else -1))
        for appointment in due:
            self.keep(appointment)

    def run_due_among(self, actors: list[Actor], fire_timers: Callable[[Actor], None]) -> None:
        """All that is due at a moment, in spawn order. An actor's delayed messages go out before its timers fire."""
        due = sorted((one for _, one in self.take_due()), key=_owners_order)[::-1] if self._heap else []
        for actor in actors:
            while due and _owners_order(due[-1]) <= actor.order:
                self.keep(due.pop())
            fire_timers(actor)
        while due:
            self.keep(due.pop())

    def keep(self, appointment: Appointment) -> None:
        """Posts the message of an appointment that is due, or calls its action."""
        target, envelope, action = appointment.target, appointment.envelope, appointment.action
        appointment.cancel()
        if target is not None and envelope is not None:
            self._post.put_notice(target, envelope)
            if target.program.traced and appointment.sent is not None:
                self._status.observers.notify(ON_DELAY, target, envelope, appointment.sent)
        elif action is not None:
            action()

    # Saving. Sleeps and timeouts are not saved, as their coroutines are not.

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor in self._sends:
            saved["sends"] = [
                {**writer.envelope(one.envelope), "to": writer.address(one.target), "due": whole(one.due)}
                for one in self._sends[actor]
                if one.envelope is not None and one.target is not None
            ]

    @contextmanager
    def keeping_calls(self) -> Iterator[None]:
        """A block that rewinds the agenda. The sleeps and timeouts of the host are those of now, and stay."""
        calls = [(one, one.action) for *_, one in sorted(entry for entry in self._heap if entry[-1].action)]
        for *_, one in self._heap:  # one that is not put back must not seem to be pending
            one.agenda = None
        yield
        if past := [one for *_, one in self._heap if one.action is not None]:
            self._heap[:] = [entry for entry in self._heap if entry[-1].action is None]
            heapify(self._heap)
        for one in past:
            one.cancel()
        for one, action in calls:
            one.action = action
            self._add(one)

    def send_at(self, owner: Actor, place: int) -> Appointment:
        """One of an actor's delayed messages, by its place among them. It is blank until it has been loaded."""
        sends = self.sends_of(owner)
        if (owner, place) not in self._awaited and place < len(sends):
            return list(sends)[place]
        return self._awaited.setdefault((owner, place), Appointment())

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        for place, send in enumerate(saved.get("sends", ())):
            appointment = self._awaited.setdefault((actor, place), Appointment())
            appointment.due, appointment.owner = integer(send["due"]), actor
            appointment.target, appointment.envelope = reader.address(send["to"]), reader.envelope(send)
            self._add(appointment)

    def finish_loading(self) -> None:
        self._awaited.clear()

    def clear(self) -> None:
        self._awaited.clear()
        for owner in list(self._sends):
            self.cancel_sends(owner)


def _owners_order(appointment: Appointment) -> int:
    return appointment.owner.order if appointment.owner else -1
