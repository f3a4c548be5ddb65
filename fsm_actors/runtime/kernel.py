"""All the state of one world, and the parts that work on it. There is none outside, so worlds share nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

from fsm_actors.api.chart import Chart
from fsm_actors.api.refs import ActorRef, actor_of
from fsm_actors.engine import logs
from fsm_actors.engine.clock import Clock
from fsm_actors.engine.compile.program import Program, compiled, program_of
from fsm_actors.engine.observers import NOBODY, Observer, Observers
from fsm_actors.engine.randomness import Stream, key_for_name
from fsm_actors.errors import UsageError
from fsm_actors.runtime.actor import CLOSED, Actor
from fsm_actors.runtime.agenda import Agenda
from fsm_actors.runtime.calls import Calls
from fsm_actors.runtime.gate import Gate
from fsm_actors.runtime.headless import Headless
from fsm_actors.runtime.interrupts import Interrupts
from fsm_actors.runtime.jobs import Jobs
from fsm_actors.runtime.lifecycle import Lifecycle
from fsm_actors.runtime.live import Live
from fsm_actors.runtime.options import DEFAULTS
from fsm_actors.runtime.post import BY_ORDER, Post
from fsm_actors.runtime.schedule import Schedule
from fsm_actors.runtime.stats import Tally
from fsm_actors.runtime.supervision import Supervisor
from fsm_actors.runtime.topics import Topics

if TYPE_CHECKING:
    from fsm_actors.api.world import World
    from fsm_actors.runtime.channels import Channel


class Journal(Protocol):
    """Hears all that decides a run and does not follow from its state. `post.beats` tells the place of each.

    "letter" (actor, letter), before `Gate.enter` posts it; "spawn" (chart, name, data, options, parent);
    "publish" (name, event, sender); "result" (number, value, error), for `Calls.finish`; "begin" (tick) and
    "close", as the schedule starts on each; and "closed", when a tick is complete.
    """

    def note(self, kind: str, *details: Any) -> None: ...


class Kernel:
    def __init__(
        self,
        world: World,
        rate: Fraction,
        seed: int,
        shared: Any,
        headless: bool,
        max_rounds: int,
        max_mail: int,
        max_catch_up: int,
        stall_after: float,
    ) -> None:
        self.world = world
        self.rate, self.seed, self.shared, self.headless = rate, seed, shared, headless
        self.max_rounds, self.max_catch_up, self.stall_after = max_rounds, max_catch_up, stall_after
        self.clock = Clock()
        self.stream = Stream(key_for_name(seed, ""))  # no actor can have that name
        self.actors: dict[str, Actor] = {}  # the living, in spawn order
        self.observers = NOBODY
        self.traced = False
        self.journal: Journal | None = None
        self.replaying = False  # calls and detached tasks do not run: a journal supplies what they gave
        self.inside = False  # whether the synchronous code of the world is running
        self.closed = False
        self.failure: BaseException | None = None  # on its way out of the world
        self.watched: dict[Actor, None] = {}  # those that a `wait_for` looks at
        self.overdue: list[Callable[[], object]] = []  # timeouts of this tick
        self.channels: WeakKeyDictionary[Channel[Any], None] = WeakKeyDictionary()
        self.census: dict[str, Callable[[], Counter[str]]] = {}  # actors that stand for many, such as swarms
        self.tally = Tally()
        self.interrupts = Interrupts()
        self.post = Post(self, max_mail)
        self.gate = Gate(self)
        self.jobs = Jobs(self)
        self.calls = Calls(self)
        self.topics = Topics(self)
        self.agenda = Agenda(self)
        self.schedule: Schedule = Schedule(self, rate)
        self.life: Lifecycle = Lifecycle(self)
        self.supervisor: Supervisor = Supervisor(self)
        self.driver = Headless(self) if headless else Live(self)

    def address(self, to: Any) -> Actor:
        """The actor that a reference or a name stands for. A name that no one has leads to dead letters."""
        if isinstance(to, str):
            return self.actors.get(to) or self.absent(to)
        if to is None:
            raise UsageError("None is no address; me.sender is None for mail from outside, so return a reply instead")
        if not isinstance(to, ActorRef):
            raise UsageError(f"{to!r:.80} is no address; the first argument is an actor's reference or name")
        if actor_of(to).kernel is not self:
            raise UsageError(f"{to.name!r} lives in another world; use its send_nowait or send_threadsafe")
        return actor_of(to)

    def absent(self, name: str, reason: str = "unknown") -> Actor:
        """A stand-in for an actor that is not, or no longer, in the world."""
        actor = Actor(self, name, -1, DEFAULTS)
        actor.reset(_nobody(), self.clock, None)
        actor.alive, actor.plain, actor.tie().reason = False, CLOSED, reason
        return actor

    def outside(self) -> bool:
        """Whether the running code is none of the world's own, so that what it does is an input."""
        return not self.inside and self.jobs.attached() is None

    def refuse_in_hook(self, call: str) -> None:
        if self.inside and not self.driver.in_other_thread():
            advice = "use me.send" if call.endswith("send") else "use me.send, an async handler or a task"
            raise UsageError(f"{call} must be awaited, and no one can await in a sync hook; {advice}")

    def refuse_closed(self) -> None:
        if self.closed:
            raise UsageError("this world is closed; wait inside its `async with` block")

    def fail(self, error: BaseException) -> None:
        """Sends `error` out of the world, unless another is on its way."""
        if self.failure is None:
            self.failure = error
            self.driver.nudge()
        elif error is not self.failure:
            logs.report("error", "a further error while the world was failing", exc_info=error)

    def raise_failure(self) -> None:
        failure, self.failure = self.failure, None
        if failure is not None:
            raise failure

    def look(self, actor: Actor) -> None:
        if actor.ties.lookouts:
            actor.ties.lookouts.look()
        self.unwatch(actor)

    def unwatch(self, actor: Actor) -> None:
        if not actor.ties.lookouts and actor in self.watched:
            del self.watched[actor]
            actor.reroute()

    def look_after_turns(self, *groups: list[Actor]) -> None:
        """Only the actors in `groups` have had a turn and can have moved. It goes through those or the watched."""
        watched: Collection[Actor] = self.watched
        if len(watched) > sum(map(len, groups)):
            watched = {actor for group in groups for actor in group if actor in watched}
        for actor in sorted(watched, key=BY_ORDER):
            self.look(actor)
        while self.overdue:
            self.overdue.pop(0)()

    def set_observers(self, *members: Observer) -> None:
        self.observers = Observers(*members)
        if self.traced != self.observers.traced:
            self.traced = self.observers.traced
            self.schedule.runs = None
            for actor in self.actors.values():
                actor.program = compiled(actor.program.model, self.traced)
                actor.refresh()

    def shut_down(self) -> None:
        """Ends all actors, youngest first, and all waits. Mail that is still waiting is dead."""
        if self.closed:
            return
        self.closed = self.inside = True
        try:
            self.gate.bury_foreign()
            while self.actors:
                for actor in reversed(list(self.actors.values())):
                    self.life.end(actor, "shutdown")
            post = self.post
            for boxes in (post.current, post.boxes):
                while boxes:
                    for actor in sorted(boxes, key=BY_ORDER):
                        for letter in boxes.pop(actor):
                            post.bury(actor, letter)
            post.turn.clear()
            self.jobs.abandon()
            for channel in list(self.channels):
                channel.close()
            self.driver.abandon()
        finally:
            self.inside = False


@cache
def _nobody() -> Program:
    return program_of(Chart("nobody"))
