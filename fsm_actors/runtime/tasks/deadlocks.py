"""Coroutines that wait for each other.

An async handler keeps its actor from taking mail, so no event can break a cycle of handlers that wait for replies,
states or room. The wait that would close such a cycle raises `Deadlock`. A cycle through a `join`, a task, or an ask
that is deferred or kept open may yet be broken by a stop or an event, so a live world only warns when one lasts.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, repeat
from typing import Any, Final

from fsm_actors.errors import Deadlock
from fsm_actors.runtime.core.actor import FREE, Actor
from fsm_actors.runtime.core.waiters import ActorWait, Ask
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.jobs import Jobs

_LOOKS: Final = 2  # for cycles, in each `stall_after`
_CYCLES_PER_LOOK: Final = 10
_LINKS_SHOWN: Final = 8


class WaitGraph:
    """Which coroutine waits for which actor. `Job.asking` has the one direction, and `_blocked` the other."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._blocked: dict[Actor, dict[ActorWait, Job]] = {}  # the handlers that wait for an actor to take mail

    def add(self, job: Job, wait: ActorWait) -> None:
        job.asking[wait] = None
        if job.task is None and wait.needs_mail:
            self._blocked.setdefault(wait.target, {})[wait] = job

    def remove(self, job: Job, wait: ActorWait) -> None:
        del job.asking[wait]
        if (waits := self._blocked.get(wait.target)) and waits.pop(wait, None) and not waits:
            del self._blocked[wait.target]

    async def wait(self, wait: ActorWait) -> None:
        job = wait.job or self._jobs.status.current()  # a detached task or a call is a link too
        if not isinstance(job, Job):
            await wait.wait()
            return
        self.add(job, wait)
        try:
            await wait.wait()
        finally:
            self.remove(job, wait)

    def refuse_deadlock(self, wait: ActorWait) -> None:
        job, target = wait.job, wait.target
        if not isinstance(job, Job):
            return
        if job is self._jobs.handler_of(target):
            advice = "but has the actor to itself; use a task"
            raise Deadlock(f"an async handler of {target.name!r} waits for {wait}, {advice}")
        if job.task is None and job.actor is not target and wait.needs_mail:
            self.refuse_cycle(job.actor, target, holds_actor=True)

    def refuse_cycle(self, asker: Actor, target: Actor, *, holds_actor: bool) -> None:
        """Searches from both ends by turns, and stops when either runs out, so a long chain is cheap to extend."""
        came_from = {target: asker}
        if target is not asker:
            if not holds_actor or self._jobs.handler_of(target) is None or asker not in self._blocked:
                return
            backward = chain(self._waiting_for(asker, target), repeat(False))
            for _, may_meet in zip(self._awaited_by(target, came_from), backward, strict=False):
                if asker in came_from or not may_meet:
                    break
            if asker not in came_from:
                return
        way = [asker, came_from[asker]]
        while way[-1] is not asker:
            way.append(came_from[way[-1]])
        cycle = " -> ".join(repr(actor.name) for actor in reversed(way))
        raise Deadlock(f"these asks would wait for each other: {cycle}; use me.send for one of them")

    def _waiting_for(self, actor: Actor, goal: Actor) -> Iterator[bool]:
        """Yields for each wait that leads to `actor`, and without end once `goal` is among those who wait."""
        pending, seen = [actor], {actor}
        while pending:
            for wait, job in self._blocked.get(pending.pop(), {}).items():
                if not wait.done and job.has_actor and job.actor not in seen:
                    if job.actor is goal:
                        yield from repeat(True)
                    seen.add(job.actor)
                    pending.append(job.actor)
                yield True

    def _awaited_by(self, actor: Actor, came_from: dict[Actor, Actor]) -> Iterator[None]:
        """Yields for each wait that leads on from `actor`, and notes in `came_from` how each actor was reached."""
        pending = [actor]
        while pending:
            handler = self._jobs.handler_of(actor := pending.pop())
            for wait in handler.asking if handler else ():
                if wait.needs_mail and not wait.done and wait.target not in came_from:
                    came_from[wait.target] = actor
                    pending.append(wait.target)
                yield

    async def watch_for_cycles(self) -> None:
        """Warns, once each, of cycles all of whose waits have lasted for `stall_after`."""
        from anyio import sleep

        status = self._jobs.status
        ages: dict[ActorWait, int] = {}  # in looks
        told: set[ActorWait] = set()
        while True:
            await sleep(status.stall_after / _LOOKS)
            ages = {wait: ages.get(wait, -1) + 1 for wait in self.open_waits()}
            told.intersection_update(ages)
            for _ in range(_CYCLES_PER_LOOK):
                cycle = self.find_cycle({wait for wait, age in ages.items() if age >= _LOOKS} - told)
                if not cycle:
                    break
                told.update(wait for _, wait in cycle)
                status.warn(
                    f"these have waited for each other for {status.stall_after:g} s, and only other mail can end that: "
                    f"{describe(cycle)}; use me.send for one of the waits, or give it a timeout"
                )

    def open_waits(self) -> dict[ActorWait, None]:
        return {wait: None for job in self._jobs.known.values() for wait in job.asking if not wait.done}

    def find_cycle(self, waits: Collection[ActorWait]) -> list[tuple[Job, ActorWait]]:
        """One cycle among `waits`, each with the job that waits; or none."""
        from graphlib import CycleError, TopologicalSorter

        graph: TopologicalSorter[Any] = TopologicalSorter()
        owners = {wait: job for job in self._jobs.known.values() for wait in job.asking if wait in waits}
        for wait, job in owners.items():
            for other in self._could_end(job, wait):
                if other.asking:  # which keeps the graph small, however many wait for a coroutine that is merely slow
                    graph.add(wait, job)
                    graph.add(other, wait)
        try:
            graph.prepare()
        except CycleError as error:
            cycle = [(owners[node], node) for node in error.args[1][1:] if node in owners]
            first = min(range(len(cycle)), key=lambda index: cycle[index][0].number)
            return cycle[first:] + cycle[:first]
        return []

    def _could_end(self, job: Job, wait: ActorWait) -> list[Job]:
        """The coroutines that a wait hangs on: its target's async handler, or else the tasks that move it on."""
        if handler := self._jobs.handler_of(wait.target):
            return [handler]
        watches = (
            job.task is not None and not isinstance(wait, Ask) and (wait.target is job.actor or not wait.needs_mail)
        )
        # A task may well wait for an actor's end, or for its own actor, for as long as it lives.
        if watches or wait.target.blocked is not FREE:
            return []
        return list(self._jobs.tasks_of(wait.target).values())


def describe(cycle: list[tuple[Job, ActorWait]]) -> str:
    links = [f"{job} waits for {wait}" for job, wait in cycle[:_LINKS_SHOWN]]
    return ", and ".join(links) + (f", and {len(cycle) - len(links):,} more" if len(cycle) > len(links) else "")
