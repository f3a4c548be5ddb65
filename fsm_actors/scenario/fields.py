"""The data fields that `--fields` asks for: `hp`, `red-*.hp`, `scout.mood`, `sum(hp)`, `each(red-*.x)`.

One actor, named exactly, gives its value. Many give the mean of numbers, or else how many have each value.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from numbers import Real
from typing import Any, Final

from fsm_actors.api.chart import Chart
from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import DataError, UsageError, suggest
from fsm_actors.persist.values import readable
from fsm_actors.scenario.checks import no_actor
from fsm_actors.scenario.model import is_pattern, matcher
from fsm_actors.scenario.results import swarm_in
from fsm_actors.scenario.run import Run

_FOLDS: Final[dict[str, Callable[[Any], Any]]] = {"mean": sum, "sum": sum, "min": min, "max": max}


class Probe:
    """One item of `--fields`. Raises `UsageError` if no chart has the field, or no actor the name."""

    def __init__(self, text: str, run: Run) -> None:
        self.label = text = text.strip()
        self.how = ""
        if call := re.fullmatch(r"(\w+)\((.*)\)", text):
            self.how, text = call[1], call[2].strip()
            if self.how not in (known := [*_FOLDS, "each"]):
                raise UsageError(f"--fields {self.label}: there is no {self.how!r}{suggest(self.how, known)}")
        actors = [*run.listed.values(), *run.world.actors]
        charts = dict.fromkeys([*map(_chart, actors), *run.scenario.charts])
        schemas = sorted((model_of(chart).schema for chart in charts), key=lambda schema: schema.open)
        readings = [("*", text), *((text[:dot], text[dot + 1 :]) for dot, one in enumerate(text) if one == ".")]
        found = [(who, field) for who, field in readings if any(_has(schema, field) for schema in schemas)]
        if not found:
            field, names = readings[-1][1], (name for schema in schemas for name in schema.names())
            raise UsageError(f"--fields {self.label}: there is no data field {field!r}{suggest(field, names)}")
        self.who, field = found[0]
        self.path, self.matches = field.split("."), matcher(self.who)
        if run.scenario.python is None and not any(self.matches(name) for name, _ in run.scenario.listed()):
            raise UsageError(f"--fields {self.label}: {no_actor(self.who, run.scenario)}")
        if self.how == "each" and any(swarm_in(actor) is not None and self.matches(actor.name) for actor in actors):
            raise UsageError(f"--fields {self.label}: a swarm has too many entities for `each`; use mean or sum")

    def _values(self, actors: list[ActorRef[Any]]) -> Iterator[tuple[str, Any, bool]]:
        for actor in actors:
            if self.matches(actor.name):
                swarm = swarm_in(actor)
                try:
                    value = reduce(getattr, self.path, actor.data if swarm is None else swarm.data)
                except (AttributeError, DataError):
                    continue
                if value is not None:
                    yield actor.name, value, swarm is not None

    def read(self, actors: list[ActorRef[Any]]) -> tuple[dict[str, Any], Counter[str]]:
        """Values by column, and counts by column."""
        found = list(self._values(actors))
        if self.how == "each":
            return {".".join([name, *self.path]): readable(value) for name, value, _ in found}, Counter()
        if not self.how and not is_pattern(self.who) and not any(many for _, _, many in found):
            return {self.label: readable(found[0][1]) if found else None}, Counter()
        numbers, size, others = [], 0, Counter[str]()
        for _, value, many in found:
            if many and value.dtype.kind not in "biuf":
                others.update({f"{self.label}={readable(one)}": n for one, n in Counter(value.tolist()).items()})
            elif many and len(value):
                numbers.append(getattr(value, self.how if self.how in ("min", "max") else "sum")().item())
                size += len(value)
            elif isinstance(value, Real):
                numbers.append(value)
                size += 1
            elif not many:
                others[f"{self.label}={readable(value)}"] += 1
        if not numbers:
            return {}, others
        total = _FOLDS[self.how or "mean"](numbers)
        return {self.label: readable(total / size if self.how in ("", "mean") else total)}, others


def _chart(actor: ActorRef[Any]) -> Chart[Any]:
    swarm = swarm_in(actor)
    chart: Chart[Any] = actor.chart if swarm is None else swarm.chart
    return chart


def _has(schema: Any, field: str) -> bool:
    try:
        return bool(schema.field(field))
    except DataError:
        return False
