"""What the page can ask for. Each call takes a JSON object and gives one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from itertools import islice
from math import inf
from typing import Any, Final, TypeAlias

from fsm_actors import limits
from fsm_actors.describe.text import visible
from fsm_actors.engine.clock import SECOND
from fsm_actors.errors import UnknownName, UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.views.inspector import actors, charts, positions, sight
from fsm_actors.views.inspector.budget import Budget, Job
from fsm_actors.views.inspector.controls import Controls
from fsm_actors.views.inspector.counts import History
from fsm_actors.views.inspector.following import Following
from fsm_actors.views.inspector.ground import Ground, Window
from fsm_actors.views.inspector.previews import label
from fsm_actors.views.player import words

Answer: TypeAlias = dict[str, Any]

_ROWS: Final = 300  # of the list
_TICKS: Final = 100_000  # in one step
_LARGEST: Final = 1 << 53


class Query:
    """The values of one request, checked as they are read."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) is not None

    def text(self, name: str) -> str:
        value = self.values.get(name, "")
        if not isinstance(value, str):
            raise UsageError(f"`{name}` must be text")
        return value

    def whole(self, name: str, default: int | None = None, most: int = _LARGEST) -> int:
        value = self.values.get(name, default)
        if type(value) is not int or not 0 <= value <= most:
            raise UsageError(f"`{name}` must be a whole number from 0 to {most:,}")
        return value


