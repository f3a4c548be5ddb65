"""The summary that is printed after a run: why it ended, simulated against wall time, events, states and measures."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from fsm_actors.api.world import monitor_of
from fsm_actors.cli.common import say
from fsm_actors.describe.text import number, plural, shorten, visible
from fsm_actors.errors import SnapshotError
from fsm_actors.scenario import Run
from fsm_actors.tables.entities import resource_figures

_STATES: Final = 30  # shown; --out has all
_BAR: Final = 24
_QUICK_DIGEST: Final = 20_000  # actors
_UNITS: Final = (("y", 31_536_000), ("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


class Summary(NamedTuple):
    headline: str
    facts: dict[str, str]
    counts: Mapping[str, int]
    measures: Mapping[str, Any]
    resources: Mapping[str, Mapping[str, float]]
    outcomes: Mapping[str, int]  # of all that have finished, if the counts leave some of them out


def span(seconds: float) -> str:
    """A length of time, to its two largest units."""
    if seconds < 60:
        return f"{seconds * 1000:.3g}ms" if 0 < seconds < 0.999 else f"{seconds:.3g}s"
    parts: list[str] = []
    left = round(seconds)
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count:,}{unit}" if count else "")
    return " ".join(parts[:2]).strip()


def _times(simulated: float, spent: float) -> str:
    speed = simulated / max(spent, 1e-9)
    return f"{span(simulated)} simulated in {span(spent)} of wall time ({speed:,.{0 if speed >= 100 else 1}f}x)"


def of_run(run: Run, result: Mapping[str, Any] | None, first_time: float, spent: float) -> Summary:
    world, stats = run.world, run.world.stats
    if world.stopped:
        reason = "Ended by world.stop()"
    elif run._reached_end:
        reason = "Reached the end"
    else:
        reason = "Interrupted" if run.interrupted else "Nothing left to do"
    mishaps = {"unhandled": stats.unhandled, "dropped": stats.dropped, "dead letters": stats.dead_letters}
    events = [f"{stats.mail:,} delivered", *(f"{count:,} {kind}" for kind, count in mishaps.items() if count)]
    if unsent := len(run.scenario.events) - run.feed.place:
        events.append(f"{unsent:,} of the scenario's not yet due")
    ended = sum(not ref.alive for ref in run.listed.values())
    restarts = plural(stats.restarts, "restart") if stats.restarts else ""
    actors = [f"{stats.actors:,} running", f"{ended:,} ended" if ended else "", restarts]
    facts = {
        "time": _times(world.now - first_time, spent),
        "events": ", ".join(events),
        "actors": ", ".join(filter(None, actors)),
    }
    if not monitor_of(world).headless:
        slips = f", {stats.slips:,} slipped" if stats.slips else ""
        facts["ticks"] = f"median {span(stats.tick_p50)}, longest {span(stats.tick_max)}{slips}"
    if result:
        facts["digest"] = result["digest"]
    elif stats.actors <= _QUICK_DIGEST:
        with suppress(SnapshotError):  # only those who ask for a digest need data that has one
            facts["digest"] = world.digest()
    headline = f"{reason} at {span(world.now)} (tick {world.tick:,}), seed {world.seed}."
    resources = result.get("resources", {}) if result else resource_figures(world)
    counts, outcomes = run.counts(), world.outcomes()
    measures = result["measures"] if result else run.measures()
    return Summary(headline, facts, counts, measures, resources, outcomes if outcomes - counts else {})


def of_result(result: Mapping[str, Any], how: str, spent: float) -> Summary:
    counts = Counter(path for actor in result["actors"].values() for path in actor["states"])
    ended = sum(not actor["states"] for actor in result["actors"].values())
    actors = f"{len(result['actors']) - ended:,} running" + (f", {ended:,} ended" if ended else "")
    facts = {"time": _times(result["time"], spent), "actors": actors, "digest": result["digest"]}
    headline = f"Ran {how} to {span(result['time'])} (tick {result['tick']:,})."
    return Summary(headline, facts, counts, result["measures"], {}, {})


def show(summary: Summary, written: Sequence[Path] = ()) -> None:
    say((summary.headline, "bold"))
    _section("", summary.facts)
    counts = {path: count for path, count in summary.counts.items() if count}
    shown = sorted(sorted(counts, key=lambda path: -counts[path])[:_STATES])
    top = max(counts.values(), default=0)
    rows = {path or "/": f"{counts[path]:>{len(f'{top:,}')},}" for path in shown}
    _section("States", rows, ["#" * max(1, round(_BAR * counts[path] / top)) if top > 1 else "" for path in shown])
    if len(counts) > _STATES:
        say((f"  and {len(counts) - _STATES:,} more; --out writes all", "dim"))
    finished = {
        path: f"{more:,} more, {summary.outcomes[path]:,} in all" if path in counts else f"{more:,}"
        for path, more in sorted((Counter(summary.outcomes) - Counter(counts)).most_common(_STATES))
    }
    _section("Also finished: clones and others that the scenario does not list", finished)
    _section("Resources", {name: _use(figures) for name, figures in summary.resources.items()})
    _section("Measures", {name: _value(value) for name, value in summary.measures.items()})
    if written:
        say(f"\nWrote {', '.join(map(str, written))}.")


def _section(title: str, rows: Mapping[str, str], bars: Sequence[str] = ()) -> None:
    if rows and title:
        say((f"\n{title}", "bold"))
    width = min(50, max((len(visible(name)) for name in rows), default=0))
    for place, (name, value) in enumerate(rows.items()):
        bar = f"  {bars[place]}" if bars and bars[place] else ""
        say(f"  {visible(name):<{width}}  ", visible(value), (bar, "cyan"))


def _use(figures: Mapping[str, float]) -> str:
    return (
        "{in_use:,} of {capacity:,} in use, {waiting:,} waiting; {granted:,} granted, mean wait {wait}, "
        "{abandoned:,} abandoned, mean queue {mean_waiting:,.2f}, utilisation {utilisation:.1%}"
    ).format(wait=span(figures["mean_wait"]), **figures)


def _value(value: Any) -> str:
    if isinstance(value, float):
        return number(value) if abs(value) < 1e15 else repr(value)
    if type(value) is int:
        return f"{value:,}"
    return shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 200)
