"""The data fields that a series can follow: `hp`, `red-*.hp`, `scout.mood`, `sum(hp)`, `each(red-*.x)`.

An exact name gives that actor's value. Several actors give the mean of a number, or else how many have each value.
A statistic of a resource is written like a field: `doctor.utilisation`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from numbers import Real
from typing import Any, Final

from fsm_actors.chart.model import Model
from fsm_actors.errors import DataError, UsageError, suggest
from fsm_actors.persist.readable import readable
from fsm_actors.runtime.core.actor import Address
from fsm_actors.tables.entities import AVERAGES, USE, model_in, swarm_in
from fsm_actors.tables.patterns import is_pattern, matcher

_FOLDS: Final[dict[str, Callable[[Any], Any]]] = {"mean": sum, "sum": sum, "min": min, "max": max}


class Probe:
    """One item of a list of fields. `option` is how the user gave that list."""

    def __init__(self, text: str, option: str) -> None:
        self.label = self.target = text = text.strip()
        self.place, self.how = f"{option} {text}", ""
        if call := re.fullmatch(r"(\w+)\((.*)\)", text):
            self.how, self.target = call[1], call[2].strip()
            if self.how not in (known := [*_FOLDS, "each"]):
                raise UsageError(f"{self.place}: there is no {self.how!r}{suggest(self.how, known)}")
        self.complaint = f"{self.place}: the world has had no actors"  # until a chart with the field is found
        self.figure = ""  # which of a resource, if it is that and no data field

    def find(self, actors: list[Address[Any]], resources: Mapping[str, Any], models: Iterable[Model] = ()) -> bool:
        """Splits the text into a pattern and a field, which may both hold dots. False if no chart has the field."""
        text = self.target
        resource, _, figure = text.rpartition(".")
        if resource in resources and figure in (*USE, *AVERAGES):
            if self.how:
                raise UsageError(f"{self.place}: a resource has only one such figure; write {text}")
            self.who, self.figure, self.complaint = resource, figure, ""
            return True
        charts = dict.fromkeys([*map(model_in, actors), *models])
        schemas = sorted((model.schema for model in charts), key=lambda schema: schema.open)
        readings = [("*", text), *((text[:dot], text[dot + 1 :]) for dot, one in enumerate(text) if one == ".")]
        found = [(who, field) for who, field in readings if any(_has(schema, field) for schema in schemas)]
        if not found:
            field, names = readings[-1][1], (name for schema in schemas for name in schema.names())
            self.complaint = f"{self.place}: there is no data field {field!r}{suggest(field, names)}"
            if resource in resources:
                self.complaint = f"{self.place}: a resource has no {figure!r}{suggest(figure, (*USE, *AVERAGES))}"
            return False
        self.who, field = found[0]
        self.path, self.matches, self.complaint = field.split("."), matcher(self.who), ""
        if self.how == "each" and any(swarm_in(actor) is not None and self.matches(actor.name) for actor in actors):
            raise UsageError(f"{self.place}: a swarm has too many entities for `each`; use mean or sum")
        return True

    def _values(self, actors: list[Address[Any]]) -> Iterator[tuple[str, Any, bool]]:
        for actor in actors:
            if self.matches(actor.name):
                swarm = swarm_in(actor)
                try:
                    value = reduce(getattr, self.path, actor.data if swarm is None else swarm.data)
                except (AttributeError, DataError):
                    continue
                if value is not None:
                    yield actor.name, value, swarm is not None

    def read(self, actors: list[Address[Any]], resources: Mapping[str, Any]) -> tuple[dict[str, Any], Counter[str]]:
        """Values by column, and counts by column."""
        if self.complaint and not self.find(actors, resources):
            return {}, Counter()
        if self.figure:
            return {self.label: getattr(resources.get(self.who), self.figure, None)}, Counter()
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


def _has(schema: Any, field: str) -> bool:
    try:
        return bool(schema.field(field))
    except DataError:
        return False
