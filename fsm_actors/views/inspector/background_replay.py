"""A second replay, which plays a whole recording from its start, a little at a time, while a page is open.

It fills in the graphs, notes the actors that end, and finds out early if the code has changed.

A recording stores no steps, so an actor's life is found by tracing it here. The first actors are traced in any case,
for as long as their lives are short. For any other that a page asks about, this replay starts over.
"""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.runtime.core.messages import Envelope, event_in
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.store import Replay
from fsm_actors.store.replay import play_through
from fsm_actors.store.scenarios import ScenarioReplay
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.controls import Stretch
from fsm_actors.views.inspector.ended import EndedActors
from fsm_actors.views.inspector.life import Life
from fsm_actors.views.inspector.steps import Narrator, Words

_STOPS: Final = 150  # the ticks at which it counts the actors in each state
_ASKED: Final = 8  # lives that are kept because a page has asked for them
_UNASKED = 100  # actors that are traced in any case
_SHORT = 2000  # steps, beyond which a life that no page has asked for is dropped


def concluded(replay: Replay, world: World) -> World:
    """Handles a scenario's events of this tick, or its first mail, so that the world looks as in `replay --to`."""
    if isinstance(replay, ScenarioReplay) and monitor_of(world).tick != replay.last:
        replay.conclude()
    return world