class Api:
    def __init__(self, controls: Controls, title: str) -> None:
        self._controls, self._title = controls, label(str(title))
        self._following, self._charts = Following(controls), charts.Charts()
        self._history, self._ground = History(), Ground()
        self._views, self._lists, self._surveys = Budget(0.01), Budget(0.02), Budget(0.03)
        controls.on_new_world = self._following.carry_over
        self.calls: dict[str, Callable[[Query], Awaitable[Answer]]] = {
            call.__name__: call
            for call in (
                self.view,
                self.rows,
                self.survey,
                self.network,
                self.chart,
                self.picture,
                self.control,
                self.hint,
                self.send,
            )
        }

    def close(self) -> None:
        self._following.forget()

    async def view(self, query: Query) -> Answer:
        """The clock, tick health, and all about one actor."""
        controls = self._controls
        if controls.plays_when_seen:
            controls.plays_when_seen = False
            controls.play(True, controls.speed)
        return await self._views.spend(self._view(query), rest=controls.moving)

    def _view(self, query: Query) -> Job[Answer]:
        yield
        answer = self._status()
        if "actor" in query and (actor := self._following.find(query.whole("actor"))):
            model = actor.program.model
            shown = answer["actor"] = actors.details(self._following.follow(actor))
            shown["chart"] = self._charts.number(model)
            if charts.is_large(model):
                lit = sorted({*shown["active"], *shown["paused"]})[: limits.PICTURE_PARTS]
                shown["states"] = charts.boxes(model.nodes[index] for index in lit)
        return answer

    def _status(self) -> Answer:
        controls = self._controls
        monitor, failure = controls.monitor, controls.trouble
        cause = [f"{type(failure).__name__}: {failure}", *getattr(failure, "__notes__", ())]
        return {
            "title": self._title,
            "kind": controls.kind,
            "tick": monitor.tick,
            "time": monitor.now / SECOND,
            "rate": controls.world.rate,
            "heading": controls.heading,
            "first": controls.first,
            "last": controls.last,
            "playing": controls.playing,
            "speed": "max" if controls.speed == inf else controls.speed,
            "ended": controls.ended,
            "closed": controls.closed,
            "failure": failure and visible("\n".join(cause)[:2000], lines=True),
            "stats": monitor.stats()._asdict(),
            "tick_times": [round(1e6 * time) for time in islice(reversed(monitor.tick_times), 100)],
        }

    async def rows(self, query: Query) -> Answer:
        """A stretch of the actors that match a search."""
        job = self._rows(query.text("search"), query.whole("first", 0), query.whole("count", 100, _ROWS))
        return await self._lists.spend(job, rest=self._controls.moving)

    def _rows(self, search: str, first: int, count: int) -> Job[Answer]:
        everyone = list(self._controls.monitor.actors.values())
        found = yield from actors.search(everyone, search)
        rows = [actors.row(actor) for actor in found[first : first + count]]
        return {"total": len(everyone), "found": len(found), "first": first, "rows": rows}

    async def survey(self, query: Query) -> Answer:
        """The counts and the map, with a `layer` from `left`, `top` to `right`, `bottom`, and an `actor`'s sight."""
        window = (
            query.whole("left", 0),
            query.whole("top", 0),
            query.whole("right", _LARGEST),
            query.whole("bottom", _LARGEST),
        )
        chosen = query.whole("actor") if "actor" in query else None
        job = self._survey((query.text("colour"), query.text("shape")), query.text("layer"), window, chosen)
        more = await self._controls.scout(lambda seen: list(self._history.sample(seen, [*seen.actors.values()])))
        return {**await self._surveys.spend(job, rest=self._controls.moving), "scouting": more}

    def _survey(self, lenses: tuple[str, str], layer: str, window: Window, chosen: int | None) -> Job[Answer]:
        monitor = self._controls.monitor
        tick, everyone = monitor.tick, list(monitor.actors.values())
        now = yield from self._history.sample(monitor, everyone)
        space, numbers = yield from self._ground.survey(monitor, layer, window)
        places = yield from positions.survey(monitor, everyone, numbers, lenses, self._history)
        if places is not None:
            actor = None if chosen is None else self._following.find(chosen)
            places |= {"space": space, "chosen": actor and sight.drawn(self._controls.monitor, actor, numbers)}
        return {"tick": tick, "counts": self._history.shown(now), "map": places}

    async def network(self, query: Query) -> Answer:
        """The nodes and links of the map."""
        graph = await self._surveys.spend(self._ground.graph(self._controls.monitor), rest=False)
        if graph is None:
            raise UsageError("the world's space is not a network")
        return graph.shown

    async def chart(self, query: Query) -> Answer:
        from anyio import to_thread

        return await to_thread.run_sync(charts.description, self._charts[query.whole("chart")])  # it reads sources

    async def picture(self, query: Query) -> Answer:
        return await self._charts.picture(self._charts[query.whole("chart")])

    async def control(self, query: Query) -> Answer:
        """One of `step` (ticks), `seek` (a tick), or `playing` and `speed`."""
        controls = self._controls
        if controls.closed:
            raise UsageError("the world has closed")
        controls.plays_when_seen = False
        if "step" in query:
            controls.step(query.whole("step", most=_TICKS))
        elif "seek" in query:
            controls.seek(query.whole("seek"))
        else:
            playing, speed = query.values.get("playing", controls.playing), query.values.get("speed", controls.speed)
            speed = inf if speed == "max" else speed
            if type(playing) is not bool:
                raise UsageError("`playing` must be true or false")
            if type(speed) not in (int, float) or not 0.001 <= speed <= controls.fastest or 1e9 < speed < inf:
                raise UsageError(f"`speed` must be a number from 0.001 to {min(controls.fastest, 1e9):,.0f}")
            controls.play(playing, speed)
        return self._status()

    async def hint(self, query: Query) -> Answer:
        """The fields that an actor's rules read of an event."""
        found = words.completions(self._actor(query), ["send", query.text("event")])
        return {"fields": [field for field, _ in islice(found, 20)]}

    async def send(self, query: Query) -> Answer:
        if self._controls.kind == "recording":
            raise UsageError("a recording cannot be changed; inspect its scenario to send events")
        actor, event = self._actor(query), query.text("event").strip()
        if not event:
            raise UsageError("give the name of an event")
        fields = words.fields(words.split(query.text("fields")))
        for name, value in fields.items():
            if isinstance(value, str) and value.startswith("@") and value[1:] in self._controls.world:
                fields[name] = self._controls.world[value[1:]]
        self._controls.world[actor.name].send_nowait(event, **fields)
        self._controls.deliver()
        return {}

    def _actor(self, query: Query) -> Actor:
        actor = self._following.find(query.whole("actor"))
        if actor is None or not actor.alive:
            raise UnknownName("that actor has ended; choose another")
        return actor
