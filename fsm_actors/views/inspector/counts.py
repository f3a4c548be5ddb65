"""How many actors are in each leaf state, now and over time.

The leaves that share a slot (see `chart.model`) exclude each other, so each slot of each chart is one stacked
graph. The history has a bounded number of samples, spread over all the time that has been seen.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from random import Random
from typing import Any, Final, TypeAlias

from fsm_actors.chart.model import Model, Node
from fsm_actors.errors import UnknownName
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.budget import Job, pieces
from fsm_actors.views.inspector.previews import label

SAMPLES: Final = 300
_GRAPHS: Final = 16
_SERIES: Final = 14  # in one graph
_CHARTS: Final = 100  # that are remembered
_COLOURS: Final = 14  # as many as the palette in dom.js has

Owner: TypeAlias = tuple[str, int]
"""The name of a chart, and a number that tells it from others of that name. For a swarm: its actor's name and 0."""
Series: TypeAlias = tuple[Owner, int, str]
"""An owner, a slot, and a leaf's path. A swarm's slot is -1."""


def owner_of(model: Model) -> Owner:
    """Identifies a chart by its states and arrows, since a replay loads its charts anew for each jump."""
    if (owner := model.compiled.get(owner_of)) is None:
        rules = [
            (rule.node.index, rule.trigger, rule.pattern, *(to.index for to in rule.targets)) for rule in model.rules()
        ]
        where = model.spec.root.where
        shape = (where and where.file, *((node.path, node.slot) for node in model.nodes), *rules)
        owner = model.compiled[owner_of] = model.name, hash(shape)
    return owner


def series_of(model: Model, leaf: Node) -> Series:
    return owner_of(model), leaf.slot, leaf.label


def swarm_series(name: str, path: str) -> Series:
    return (name, 0), -1, path


def runs(actors: Sequence[Actor]) -> Iterator[tuple[Model, list[Actor]]]:
    """Short stretches of actors that have one chart."""
    for piece in pieces(actors):
        groups: dict[Model, list[Actor]] = {}
        for program, run in groupby(piece, attrgetter("program")):
            groups.setdefault(program.model, []).extend(run)
        yield from groups.items()


def region_name(leaf: Node) -> str:
    """The innermost region around a leaf, if it is in one."""
    return next((node.name for node in reversed(leaf.lineage) if node.parent and node.parent.parallel), "")


