"""Coroutines that wait for each other.

An async handler keeps its actor from taking mail, so no event can break a cycle of handlers that wait for replies,
states or room. The wait that would close such a cycle raises `Deadlock`. A cycle through a `join`, a task, or an ask
that is deferred or kept open may yet be broken by a stop or an event, so a live world only warns when one lasts.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Final, Protocol

from fsm_actors.errors import Deadlock
from fsm_actors.runtime.asks import Ask

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.jobs import Job
    from fsm_actors.runtime.kernel import Kernel

_LOOKS: Final = 2  # for cycles, in each `stall_after`
_CYCLES_PER_LOOK: Final = 10
_LINKS_SHOWN: Final = 8


class Dependence(Protocol):
    """A wait that only `target` can end."""

    done: bool
    target: Actor
    needs_mail: bool  # whether it cannot end while an async handler has `target`


class Dependences:
    """Which coroutine waits for which actor. `Job.asking` has the one direction, and `blocked` the other."""

    __slots__ = ("blocked",)

    def __init__(self) -> None:
        self.blocked: dict[Actor, dict[Dependence, Job]] = {}  # the handlers that wait for an actor to take mail

    def add(self, job: Job, wait: Dependence) -> None:
        job.asking[wait] = None
        if job.task is None and wait.needs_mail:
            self.blocked.setdefault(wait.target, {})[wait] = job

    def remove(self, job: Job, wait: Dependence) -> None:
        del job.asking[wait]
        if (waits := self.blocked.get(wait.target)) and waits.pop(wait, None) and not waits:
            del self.blocked[wait.target]

    def refuse_cycle(self, asker: Actor, target: Actor, *, holds_actor: bool) -> None:
        """Searches from both ends by turns, and stops when either runs out, so a long chain is cheap to extend."""
        came_from = {target: asker}
        if target is not asker:
            if not holds_actor or target.ties.handler is None or asker not in self.blocked:
                return
            backward = chain(self._waiting_for(asker, target), repeat(False))
            for _, may_meet in zip(_awaited_by(target, came_from), backward, strict=False):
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
            for wait, job in self.blocked.get(pending.pop(), {}).items():
                if not wait.done and job is job.actor.ties.handler and job.actor not in seen:
                    if job.actor is goal:
                        yield from repeat(True)
                    seen.add(job.actor)
                    pending.append(job.actor)
                yield True


def _awaited_by(actor: Actor, came_from: dict[Actor, Actor]) -> Iterator[None]:
    """Yields for each wait that leads on from `actor`, and notes in `came_from` how each actor was reached."""
    pending = [actor]
    while pending:
        handler = (actor := pending.pop()).ties.handler
        for wait in handler.asking if handler else ():
            if wait.needs_mail and not wait.done and wait.target not in came_from:
                came_from[wait.target] = actor
                pending.append(wait.target)
            yield


async def watch_for_cycles(kernel: Kernel) -> None:
    """Warns, once each, of cycles all of whose waits have lasted for `stall_after`."""
    from anyio import sleep

    ages: dict[Dependence, int] = {}  # in looks
    told: set[Dependence] = set()
    while True:
        await sleep(kernel.stall_after / _LOOKS)
        ages = {wait: ages.get(wait, -1) + 1 for wait in open_waits(kernel)}
        told.intersection_update(ages)
        for _ in range(_CYCLES_PER_LOOK):
            cycle = find_cycle(kernel, {wait for wait, age in ages.items() if age >= _LOOKS} - told)
            if not cycle:
                break
            told.update(wait for _, wait in cycle)
            kernel.driver.warn(
                f"these have waited for each other for {kernel.stall_after:g} s, and only other mail can end that: "
                f"{describe(cycle)}; use me.send for one of the waits, or give it a timeout"
            )


def open_waits(kernel: Kernel) -> dict[Dependence, None]:
    return {wait: None for job in kernel.jobs.known.values() for wait in job.asking if not wait.done}


def find_cycle(kernel: Kernel, waits: Collection[Dependence]) -> list[tuple[Job, Dependence]]:
    """One cycle among `waits`, each with the job that waits; or none."""
    from graphlib import CycleError, TopologicalSorter

    graph: TopologicalSorter[Any] = TopologicalSorter()
    owners = {wait: job for job in kernel.jobs.known.values() for wait in job.asking if wait in waits}
    for wait, job in owners.items():
        for other in _could_end(job, wait):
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


def _could_end(job: Job, wait: Dependence) -> list[Job]:
    """The coroutines that a wait hangs on: its target's async handler, or else the tasks that move the target on."""
    ties = wait.target.ties
    if ties.handler is not None:
        return [ties.handler]
    watches = job.task is not None and not isinstance(wait, Ask) and (wait.target is job.actor or not wait.needs_mail)
    if watches or ties.blocked:  # a task may well wait for an actor's end, or for its own actor, as long as it lives
        return []
    return list((ties.tasks or {}).values())


def describe(cycle: list[tuple[Job, Dependence]]) -> str:
    links = [f"{job} waits for {wait}" for job, wait in cycle[:_LINKS_SHOWN]]
    return ", and ".join(links) + (f", and {len(cycle) - len(links):,} more" if len(cycle) > len(links) else "")
