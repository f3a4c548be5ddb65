"""`--seed`, `--until` and `--set`. A value is read as YAML, unless what it replaces is text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

from fsm_actors.api.chart import Chart
from fsm_actors.api.observer import Observer
from fsm_actors.chart import dates
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import ChartError, DataError, UsageError, suggest, warn
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.scenario import checks
from fsm_actors.scenario.model import Change, Scenario
from fsm_actors.scenario.options import CHOICES, RATE, WORLD_KEYS, is_rate
from fsm_actors.tables.patterns import matcher
from fsm_actors.tables.population import NAME

_NO_FIELD: Final = object()
_USE_PARAMS: Final = "for later ones, add the value under `params`, and pass it on in the `data` of their spawn"


def vary(scenario: Scenario, seed: int | None, until: Duration | None, sets: Iterable[str]) -> Scenario:
    sets = (sets,) if isinstance(sets, str) else tuple(sets)
    params, changes = dict(scenario.params), list(scenario.changes)
    world: dict[str, Any] = {}
    must_reread = False
    for given in sets:
        name, equals, text = (part.strip() for part in given.partition("="))
        if not (name and equals):
            raise UsageError(f"cannot set {given!r:.200}; write param=value, or 'pattern.field=value' for actors")
        must_reread |= name in params or name == "timing"
        if name in params:
            with blaming(name, text):
                params[name] = _like(params[name], text)
            if not _may_use(scenario, name):
                warn(
                    f"--set {name:.80} has no effect, since nothing uses that param; write ${name:.80} where it belongs"
                )
        elif name in WORLD_KEYS:
            with blaming(name, text):
                world[name] = _setting(name, text)
        elif "." in name:
            changes.append(Change(name, text))
        else:
            raise UsageError(f"there is no param {name!r:.80}{_advice(scenario, name)}")
    varied = replace(
        scenario,
        seed=scenario.seed if seed is None else seed,
        until=scenario.until if until is None else to_seconds(until),
        params=params,
        sets=(*scenario.sets, *sets),
        changes=tuple(changes),
        **world,
    )
    if must_reread:
        varied = scenario._reread(varied)
    changer = Changer(varied)
    for name, entry in varied.listed() if changes else ():
        changer.fields_for(name, entry.chart)
    if "setup" not in varied.bindings:  # else it may yet spawn the actors that are meant
        changer.finish()
    return varied


def _may_use(scenario: Scenario, param: str) -> bool:
    """Whether `setup` gets the param, or a file may name it. Without its zero bytes, UTF-16 reads as ASCII."""
    if "setup" in scenario.bindings or not (param.isascii() and param.isidentifier()):
        return True
    return any(f"${param}".encode() in content.replace(b"\0", b"") for content in scenario.sources.values())


def _setting(name: str, text: str) -> Any:
    if name in CHOICES:
        if (word := _text(text)) not in CHOICES[name]:
            raise DataError(f"it takes {' or '.join(CHOICES[name])}")
        return word
    if name == "start":
        return dates.start_of(_text(text))
    if not is_rate(rate := _like(60.0, text)):
        raise DataError(f"it takes {RATE}")
    return rate


def _advice(scenario: Scenario, name: str) -> str:
    if name in ("seed", "until"):
        return f"; use --{name}"
    for entry in scenario.entries:
        if entry.chart is not None and name in model_of(entry.chart).schema.names():
            pattern = "*" if entry.table and NAME in entry.table.columns else entry.name.replace("{i}", "*")
            return f"; for the data field write '{pattern}.{name}=...'"
    return suggest(name, scenario.params) or "; the scenario has none, so add it under `params`"


@contextmanager
def blaming(name: str, text: str) -> Iterator[None]:
    try:
        yield
    except (ChartError, DataError) as error:
        cause = error.cause if isinstance(error, ChartError) else error
        raise UsageError(f"cannot set {name:.200}={text:.200}: {cause}") from None


def _parse(text: str) -> Any:
    reader = Reader()
    value = reader.plain(reader.parse(text.encode(errors="replace"), "value.yaml"))
    reader.finish()
    return value


def _text(text: str) -> Any:
    return _parse(text) if len(text) > 1 and text[0] == text[-1] in "\"'" else text


def _like(old: Any, text: str) -> Any:
    """The value that `text` spells, which must be of the kind of `old`."""
    if isinstance(old, str):
        return _text(text)
    if isinstance(old, bool):
        reader = Reader()
        flag = reader.flag(reader.adopt(text, "value"))
        reader.finish()
        return flag
    value = _parse(text)
    if isinstance(old, int | float):
        if type(value) not in (int, float) or abs(value) > 1e300:
            raise DataError(f"it takes a number, such as {old}")
        return float(value) if isinstance(old, float) else value
    if old is not None and not isinstance(value, type(old)):
        raise DataError(f"it takes {'a list in [...]' if isinstance(old, list) else 'a mapping in {...}'}")
    return value


class Changer:
    """Works out which data fields the changes give each actor. Both a name and a field may hold dots."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.targets = [  # each way to split a change into a pattern and a field
            (change, matcher(change.target[:place]), change.target[place + 1 :])
            for change in scenario.changes
            for place, character in enumerate(change.target)
            if character == "."
        ]
        self.values: dict[tuple[Change, str, Chart[Any]], Any] = {}
        self.misses: dict[Change, str] = {}
        self.used: set[Change] = set()

    def fields_for(self, name: str, chart: Chart[Any] | None) -> dict[str, Any]:
        """Of the actors that a pattern matches, it changes those that have the field."""
        fields = {}
        for change, matches, field in self.targets:
            if chart is None or not matches(name):
                continue
            if (change, field, chart) not in self.values:
                self.values[change, field, chart] = self._value(change, field, chart)
            if (value := self.values[change, field, chart]) is not _NO_FIELD:
                fields[field] = value
        return fields

    def _value(self, change: Change, name: str, chart: Chart[Any]) -> Any:
        """Returns the new value of the field, or `_NO_FIELD` if the chart has no such field."""
        try:
            field = model_of(chart).schema.field(name)
        except DataError as error:
            self.misses.setdefault(change, str(error))
            return _NO_FIELD
        self.used.add(change)
        with blaming(*change):
            if field.kind == "text" or (field.kind == "enum" and change.text in field.choices):
                value = _text(change.text)
            else:
                value = _like(False if field.kind == "bool" else None, change.text)
            field.check(value)
        return value

    def finish(self) -> None:
        """Raises `UsageError` for a change that reached no one."""
        for change in self.scenario.changes:
            if change not in self.used:
                cause = self.misses.get(change) or checks.no_actor(change.target.partition(".")[0], self.scenario)
                if (resource := change.target.rpartition(".")[0]) in self.scenario.resources:
                    cause = (
                        f"{resource!r:.80} is a resource; write `capacity: $units` for it, "
                        "add `units` under `params`, and set that"
                    )
                elif self.scenario.python and change not in self.misses:
                    cause += f" (--set reaches only the actors that exist at the start; {_USE_PARAMS})"
                raise UsageError(f"cannot set {change.target:.200}={change.text:.200}: {cause}")


class Latecomers(Observer):
    """An observer that warns, once for each change, of a matching actor that is spawned too late for it."""

    def __init__(self, scenario: Scenario, first: int) -> None:
        self.targets, self.first = Changer(scenario).targets, first

    def on_spawn(self, ref: Any) -> None:
        actor = actor_of(ref)
        for change, matches, field in self.targets if actor.order >= self.first else ():
            if matches(actor.name) and field in actor.program.model.schema.names():
                self.targets = [target for target in self.targets if target[0] != change]
                warn(
                    f"--set {change.target:.200}={change.text:.200} does not reach {actor.name!r}, or any other "
                    f"actor that is spawned during the run; {_USE_PARAMS}"
                )
