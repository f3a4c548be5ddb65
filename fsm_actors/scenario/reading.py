"""Reading a scenario file and all that it names. Every fault is reported together, each with its line.

When a param changes, the settings are read again from the parsed file. The charts, the Python and the tables are kept.
"""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Any, Final, TypeAlias, TypeVar

from fsm_actors import limits
from fsm_actors.api.chart import Chart
from fsm_actors.chart import dates
from fsm_actors.chart.callbacks import is_async, is_generator
from fsm_actors.chart.formats.documents import SUFFIXES, Item, Reader, decode, read_bytes
from fsm_actors.chart.handles import model_of, spec_of
from fsm_actors.chart.hints import signature_of
from fsm_actors.engine.compile.program import program_of
from fsm_actors.errors import ChartError, UsageError, Where, suggest
from fsm_actors.scenario import checks, options
from fsm_actors.scenario.events import JSONL_SUFFIXES, KEYS, event_from, read_csv, read_jsonl
from fsm_actors.scenario.files import Files
from fsm_actors.scenario.model import Entry, Scenario, ScheduledEvent
from fsm_actors.scenario.params import is_param, resolved
from fsm_actors.scenario.placing import check_scattering
from fsm_actors.scenario.python_file import read_with_imports, run_python_file
from fsm_actors.scenario.space import SpaceReader
from fsm_actors.space.shapes import Network, Space
from fsm_actors.tables.cells import CSV_SUFFIXES
from fsm_actors.tables.population import CsvPopulation, Population, start_in

T = TypeVar("T")
RunPython: TypeAlias = Callable[[Path], Mapping[str, Any]]
_PARTS: Final = ("python", "params", "resources", "space", "actors", "events", "limits")
TOP_KEYS: Final = (*options.WORLD_KEYS, "seed", "until", *_PARTS, "$schema")
_SETTINGS: Final = ("count", "state", "scatter", "swarm", "keep_finished", "compiled", *options.KEYS)
ENTRY_KEYS: Final = ("chart", "name", "from", "data", *_SETTINGS)
_FLAG_FOR: Final = {"seed": "--seed", "until": "--until", **{key: f"--set {key}=..." for key in options.WORLD_KEYS}}


def load_scenario(path: str | os.PathLike[str], *, run_python: RunPython | None = None) -> Scenario:
    """Reads a scenario from a YAML, JSON or TOML file, and returns it.

    Note that this runs the Python file that the scenario names. To prevent that, pass a function `run_python(path)`
    that returns the bindings instead. Raises a `ChartError` that lists every fault.
    """
    folder, name = os.path.split(os.fspath(path))
    files = Files(folder)
    content = files.sources[name] = read_bytes(path)
    return _ScenarioReader(files, run_python).read(name, content)


def load_scenario_sources(
    sources: Mapping[str, bytes], folder: str = "", *, run_python: RunPython | None = None
) -> Scenario:
    """The scenario that had these `sources`, read from no disk. It runs the Python in them, unless `run_python`.

    `folder` is where they lay, for Python that finds other files by its `__file__`.
    """
    if not sources:
        raise UsageError("there are no files to read a scenario from")
    files, name = Files(folder, sources), next(iter(sources))
    return _ScenarioReader(files, run_python).read(name, files.read(name))


def _node_kinds(entries: list[Entry]) -> set[str]:
    fields = (model_of(entry.chart).schema.fields.get("node") for entry in entries if entry.chart)
    return {field.kind for field in fields if field}