class BackgroundReplay(Narrator):
    def __init__(self, replay: Replay) -> None:
        super().__init__()
        self._replay, self._end, self._stretch = replay, replay.last, Stretch()
        self._stops = sorted({replay.first + (replay.last - replay.first) * n // _STOPS for n in range(_STOPS + 1)})
        self._tick: int | None = None  # where it is; None if it is to start over
        self._lives: dict[int, Life] = {}  # by the actor's number
        self._asked: dict[int, None] = {}  # the numbers of the lives that pages have asked for, the latest last
        self._unasked: set[int] = set()
        self._sent: dict[
            tuple[int, int], tuple[Any, int]
        ] = {}  # by receiver and event: late mail, and when it was sent
        self._traced: dict[str, Actor] = {}
        self._monitor: Monitor | None = None  # of the world that it is playing
        self._resumed = 0, 0  # the time of the latest resume under changed code, and the first tick that shows it
        self.agreed = replay.first  # it has found no difference up to this tick
        self.ended = EndedActors(limits.ENDED_IN_RECORDING)
        replay.observe(self)
        replay.observe(self.ended)

    @property
    def busy(self) -> bool:
        return bool(self._stops) or not all(life.complete for life in self._lives.values())

    def life_of(self, number: int) -> Life:
        """As much of an actor's life as is known so far. The rest is found from now on."""
        if number not in self._lives:
            if self._monitor is not None and number < self._monitor.spawned:  # it has missed that actor's start
                self._lives = {known: life if life.complete else Life() for known, life in self._lives.items()}
                self._tick = None
            self._lives[number] = Life()
        self._asked[number] = self._asked.pop(number, None)
        if len(self._asked) > _ASKED:
            del self._asked[next(iter(self._asked))]
        return self._lives[number]

    def _drop_unwanted(self, monitor: Monitor) -> None:
        for number, life in list(self._lives.items()):
            if number not in self._asked and (number not in self._unasked or life.length > _SHORT):
                del self._lives[number]
        for name, actor in list(self._traced.items()):
            if actor.number not in self._lives:
                monitor.untrace(self._traced.pop(name))

    def go_on(self, count: Callable[[Monitor], object]) -> None:
        """Plays a short stretch, and passes `count` the world if it has come to a stop. Raises `Diverged`."""
        replay, began, afresh = self._replay, perf_counter(), self._tick is None
        tick = replay.first if self._tick is None else self._tick
        wanted = 0 if afresh else (self._stops[0] if self._stops else self._end) - tick
        self._tick = None  # in case it fails
        if afresh:
            self._traced, self._monitor, self._resumed, self._sent, self.latest = {}, None, (0, 0), {}, {}
        tick += min(wanted, self._stretch.ticks)
        monitor = monitor_of(concluded(replay, play_through(replay, tick, afresh)))
        self._tick, self.agreed = tick, max(self.agreed, replay.checked or 0)
        self._stretch.adapt(wanted, perf_counter() - began)
        self._drop_unwanted(monitor)
        for life in self._lives.values():
            if not life.complete:
                life.until, life.complete = monitor.now, tick >= self._end
        if self._stops and tick == self._stops[0]:
            del self._stops[0]
            count(monitor)

    def end_at(self, tick: int) -> None:
        """The replay has turned out to differ from the recording after this tick, so the lives may be untrue."""
        if tick == self._end:
            self.give_up()
            return
        self._end, self._stops = tick, [stop for stop in self._stops if stop <= tick]
        self._lives, self._tick = {number: Life() for number in self._lives}, None

    def give_up(self) -> None:
        self._stops.clear()
        for life in self._lives.values():
            if not life.complete:
                life.complete, life.remark = True, "The rest of the recording could not be replayed."

    # Tracing

    def on_spawn(self, ref: ActorRef[Any]) -> None:
        """A fresh world announces the actors of its snapshot too, and only those have states already."""
        actor, before = actor_of(ref), self._monitor
        self._monitor = monitor = monitor_of(ref)
        if before is not None and before.world is not monitor.world:
            self._resumed = before.now, min(before.tick + 1, self._replay.last)
        if len(self._unasked) < _UNASKED and actor.number not in self._unasked:
            self._unasked.add(actor.number)
            self._lives.setdefault(actor.number, Life())
        if (life := self._lives.get(actor.number)) is None or life.complete:
            return
        if swarm_in(ref) is not None:
            life.complete, life.remark = True, "The steps of a swarm and its members are not traced."
            return
        self._traced[actor.name] = actor
        monitor.trace(actor)
        if life.name or not actor.finished:
            cause = "resumed under changed code" if life.name else "the recording begins"
            self.note(actor, {"kind": "life", "cause": cause})

    def on_stop(self, ref: ActorRef[Any]) -> None:
        super().on_stop(ref)
        if self._traced.get(ref.name) is (actor := actor_of(ref)) and (life := self._lives.get(actor.number)):
            life.complete = True

    def _on_delay(self, actor: Actor, envelope: Envelope, sent: int) -> None:
        if self._traced.get(actor.name) is actor and (carried := event_in(envelope)):
            _, event, _, _ = carried
            self._sent.setdefault((actor.number, id(event)), (event, sent))

    def source_of(self, actor: Actor, event: Any, sender: Any) -> Words:
        """It adds when the event was sent if that was before now, and else how far the sender's life has come."""
        source, now = super().source_of(actor, event, sender), actor.clock.now
        _, sent = self._sent.pop((actor.number, id(event)), (event, now))
        if source and sent < now:
            return {**source, "sent": sent}
        traced = self._traced.get(sender.name) if source else None
        life = self._lives.get(traced.number) if traced and traced.ref is sender and traced is not actor else None
        return {**source, "sender_step": life.latest_step} if life and not life.remark else source

    def followed(self, name: str) -> Actor | None:
        actor = self._traced.get(name)
        return actor if actor and actor.alive else None

    def note(self, actor: Actor, words: Words, event: Any = None) -> None:
        """A resume under changed code plays some of the past again, and those steps are put where it took place."""
        life, monitor = self._lives.get(actor.number), self._monitor
        if monitor and life and not life.complete and self._traced.get(actor.name) is actor:
            tick = monitor.tick if words["kind"] == "life" and not life.name else self._tick_that_shows(monitor)
            life.add(actor, max(monitor.now, self._resumed[0]), max(tick, self._resumed[1]), words)

    def _tick_that_shows(self, monitor: Monitor) -> int:
        """What happens between two ticks is first seen at the later one."""
        replay, tick = self._replay, monitor.tick
        is_within = monitor.in_tick or (isinstance(replay, ScenarioReplay) and replay.concludes)
        return tick if is_within and monitor.now <= monitor.time_of(tick) else min(tick + 1, replay.last)