class History:
    def __init__(self) -> None:
        self._samples: dict[int, tuple[int, list[int]]] = {}  # by tick // spacing: a tick, and a count for each column
        self._spacing = 1
        self._columns: dict[Series, int] = {}  # with the series that did not fit as (chart, slot, "")
        self._graphs: dict[tuple[Owner, int], list[Series]] = {}
        self._regions: dict[tuple[Owner, int], dict[str, None]] = {}
        self._namesakes: dict[str, dict[Owner, int]] = {}
        self._colours: dict[Series, int] = {}
        self._colour_uses = defaultdict[tuple[Any, ...], Counter[int]](Counter)
        self._peaks = Counter[Owner]()  # the most that one count has found
        self.charts: dict[Owner, Model] = {}  # those whose actors it has counted
        self.omitted = False  # whether there are more graphs than are shown

    def colour(self, series: Series) -> int:
        """A state's place in the page's palette, which it keeps for the run and in all panels.

        It gets the colour that is least used in its region, then in its chart, and then anywhere.
        """
        if series not in self._colours:
            uses = [self._colour_uses[series[:length]] for length in (2, 1, 0)]
            colour = self._colours[series] = min(range(_COLOURS), key=lambda one: [used[one] for used in uses])
            for used in uses:
                used[colour] += 1
        return self._colours[series]

    def _meet(self, model: Model) -> None:
        """If the palette has enough colours, a chart's states get theirs in the order in which they are written."""
        if owner_of(model) not in self.charts and len(self.charts) < _CHARTS:
            self.charts[owner_of(model)] = model
            if len(leaves := [node for node in model.nodes if not (node.states or node.history)]) <= _COLOURS:
                for leaf in leaves:
                    self.colour(series_of(model, leaf))

    def title(self, owner: Owner) -> str:
        """The second chart of one name is `guard (2)`."""
        numbers = self._namesakes.setdefault(owner[0], {})
        number = numbers.setdefault(owner, len(numbers) + 1)
        return label(owner[0], 34) + f" ({number})" if number > 1 else label(owner[0], 60)

    def counted_in(self, column: int) -> Callable[[Series], bool]:
        """Tells of a leaf whether the column counts it. That of the others has those with no column of their own."""
        if column >= len(self._columns):
            raise UnknownName(f"there is no state number {column}; reload the page")
        series = list(self._columns)[column]
        if series[2]:
            return series.__eq__
        return lambda other: other[:2] == series[:2] and (other == series or other not in self._columns)

    def count(self, monitor: Monitor) -> Job[list[int]]:
        """A count for each column. A world that runs meanwhile is seen over a few ticks."""
        actors, tallies = list(monitor.actors.values()), dict[tuple[Model, int], Counter[int]]()
        if monitor.swarms:
            actors = [actor for actor in actors if actor.name not in monitor.swarms]
        for model, run in runs(actors):
            for slot in range(min(model.root.width, _GRAPHS)):
                tallies.setdefault((model, slot), Counter()).update([actor.at[slot] for actor in run])
            self.omitted |= model.root.width > _GRAPHS
            yield
        counts: Counter[int | None] = Counter()
        for (model, _), tally in tallies.items():
            self._meet(model)
            self._peaks[owner_of(model)] = max(self._peaks[owner_of(model)], tally.total())
            for index in sorted(tally.keys() - {-1}):
                leaf = model.nodes[index]
                counts[self._column(series_of(model, leaf), region_name(leaf))] += tally[index]
        for name, census in list(monitor.swarms.items()):
            for path, count in census().items():
                counts[self._column(swarm_series(name, path), "")] += count
                self._peaks[name, 0] = max(self._peaks[name, 0], count)
            yield
        return [counts[column] for column in range(len(self._columns))]

    def _column(self, series: Series, region: str) -> int | None:
        key = series[:2]
        if key not in self._graphs and len(self._graphs) == _GRAPHS:
            self.omitted = True
            return None
        if key not in self._graphs:
            self.title(key[0])  # namesakes are numbered as they come, and not as they are shown
        graph = self._graphs.setdefault(key, [])
        if series not in self._columns and len(graph) >= _SERIES - 1:
            series = (*key, "")
        if series not in self._columns:
            self._columns[series] = len(self._columns)
            graph.append(series)
            self._regions.setdefault(key, {})[region] = None
        return self._columns[series]

    def tick_after(self, tick: int) -> int:
        """A tick for the next sample. Evenly spaced ones would show a cycle of that period as a flat band."""
        slot = tick // self._spacing + 1
        return slot * self._spacing + Random(slot).randrange(self._spacing)

    def forget_after(self, tick: int) -> None:
        self._samples = {slot: kept for slot, kept in self._samples.items() if kept[0] <= tick}

    def keep(self, tick: int, counts: list[int]) -> None:
        self._samples.setdefault(tick // self._spacing, (tick, counts))
        if self._samples[tick // self._spacing][0] == tick:
            self._samples[tick // self._spacing] = tick, counts
        while len(self._samples) > SAMPLES:
            self._spacing *= 2
            samples = sorted(self._samples.values())
            # Chance picks the one of a pair that stays, so that those left are not evenly spaced.
            mixed = [*Random(0).sample(samples, len(samples)), samples[0]]
            self._samples = {kept[0] // self._spacing: kept for kept in mixed}

    def shown(self, now: list[int]) -> dict[str, Any]:
        """The charts with the most actors come first. Sizes go by powers of two, so that graphs seldom swap places."""
        graphs = [
            {
                "chart": self.title(chart),
                "region": label(", ".join(filter(None, self._regions[chart, slot])), 60),
                "stacked": slot >= 0,
                "series": [
                    [self._columns[series], _short(series[2], graph), label(series[2]), self.colour(series)]
                    for series in graph
                ],
            }
            for (chart, slot), graph in sorted(
                self._graphs.items(), key=lambda item: -self._peaks[item[0][0]].bit_length()
            )
        ]
        samples = sorted(self._samples.values())
        return {"graphs": graphs, "now": now, "samples": samples, "spacing": self._spacing, "omitted": self.omitted}


def _short(path: str, graph: list[Series]) -> str:
    """A leaf's name, or its path if another in the graph has that name."""
    name = path.rpartition("/")[2]
    namesakes = sum(other.rpartition("/")[2] == name for _, _, other in graph)
    return label((name if name and namesakes == 1 else path) or "others", 40)