class _ScenarioReader:
    def __init__(self, files: Files, run_python: RunPython | None) -> None:
        self.files = files
        self.run_python = run_python
        self.reader = Reader()
        self.bindings: dict[str, Any] = {}
        self.charts: dict[str, Chart[Any] | None] = {}
        self.tables: dict[tuple[str, str], Any] = {}
        self.top: dict[str, Item] = {}
        self.times_use_params = False

    def read(self, name: str, content: bytes) -> Scenario:
        reader, path = self.reader, self.files.shown(name)
        document = reader.parse(content, path)
        if isinstance(document.value, dict) and "states" in document.value and "actors" not in document.value:
            advice = f"list it in one, as in `actors: [{{chart: {name}}}]`, or try it with `fsm-actors play`"
            raise ChartError(f"this is a chart, not a scenario; {advice}", Where(path, 1))
        top = self.top = reader.mapping(document, "a scenario", TOP_KEYS)
        for key, flag in _FLAG_FOR.items():
            if key in top and is_param(top[key].value):
                reader.fault(top.pop(key), f"`{key}` takes no param; write a value, and change it with {flag}")
        rate = reader.number(top.get("rate"), 60.0)
        if not options.is_rate(rate):
            reader.expected(top["rate"], options.RATE)
        timing, activation = (options.choice(reader, top, key) for key in ("timing", "activation"))
        start = None
        with reader.checking(top.get("start")):
            start = dates.start_of(reader.plain(top.get("start")))
        seed, until = reader.integer(top.get("seed"), 0), reader.duration(top.get("until"), None)
        params = {key: reader.plain(item) for key, item in reader.mapping(top.get("params"), "`params`").items()}
        python = self.python(top.get("python"), params)
        if not (reader.faults or python or reader.each(top.get("actors"))):
            reader.fault(document, "a scenario needs `actors`, or a `python` file that spawns some; add them")
        bare = Scenario(
            *(path, self.files.sources, rate, seed, until, {}, params, python, self.bindings, {}, [], []),
            timing=timing,
            start=start,
            activation=activation or "ordered",
            _reread=self.reread,
        )
        scenario = self.completed(bare, with_events=True)
        checks.warn_of_unused_backoff(scenario)
        checks.warn_of_params_as_text(scenario)
        return scenario

    def reread(self, scenario: Scenario) -> Scenario:
        fresh = copy.copy(self)  # with faults of its own, since many copies of one scenario may be varied
        fresh.reader = Reader()
        return fresh.completed(scenario, with_events=self.times_use_params)

    def completed(self, scenario: Scenario, *, with_events: bool) -> Scenario:
        """The scenario with the parts that depend on its params, all checked."""
        reader, top, params = self.reader, self.top, scenario.params
        spaces = SpaceReader(reader, params, self.with_table)
        entries = [entry for item in reader.each(top.get("actors")) if (entry := self.entry(item, scenario, spaces))]
        space = spaces.space(top.get("space"), _node_kinds(entries))
        scenario = replace(
            scenario,
            limits=options.world_limits(reader, resolved(top.get("limits"), params, reader)),
            files={key: chart for key, chart in self.charts.items() if chart is not None},
            entries=[self.counted(entry, space) for entry in entries],
            resources=self.resources(resolved(top.get("resources"), params, reader)),
            space=space,
        )
        whole = not reader.faults
        if with_events:
            scenario = replace(scenario, events=self.events(top.get("events"), params))
        if checks.check_actors(scenario, reader) and whole:  # else each event for a missing actor would be a fault too
            checks.check_events(scenario, reader)
            check_scattering(scenario, reader)
        reader.finish()
        return scenario

    @contextmanager
    def opening(self, item: Item) -> Iterator[None]:
        """Notes the faults of a file that `item` names. Those of the file as a whole stand at `item`."""
        try:
            yield
        except ChartError as error:
            for where, cause in error.faults:
                if where and where.line:
                    self.reader.fault(where, cause)
                else:
                    self.reader.fault(item, f"cannot read {item.text!r:.200}: {cause}" if where else cause)

    def python(self, item: Item | None, params: Mapping[str, Any]) -> str | None:
        if item is None or (path := self.reader.name(item)) is None:
            return None
        key = None
        with self.opening(item):
            file = self.files.key(path)
            if not file.lower().endswith(".py"):
                raise ChartError(f"`python` takes the path of a .py file, not {path!r:.200}")
            if self.run_python is None:
                self.bindings = run_python_file(self.files, file)
            else:
                read_with_imports(self.files, file)
                self.bindings = dict(self.run_python(Path(self.files.shown(file))))
            key = file
        if key is None:  # without its names, every use of one would be reported too
            self.reader.finish()
        for name, arguments in (("setup", params), ("measure", {})):
            if (function := self.bindings.get(name)) is None:
                continue
            call = f"{name}({', '.join(['world', *(f'{param}=...' for param in arguments)])})"
            try:
                if is_async(function) or is_generator(function):
                    raise TypeError("it is async" if is_async(function) else "it has a `yield`")
                signature_of(function, follow_wrapped=False).bind(None, **arguments)
            except (TypeError, ValueError) as error:
                self.reader.fault(item, f"`{name}` cannot be called as {call}: {error}; change it, or `params`")
        return key

    def resources(self, given: Item | None) -> dict[str, int]:
        found = {}
        for name, item in self.reader.mapping(given, "`resources`").items():
            if not isinstance(item.value, dict | None):
                self.reader.expected(item, "a mapping such as {capacity: 4}")
                continue
            keys = self.reader.mapping(item, "a resource", ["capacity"])
            found[name] = self.reader.integer(keys.get("capacity"), 1, least=0)
            checks.check_capacity(found[name], item.where, self.reader)
            if not name:
                self.reader.fault(item.where, "a resource needs a name; give it one")
        return found

    def entry(self, item: Item, scenario: Scenario, spaces: SpaceReader) -> Entry | None:
        reader = self.reader
        keys = reader.mapping(item, "an actor", ENTRY_KEYS, required=["chart"])
        count_varies = "count" in keys and is_param(keys["count"].value)  # its names must not change with its value
        swarm_varies = "swarm" in keys and is_param(keys["swarm"].value)
        keys |= {key: one for key in _SETTINGS if (one := resolved(keys.get(key), scenario.params, reader))}
        count = reader.integer(given := keys.get("count"), 1, least=0)
        swarm, name = reader.flag(keys.get("swarm")), reader.name(keys.get("name"))
        data = {key: reader.plain(value) for key, value in reader.mapping(keys.get("data"), "`data`").items()}
        settings = options.spawn_options(reader, keys)
        if swarm and (odd_key := next((key for key in settings if key != "stage"), None)):
            reader.fault(keys[odd_key], f"a swarm takes no `{odd_key}`; remove it")
        compiled, keep_finished = reader.flag(keys.get("compiled")), reader.flag(keys.get("keep_finished"), True)
        if not swarm and (odd_key := "compiled" if compiled else None if keep_finished else "keep_finished"):
            reader.fault(keys[odd_key], f"only a swarm takes `{odd_key}`; add `swarm: true`, or remove it")
        if swarm and not keep_finished and scenario.timing == "exact":
            reader.fault(keys["keep_finished"], "with exact timing a swarm keeps its finished entities; remove this")
        source = keys["from"] if "from" in keys and keys["from"].value is not None else None
        if source and given and given.value is not None:
            reader.fault(given, "the table of `from` has a row for each, so there is no `count`; remove it")
        scatter = spaces.scatter(keys.get("scatter"))
        if (each := scatter and scatter.each) and given and given.value is not None:
            reader.fault(given, "`scatter: each` makes one for each node, so there is no `count`; remove it")
        if name and (odd := re.search(r"\{ *i\b[^{}]+\}|\{ +i\}", name)):
            reader.fault(keys["name"], f"a name takes a plain {{i}}, not {odd[0]:.40}; write that, or spawn in `setup`")
        if name and swarm and "{i}" in name:
            reader.fault(keys["name"], "a swarm has one name for all its entities; remove the {i}")
        if name and not swarm and (source or each or count_varies or count > 1) and "{i}" not in name:
            name += "-{i}"
        if "chart" not in keys or (path := reader.name(keys["chart"])) is None:
            return None
        chart = self.chart(keys["chart"], path)
        if chart is None and not (self.run_python and path in self.bindings):
            return None
        if name is None:
            name = spec_of(chart).root.name if chart else path
            name += "" if swarm else "-{i}"
        state, table = None, None
        if chart is not None and (states := reader.names(keys.get("state"))):
            with reader.checking(keys["state"]):
                state = start_in(program_of(chart), list(states))
        if source and chart is not None:
            given_fields = [*data, *(("x", "y", "node") if scatter else ())]
            if (table := self.population(source, chart, swarm, given_fields)) is None:
                return None
            count = table.size
        of_swarm = keep_finished, compiled, swarm_varies
        return Entry(chart, name, count, data, settings, swarm, item.where, state, table, scatter, *of_swarm)

    def counted(self, entry: Entry, space: Space | None) -> Entry:
        """An entry with `scatter: each` has as many entities as the network has nodes."""
        if not (entry.scatter and entry.scatter.each and isinstance(space, Network)):
            return entry
        nodes = len(space.links)
        if entry.table and entry.table.size != nodes:
            cause = f"the table has {entry.table.size:,} rows for {nodes:,} nodes; give it a row for each"
            self.reader.fault(entry.scatter.where, cause)
        return entry if entry.table else replace(entry, count=nodes)

    def population(self, item: Item, chart: Chart[Any], swarm: bool, given: list[str]) -> Population | None:
        def read(text: str, file: str) -> Population:
            return CsvPopulation(program_of(chart), swarm, given, self.field_words()).read(text, file, self.reader)

        return self.with_table(item, read, (id(chart), swarm, given))

    def with_table(self, item: Item, read: Callable[[str, str], T], settings: object) -> T | None:
        """Returns `read(text, path)` for the CSV file that `item` names, or None if the file cannot be read.

        The result is kept for the next reading. `settings` has whatever else it depends on.
        """
        if (path := self.reader.name(item)) is None:
            return None
        with self.opening(item):
            key = self.files.key(path)
            if PurePosixPath(key).suffix.lower() not in CSV_SUFFIXES:
                word = item.key and item.key.text
                raise ChartError(f"`{word}` takes the path of a table, not {path!r:.200}; save it as .csv")
            table: T | None = self.tables.get(known_as := (key, repr(settings)))
            if table is None:
                before, shown = len(self.reader.faults), self.files.shown(key)
                table = read(decode(self.files.read(key, table=True), shown), shown)
                if len(self.reader.faults) == before:
                    self.tables[known_as] = table
            return table
        return None

    def chart(self, item: Item, path: str) -> Chart[Any] | None:
        if isinstance(bound := self.bindings.get(path), Chart):
            return bound
        if self.run_python and path in self.bindings:
            return None
        with self.opening(item):
            key = self.files.key(path)
            if not PurePosixPath(key).suffix and self.bindings:
                names = [name for name, value in self.bindings.items() if isinstance(value, Chart)]
                raise ChartError(f"{path!r:.200} is neither a chart file nor a Python chart{suggest(path, names)}")
            if key not in self.charts:
                self.charts[key] = None
                self.charts[key] = self.files.chart(key, self.bindings)
            return self.charts[key]
        return None

    def events(self, given: Item | None, params: Mapping[str, Any]) -> list[ScheduledEvent]:
        events: list[ScheduledEvent] = []
        for item in self.reader.each(given):
            with self.opening(item):
                found = (
                    self.table(item.value, params)
                    if isinstance(item.value, str)
                    else self.listed_events([item], params)
                )
                events += islice(found, limits.EVENTS + 1 - len(events))
            if len(events) > limits.EVENTS:
                raise ChartError(f"a scenario has at most {limits.EVENTS:,} events; split it", item.where)
        events.sort(key=attrgetter("at"))
        return events

    def listed_events(self, items: list[Item], params: Mapping[str, Any]) -> Iterator[ScheduledEvent]:
        reader = self.reader
        for item in items:
            before = len(reader.faults)
            keys = reader.mapping(item, "an event", KEYS)
            if (at := keys.pop("at", None)) and is_param(at.value):
                at, self.times_use_params = resolved(at, params, reader), True
            given: dict[str, Any] = {"at": reader.duration(at, None)}
            for key, value in keys.items():
                if key not in ("data", "set"):
                    given[key] = reader.name(value)
                elif value.value is not None:
                    given[key] = {name: reader.plain(one) for name, one in reader.mapping(value, "fields").items()}
            if len(reader.faults) == before:
                with reader.checking(item.where):
                    yield event_from(given, *item.where)

    def table(self, path: str, params: Mapping[str, Any]) -> Iterator[ScheduledEvent]:
        key = self.files.key(path)
        shown, suffix = self.files.shown(key), PurePosixPath(key).suffix.lower()
        if suffix in SUFFIXES:
            return self.listed_events(self.reader.each(self.reader.parse(self.files.read(key), shown)), params)
        if suffix not in (*CSV_SUFFIXES, *JSONL_SUFFIXES):
            raise ChartError(f"{path!r:.200} is neither an event in {{...}} nor a table; save it as .csv or .jsonl")
        text = decode(self.files.read(key, table=True), shown)
        if suffix in JSONL_SUFFIXES:
            return read_jsonl(text, shown, self.reader)
        return read_csv(text, shown, self.reader, self.field_words())

    def field_words(self) -> set[str]:
        """What the charts and the Python read as an attribute or by a key, among which are the fields of events."""
        code = (content for key, content in self.files.sources.items() if key.lower().endswith((".py", *SUFFIXES)))
        text = "\n".join(content.replace(b"\0", b"").decode(errors="ignore") for content in code)
        return set(re.findall(r"""(?:(?<=\w)\.|\[["'])([^\W\d]\w*)""", text))
