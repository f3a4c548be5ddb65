"""What the page can ask for. Each call takes a JSON object and gives one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from itertools import islice
from math import inf
from typing import Any, Final, TypeAlias

from fsm_actors import limits
from fsm_actors.engine.clock import SECOND
from fsm_actors.errors import UnknownName, UsageError
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables.entities import model_in, swarm_in
from fsm_actors.views.inspector import actors, charts, listing, sending
from fsm_actors.views.inspector.breakpoints import Breakpoints
from fsm_actors.views.inspector.budget import Budget, Job, finish
from fsm_actors.views.inspector.controls import Controls
from fsm_actors.views.inspector.counts import History
from fsm_actors.views.inspector.ended import End, EndedActors
from fsm_actors.views.inspector.failures import Failures, LastView, cause_of
from fsm_actors.views.inspector.following import Following
from fsm_actors.views.inspector.map_panel import markers, senses
from fsm_actors.views.inspector.map_panel.background import Background
from fsm_actors.views.inspector.previews import label
from fsm_actors.views.inspector.query import LARGEST, Query
from fsm_actors.views.inspector.sampling import Sampling

Answer: TypeAlias = dict[str, Any]

_ROWS: Final = 300  # of the list
_COLUMNS: Final = 2000  # of a timeline
_TICKS: Final = 100_000  # in one step


class Api:
    def __init__(self, controls: Controls, title: str) -> None:
        self._controls, self._title = controls, label(str(title))
        self._following, self._charts = Following(controls), charts.Charts()
        self._history, self._background = History(), Background()
        self._views, self._lists, self._surveys = Budget(0.01), Budget(0.02), Budget(0.03)
        self._failures, self._sampling = Failures(controls), Sampling(controls.monitor, self._history)
        self._last_view, self._breakpoints = LastView(), Breakpoints(controls, self._following)
        self._ended, self._legends = EndedActors(limits.ENDED_ACTORS), markers.Legends(self._history)
        self._ignore_rewinds: Callable[[], None] = lambda: None
        self._ignore_ends: Callable[[], None] = lambda: None
        controls.on_new_world = self._start_afresh
        self.calls: dict[str, Callable[[Query], Awaitable[Answer]]] = {
            call.__name__: call
            for call in (
                self.view,
                self.rows,
                self.survey,
                self.network,
                self.chart,
                self.known_charts,
                self.picture,
                self.control,
                self.pause_on,
                self.life,
                self.visit,
                self.hint,
                self.send,
            )
        }

    def open(self) -> None:
        self._listen()
        self._ignore_rewinds = self._controls.monitor.steering.after_rewind(self._note_rewind)

    def close(self) -> None:
        self._breakpoints.clear()
        self._following.forget()
        self._failures.leave()
        self._sampling.stop()
        self._ignore_rewinds()
        self._ignore_ends()

    def _start_afresh(self) -> None:
        self._following.carry_over()
        self._breakpoints.carry_over()
        self._listen()

    def _listen(self) -> None:
        self._failures.listen()
        self._ignore_ends()
        self._ended.keep_past(self._controls.monitor)
        self._ignore_ends = self._controls.world.observe(self._ended)

    def _note_rewind(self) -> None:
        self._start_afresh()
        self._breakpoints.forget_hit()
        self._history.forget_after(self._controls.monitor.tick)

    async def tell_of_failure(self, error: Exception | None) -> None:
        """The server is about to end. If an error is the reason, an open page gets a last view, which shows it."""
        if error is not None:
            self._failures.note_last(error)
        if error is not None or self._controls.monitor.failing:
            await self._last_view.wait()

    async def view(self, query: Query) -> Answer:
        """The clock, tick health, the latest errors, and all about one actor.

        While the server is `leaving`, it also has the answers of `rows` and `survey`, and takes their values.
        """
        self._keep_counting()
        controls = self._controls
        if controls.plays_when_seen:
            controls.plays_when_seen = False
            controls.play(True, controls.speed)
        answer = await self._views.spend(self._view(query), rest=controls.moving and not self._last_view.under_way)
        self._last_view.note_view(answer["leaving"])
        return answer

    def _keep_counting(self) -> None:
        if self._controls.kind != "recording":  # there, the background replay counts
            self._sampling.keep_on()

    def _view(self, query: Query) -> Job[Answer]:
        yield
        answer, fatal = self._status(), self._failures.fatal
        actor, member = self._find(query) if "actor" in query else (None, None)
        if self._last_view.under_way and fatal and fatal.actor:  # there will be no later chance to open it
            actor, member = fatal.actor, None
            query = Query({**query.values, "actor": actor.number})
        if self._last_view.under_way:  # in one go, so that all panels end on the same moment
            answer |= {"rows": finish(self._rows(query)), "survey": finish(self._survey(query))}
        if actor and (shown := self._details(actor, member)):
            model, answer["actor"] = model_in(actor.ref), shown
            shown["chart"] = self._charts.number(model)
            if charts.is_large(model):
                lit = sorted({*shown["active"], *shown["paused"]})[: limits.PICTURE_PARTS]
                shown["states"] = charts.boxes(model.nodes[index] for index in lit)
        return answer

    def _details(self, actor: Actor, member: int | None) -> Answer | None:
        if swarm_in(actor.ref) is None:
            if member is not None:
                return None
            end = self._end_of(actor.number)
            shown = actors.details(self._following.follow(actor, end.time if end else None))
            return {**shown, "failed_in": self._failures.states_of(actor), "ended_at": end and end.time / SECOND}
        from fsm_actors.views.inspector import members

        if member is None:
            return actors.details(self._following.follow(actor)) | members.of_swarm(actor)
        own = members.of_member(actor, member)
        return own and actors.blank() | own

    def _status(self) -> Answer:
        controls = self._controls
        monitor, failure = controls.monitor, controls.trouble
        return {
            "title": self._title,
            "kind": controls.kind,
            "tick": monitor.tick,
            "time": monitor.now / SECOND,
            "rate": controls.world.rate,
            "heading": controls.heading,
            "first": controls.first,
            "last": controls.last,
            "playing": controls.playing and not (controls.closed or self._last_view.under_way),
            "driven": controls.driven,
            "checked": controls.checked,
            "leaving": self._last_view.under_way,
            "speed": "max" if controls.speed == inf else controls.speed,
            "ended": controls.ended,
            "closed": controls.closed,
            "failure": failure and cause_of(failure),
            **self._failures.shown(),
            **self._breakpoints.shown(),
            "stats": monitor.stats()._asdict(),
            "tick_times": [round(1e6 * time) for time in islice(reversed(monitor.tick_times), 100)],
        }

    async def rows(self, query: Query) -> Answer:
        """A stretch of those that match a `search`, and are counted in a `column` of the graphs."""
        return await self._lists.spend(self._rows(query), rest=self._controls.moving)

    def _rows(self, query: Query) -> Job[Answer]:
        wanted = self._history.counted_in(query.whole("column")) if "column" in query else None
        stretch = query.whole("first", 0), query.whole("count", 100, _ROWS)
        monitor, sought = self._controls.monitor, query.chosen() if "actor" in query else None
        ends = {**self._controls.recorded_ends, **self._ended.by_number}
        ended = {number: end.actor for number, end in ends.items() if end.is_past_in(monitor)} | self._failures.actors()
        answer = yield from listing.rows(monitor, ended, query.text("search"), wanted, stretch, sought)
        if not answer["found"] and wanted is None:  # in a recording, some may match once they have ended
            last = monitor.time_of(self._controls.last or 0)  # past it, a replay may have differed from the recording
            later = [end for number, end in ends.items() if number not in ended and end.time <= last]
            answer["later"] = yield from listing.first_to_end(later, query.text("search"))
        return answer

    async def survey(self, query: Query) -> Answer:
        """The counts and the map, with a `layer` from `left`, `top` to `right`, `bottom`, and an `actor`'s sight."""
        self._keep_counting()
        more = await self._controls.scan(self._count_scanned)
        return {**await self._surveys.spend(self._survey(query), rest=self._controls.moving), "scanning": more}

    def _count_scanned(self, monitor: Monitor) -> None:
        self._history.keep(monitor.tick, finish(self._history.count(monitor)))

    def _survey(self, query: Query) -> Job[Answer]:
        lenses, layer = (query.text("colour"), query.text("shape")), query.text("layer")
        window = (
            query.whole("left", 0),
            query.whole("top", 0),
            query.whole("right", LARGEST),
            query.whole("bottom", LARGEST),
        )
        controls, monitor = self._controls, self._controls.monitor
        tick, everyone = monitor.tick, list(monitor.actors.values())
        now = yield from self._history.count(monitor)
        self._history.keep(tick, now)
        if controls.kind == "recording":  # which may have been cut short
            self._history.forget_after(controls.last or 0)
        space, numbers = yield from self._background.survey(monitor, layer, window)
        places = yield from markers.survey(monitor, everyone, numbers, lenses, self._legends)
        if places is not None:
            actor, member = self._find(query) if "actor" in query else (None, None)
            places |= {"space": space, "chosen": actor and senses.drawn(controls.monitor, actor, member, numbers)}
        return {"tick": tick, "counts": self._history.shown(now), "map": places}

    async def network(self, query: Query) -> Answer:
        """The nodes and links of the map."""
        graph = await self._surveys.spend(self._background.graph(self._controls.monitor), rest=False)
        if graph is None:
            raise UsageError("the world's space is not a network")
        return graph.shown

    async def chart(self, query: Query) -> Answer:
        from anyio import to_thread

        return await to_thread.run_sync(charts.description, self._charts[query.whole("chart")])  # it reads sources

    async def known_charts(self, query: Query) -> Answer:
        """The number and the name of each chart whose actors can have a breakpoint, even if it has none just now."""
        monitor = self._controls.monitor
        of_swarms = {model_in(monitor.actors[name].ref) for name in monitor.swarms if name in monitor.actors}
        known = [*(model for model in self._controls.charts if model not in of_swarms), *self._history.charts.values()]
        by_name = {model.name: model for model in known if not charts.is_large(model)}
        return {"charts": [[self._charts.number(model), label(name)] for name, model in sorted(by_name.items())]}

    async def picture(self, query: Query) -> Answer:
        return await self._charts.picture(self._charts[query.whole("chart")])

    async def control(self, query: Query) -> Answer:
        """One of `step` or `back` (ticks), `seek` (a tick), or `playing` and `speed`."""
        controls = self._controls
        if controls.closed:
            raise UsageError("the world has closed")
        controls.plays_when_seen = False
        if query.values.keys() != {"speed"}:
            self._breakpoints.forget_hit()
        if "step" in query:
            controls.step(query.whole("step", most=_TICKS))
        elif "back" in query:
            controls.seek(controls.heading - query.whole("back", most=_TICKS))
            controls.step(0)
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

    async def pause_on(self, query: Query) -> Answer:
        """Adds a breakpoint on a `state`, or is given one to `remove`.

        It is for one `actor`, for `any` of that actor's chart, or for any actor of a `chart`.
        """
        if "remove" in query:
            self._breakpoints.remove(query.whole("remove"))
        elif "chart" in query:
            self._breakpoints.add(self._charts[query.whole("chart")], query.whole("state"))
        elif (actor := self._find(query)[0]) is None:
            raise UnknownName("that actor is not in the world now; choose another")
        elif swarm_in(actor.ref) is not None:
            raise UsageError("the members of a swarm are not traced, so a run cannot pause on their states")
        else:
            only = None if query.values.get("any") is True else actor
            self._breakpoints.add(actor.program.model, query.whole("state"), only)
        return self._status()

    async def life(self, query: Query) -> Answer:
        """In a recording, an `actor`'s lanes from `start` to `end` in so many `columns`, and a stretch of its steps."""
        controls = self._controls
        life = controls.life_of(query.chosen()[0])
        start, end = span = life.span(controls.monitor.time_of(controls.last or 0))
        window = query.seconds("start", start), query.seconds("end", end), query.whole("columns", 300, _COLUMNS)
        lanes = life.timeline(*window, self._history.colour)
        steps = life.steps(query.whole("first", 0), query.whole("count", 100, _ROWS), controls.heading)
        return {"span": span, **lanes, **steps}

    async def visit(self, query: Query) -> Answer:
        """Pauses at a `step` of an `actor`'s life, or so many steps `on` or `back`; with a `lane`, so many changes.

        With `sent`, it pauses where the event of that step was sent.
        """
        life, by = self._controls.life_of(query.chosen()[0]), query.whole("on", 0) - query.whole("back", 0)
        step = life.step(life.find(query.whole("step"), by, query.whole("lane") if "lane" in query else None))
        tick = step["tick"]
        if query.values.get("sent") is True and "sent" in step and step["sender_id"] is not None:
            sent, sender = round(step["sent"] * SECOND), step["sender_id"]
            tick = self._controls.monitor.tick_at(sent)
            if type(sender) is int:  # what it sent between two ticks is first seen at the later one
                tick = max(tick, self._controls.life_of(sender).tick_showing(sent))
        self._breakpoints.forget_hit()
        self._controls.seek(tick)
        self._controls.step(0)
        return {"step": step, "status": self._status()}

    async def hint(self, query: Query) -> Answer:
        """The fields that an actor's rules read of an event."""
        return {"fields": [f"{field}=" for field in self._addressee(query).hint(query.text("event"))]}

    async def send(self, query: Query) -> Answer:
        """With `anyway`, it sends even what the chart does not seem to be made for."""
        if self._controls.kind == "recording":
            raise UsageError("a recording cannot be changed; inspect its scenario to send events")
        addressee, name = self._addressee(query), query.text("event").strip()
        if not name:
            raise UsageError("give the name of an event")
        fields = sending.fields_in(query.text("fields"), self._controls.monitor)
        try:
            event = addressee.event(name, fields, checked=query.values.get("anyway") is not True)
        except sending.Doubt as doubt:
            return {"refused": str(doubt), "doubt": True}
        addressee.ref.send_nowait(event)
        self._controls.deliver()
        return {}

    def _find(self, query: Query) -> tuple[Actor | None, int | None]:
        number, member = query.chosen()
        found, end = self._following.find(number) or self._failures.actors().get(number), self._end_of(number)
        return found or (end.actor if end else None), member

    def _end_of(self, number: int) -> End | None:
        end = self._ended.by_number.get(number) or self._controls.recorded_ends.get(number)
        return end if end and end.is_past_in(self._controls.monitor) else None

    def _addressee(self, query: Query) -> sending.Addressee:
        actor, member = self._find(query)
        is_there = actor and actor.alive and (member is None or swarm_in(actor.ref) is not None)
        if not (actor and is_there and (addressee := sending.Addressee(actor, member)).ref.alive):
            raise UnknownName("that actor has ended; choose another")
        return addressee
