"""Things to do at a time of the world: delayed letters, the ends of sleeps, and timeouts.

They are kept at the start of the first tick that reaches their time, before any actor's turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING

from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.engine.clock import NEVER, SECOND, flicks
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import MailboxFull, UsageError
from fsm_actors.runtime.control import event_in
from fsm_actors.runtime.waits import Waiter

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel


class Appointment:
    """Either `owner` sends `letter` to `target`, or `action` is called."""

    __slots__ = ("due", "owner", "target", "letter", "action", "pending")

    def __init__(self, due: int) -> None:
        self.due = due
        self.owner: Actor | None = None
        self.target: Actor | None = None
        self.letter: Letter | None = None
        self.action: Callable[[], object] | None = None
        self.pending = True

    def cancel(self) -> None:
        if self.owner is not None:
            (self.owner.ties.appointments or {}).pop(self, None)
            self.owner.kernel.agenda.letters -= 1
        self.pending = False
        self.owner = self.target = self.letter = self.action = None


class Agenda:
    __slots__ = ("kernel", "heap", "made", "letters", "crowded", "lapsed")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.heap: list[tuple[int, int, int, Appointment]] = []  # ties go by the owner's spawn order, then by age
        self.made = 0
        self.letters = 0  # how many of the pending appointments have an owner
        self.crowded = 1024  # the length at which cancelled entries are weeded out
        self.lapsed: list[Callable[[], object]] | None = None  # if a driver takes them, timeouts of outside tasks

    def add(self, appointment: Appointment) -> Appointment:
        owner = appointment.owner
        if owner is not None:
            ties = owner.tie()
            ties.appointments = ties.appointments or {}
            ties.appointments[appointment] = None
            self.letters += 1
        self.made += 1
        heappush(self.heap, (appointment.due, owner.order if owner else -1, self.made, appointment))
        if len(self.heap) > self.crowded:
            self.heap[:] = [entry for entry in self.heap if entry[3].pending]
            heapify(self.heap)
            self.crowded = 2 * len(self.heap) + 1024
        return appointment

    def post_later(self, delay: Duration, owner: Actor, target: Actor, letter: Letter) -> Appointment:
        if self.letters >= self.kernel.post.ceiling and event_in(letter):
            advice = "cancel those that are no longer needed, or raise World(max_mail=...)"
            raise MailboxFull(f"{self.letters:,} delayed messages are waiting; {advice}")
        appointment = Appointment(self.kernel.clock.now + flicks(delay))
        appointment.owner, appointment.target, appointment.letter = owner, target, letter
        return self.add(appointment)

    def call_later(self, delay: Duration, action: Callable[[], object]) -> Appointment:
        appointment = Appointment(self.kernel.clock.now + flicks(delay))
        appointment.action = action
        return self.add(appointment)

    def next_time(self) -> int:
        heap = self.heap
        while heap and not heap[0][3].pending:
            heappop(heap)
        return heap[0][0] if heap else NEVER

    def keep(self, horizon: int) -> None:
        heap = self.heap
        while heap and heap[0][0] <= horizon:
            appointment = heappop(heap)[3]
            target, letter, action = appointment.target, appointment.letter, appointment.action
            appointment.cancel()
            if target is not None and letter is not None:
                self.kernel.post.boxes.setdefault(target, []).append(letter)
            elif action is not None:
                action()

    async def sleep(self, duration: Duration) -> None:
        self.kernel.driver.refuse_other_loop("a sleep in world time")
        waiter = Waiter(self.kernel, "the end of a sleep")
        appointment = self.call_later(duration, waiter.resolve)
        if appointment.due == self.kernel.clock.now:
            waiter.resolve()
        try:
            await waiter.wait()
        except UsageError:
            job = self.kernel.jobs.current() if self.kernel.closed else None
            cleanup = job.cleanup if job else None
            if not (cleanup and await cleanup.sleep_after_close((appointment.due - self.kernel.clock.now) / SECOND)):
                raise
        finally:
            appointment.cancel()

    @contextmanager
    def fail_after(self, duration: Duration) -> Iterator[None]:
        from anyio import CancelScope

        kernel, job = self.kernel, self.kernel.jobs.attached()
        kernel.driver.refuse_other_loop("the work inside world.fail_after")
        kernel.refuse_in_hook("the work inside world.fail_after")
        with CancelScope() as scope:

            def expire() -> None:
                if job is not None:
                    kernel.jobs.make_ready(job, scope.cancel)
                    return
                kernel.driver.owes_courtesy = True
                if self.lapsed is None:
                    scope.cancel()
                else:
                    self.lapsed.append(scope.cancel)

            appointment = self.call_later(duration, expire)
            try:
                yield
            finally:
                appointment.cancel()
        if scope.cancelled_caught:
            raise TimeoutError(f"{to_seconds(duration):g} s of world time have passed")
