"""Which chart stands for each of those that a recording has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.loading import load_sources
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.loading import public_names
from fsm_actors.chart.model import Model
from fsm_actors.errors import ChartError, SnapshotError, UsageError
from fsm_actors.json_checks import expect, integer
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.world.loading import loaded_alike
from fsm_actors.store.file import File, read_sources, write_sources


class RecordedCharts:
    """A recording's charts by number. Those that were given go before those whose files it holds.

    Where it has several of one name, given ones stand for those with the same files, or else for the rest in order.
    When `resuming`, a chart whose files have been edited stands for none: it is among the `edited`, to be reloaded.
    If the run has `failed`, it stands for all of its name instead, so that the failure need not be repeated.
    """

    def __init__(
        self, file: File, charts: Iterable[Chart[Any]], bindings: Any, *, resuming: bool = False, failed: bool = False
    ) -> None:
        names = public_names(bindings)
        offered = [*charts, *names.values()]
        self.given = list(dict.fromkeys(model_of(chart) for chart in offered if isinstance(chart, Chart)))
        self.models: dict[int, Model] = {}
        self.unverified: list[int] = []  # the numbers whose chart may differ from the recorded one
        with checking(file.what):
            entries = file.charts()
            saved = [(expect(one["name"], str), read_sources(one["files"])) for one in entries]
            replaced = {number: integer(one["replaces"]) for number, one in enumerate(entries) if "replaces" in one}
        self.names = [name for name, _ in saved]
        keys = [(name, *sources.values()) for name, sources in saved]
        recorded, offers = set(keys), defaultdict[tuple[Any, ...], list[Model]](list)
        namesakes, self.edited = Counter(model.name for model in self.given), dict[str, Model]()
        from_files = {name for name, sources in saved if sources} - {name for name, sources in saved if not sources}
        for model in self.given:
            key = (model.name, *model.spec.sources.values())
            edited = key not in recorded and key[1:] and model.name in from_files and namesakes[model.name] == 1
            if resuming and edited:
                self.edited[model.name] = model
            else:
                offers[key if key in recorded else key[:1]].append(model)
        self.corrected, self.edited = (self.edited, {}) if failed else ({}, self.edited)
        versions = Counter[tuple[Any, ...]]()
        for number, ((name, sources), key) in enumerate(zip(saved, keys, strict=True)):
            place = key if offers[key] else key[:1]
            fitting, version = offers[place], versions[place]
            versions[place] += 1
            if name in self.corrected:
                self.models[number] = self.corrected[name]
            elif version >= len(fitting) and not sources and replaced.get(number) in self.models:
                self.models[number] = self.models[replaced[number]]
            elif version < len(fitting) or (fitting and place == key):
                self.models[number] = fitting[min(version, len(fitting) - 1)]
            elif sources:
                own = self.edited[name].spec.bindings if name in self.edited else {}
                try:
                    self.models[number] = model_of(load_sources(sources, {**own, **names}))
                except ChartError as error:
                    advice = "give the bindings that it was recorded with (--python FILE, or bindings=)"
                    fault = str(error.faults[0]).partition(";")[0]
                    raise SnapshotError(f"the chart {name!r} of {file.what} does not load: {fault}; {advice}") from None
                continue
            if number in self.models and (name in self.corrected or not sources or place != key):
                self.unverified.append(number)

    def add_successors(self, earlier: list[Model]) -> None:
        """Puts the successor of each `earlier` chart among the `edited`, unless the recording has come to it."""
        for name in dict.fromkeys(model.name for model in earlier):
            present = next((model for model in self.given if model.name == name and model not in earlier), None)
            if present is None:
                raise UsageError(f"the earlier chart {name!r} has no successor; add the present one to `charts`")
            if present not in self.models.values():
                self.edited[name] = present
                self.unverified = [number for number in self.unverified if self.names[number] != name]

    def charts(self, leading: Iterable[Model]) -> list[Chart[Any]]:
        return [chart_of(model.spec) for model in dict.fromkeys([*leading, *self.models.values(), *self.given])]


class ChartNumbers:
    """Numbers the charts of a recording that is being written. `RecordedCharts` is the way back."""

    def __init__(self) -> None:
        self._numbers: dict[Model, int] = {}
        self._latest: dict[str, Model] = {}  # by name
        self._count = 0
        self._new: dict[int, Any] = {}  # those that the file does not have yet

    def go_on_from(self, file: File, models: Mapping[int, Model]) -> None:
        self._count, self._numbers = len(file.charts()), {model: number for number, model in sorted(models.items())}

    def number_of(self, model: Model) -> int:
        if model not in self._numbers:
            latest, self._latest[model.name] = self._latest.get(model.name), model
            self._numbers[model] = self._numbers[latest] if latest and loaded_alike(latest, model) else self._add(model)
        return self._numbers[model]

    def supersede(self, model: Model) -> int:
        """Gives a new number to a chart that has stood in for a recorded one, so that a replay can have both."""
        self._numbers[model] = self._add(model, replaces=self._numbers[model])
        return self._numbers[model]

    def take_new(self) -> dict[int, Any]:
        new, self._new = self._new, {}
        return new

    def _add(self, model: Model, **more: int) -> int:
        self._new[self._count] = {"name": model.name, "files": write_sources(model.spec.sources), **more}
        self._count += 1
        return self._count - 1
