"""One actor's whole life in a recording: its steps, and a lane of states for each region.

A page asks for a stretch of time and says how many columns it has. What falls into one column is merged, by a binary
search, so the cost of an answer does not grow with the number of steps.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.engine.clock import SECOND
from fsm_actors.errors import UnknownName
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.views.inspector.counts import Series, region_name, series_of
from fsm_actors.views.inspector.previews import label, name_label
from fsm_actors.views.inspector.steps import Words

_REGIONS: Final = 16
_TICK: Final = attrgetter("tick")


class Entry(NamedTuple):
    time: int
    tick: int  # the first at which the recording shows what the step did
    words: Words
    sent: int | None  # when its event was sent, if that was earlier
    sender_step: int | None  # for mail that came at once, the sender's latest step by then, if that is known


@dataclass(slots=True)
class Lane:
    """The steps at which something began, and for each the number of a state, or None."""

    names: dict[str, None] = field(default_factory=dict)
    steps: list[int] = field(default_factory=list)
    states: list[int | None] = field(default_factory=list)

    def add(self, step: int, state: int | None) -> None:
        self.steps.append(step)
        self.states.append(state)


class Life:
    def __init__(self) -> None:
        self.name = ""
        self.until = 0  # the time up to which it is known
        self.complete = False
        self.remark = ""  # why steps are missing
        self.latest_step: int | None = None  # leaving out the lines that only report, such as that of its end
        self._finished = False  # whether it has ended in a final state
        self._entries: list[Entry] = []
        self._mail = Lane({"mail": None})
        self._regions: list[Lane] = []
        self._states: dict[Series, int] = {}
        self._words: dict[tuple[Any, ...], Words] = {}  # most steps repeat, and equal ones share their words

    @property
    def length(self) -> int:
        return len(self._entries)

    # Writing

    def add(self, actor: Actor, time: int, tick: int, words: Words) -> None:
        if (step := len(self._entries)) == limits.LIFE_STEPS:
            self.complete, self.remark = True, f"Only its first {step:,} steps are shown."
            return
        self.name, self.until = self.name or name_label(actor.name), time
        sent, sender_step = words.pop("sent", None), words.pop("sender_step", None)
        self._entries.append(Entry(time, tick, self._words.setdefault(tuple(words.items()), words), sent, sender_step))
        if words["kind"] == "step":
            self.latest_step = step
        if words.get("sender") and not words.get("follows"):
            self._mail.add(step, None)
        if actor.finished and actor.outcome:  # its lanes stay in the final state
            self._finished = True
            return
        leaves = {leaf.slot: leaf for leaf in actor.leaves()} if actor.alive else {}
        self._regions += [Lane() for _ in range(len(self._regions), min(actor.program.width, _REGIONS))]
        for slot, lane in enumerate(self._regions):
            state = None
            if leaf := leaves.get(slot):
                state = self._states.setdefault(series_of(actor.program.model, leaf), len(self._states))
            if state != (lane.states[-1] if lane.states else None):
                lane.add(step, state)
                lane.names[region_name(leaf) if leaf else ""] = None

    # Reading

    def _lanes(self) -> list[Lane]:
        return [*self._regions, self._mail]

    def span(self, last: int) -> tuple[float, float]:
        """The seconds from its first step to its end, or to `last`. A margin has room for what came last."""
        start, end = self._entries[0].time if self._entries else 0, self.until if self.complete else last
        margin = (end - start) / (8 if self._finished else 100) or SECOND
        return start / SECOND, (end + margin) / SECOND

    def timeline(self, start: float, end: float, columns: int, colour: Callable[[Series], int]) -> dict[str, Any]:
        """The lanes between two times in seconds. The last is that of the mail from others.

        A state has its name, its path, and its `colour`.
        """
        return {
            "name": self.name,
            "until": self.until / SECOND,
            "complete": self.complete,
            "remark": self.remark,
            "states": [[label(one[2].rpartition("/")[2], 60), label(one[2]), colour(one)] for one in self._states],
            "lanes": [
                {
                    "name": label(", ".join(filter(None, lane.names)), 60) or "state",
                    "bands": list(self._bands(lane, start * SECOND, end * SECOND, columns)),
                }
                for lane in self._lanes()
            ],
        }

    def _bands(self, lane: Lane, start: float, end: float, columns: int) -> Iterator[list[Any]]:
        """For the changes in one column: the time of the first, the last one's step and state, and how many."""

        def time_of(step: int) -> int:
            return self._entries[step].time

        steps, grain = lane.steps, max(end - start, 0) / max(columns, 1)
        place = max(bisect_left(steps, start, key=time_of) - 1, 0)  # the one that lasts into the stretch
        while place < len(steps) and (time := time_of(steps[place])) <= end:
            beyond = place + 1 if time < start else bisect_right(steps, time + grain, place + 1, key=time_of)
            yield [time / SECOND, steps[beyond - 1], lane.states[beyond - 1], beyond - place]
            place = beyond

    def steps(self, first: int, count: int, tick: int) -> dict[str, Any]:
        """A stretch of the steps, and the place of the latest that has been taken by `tick`."""
        rows = [self.step(place) for place in range(first, min(first + count, len(self._entries)))]
        latest = bisect_right(self._entries, tick, key=_TICK) - 1
        return {"found": len(self._entries), "first": first, "rows": rows, "latest": latest}

    def tick_showing(self, time: int) -> int:
        """The first tick that shows all the known steps up to `time`."""
        taken = bisect_right(self._entries, time, key=attrgetter("time"))
        return self._entries[taken - 1].tick if taken else 0

    def step(self, place: int) -> dict[str, Any]:
        time, tick, words, sent, sender_step = self._entries[place]
        origin = {"sender_step": sender_step} if sent is None else {"sent": sent / SECOND}
        return {**words, **origin, "place": place, "time": time / SECOND, "tick": tick}

    def find(self, place: int, by: int, lane: int | None) -> int:
        """The step that lies `by` steps from `place`, or by so many changes of a lane. It stops at either end."""
        lanes = self._lanes()
        if not self._entries or (lane is not None and lane >= len(lanes)):
            raise UnknownName("that step is not known yet; wait until the timeline shows it")
        steps = range(len(self._entries)) if lane is None else lanes[lane].steps
        ahead = bisect_right(steps, place) - 1 + by if by > 0 else bisect_left(steps, place) + by
        found = steps[min(max(ahead, 0), len(steps) - 1)] if steps else place
        return min(max(found if (found - place) * by >= 0 else place, 0), len(self._entries) - 1)
