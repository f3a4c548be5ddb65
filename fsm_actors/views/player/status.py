"""A machine at a glance: its active states as a tree, with their timers and stacks, then its data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import TypeAlias

from fsm_actors.chart.model import Node
from fsm_actors.describe import captions
from fsm_actors.describe.text import shorten, visible
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import Visit

Line: TypeAlias = list[tuple[str, str]]
"""Pieces of text, each with a rich style."""


def status(me: Entity) -> Iterator[Line]:
    model = me.program.model
    title = [(visible(model.name), "bold"), (f" at {moment(me.now)}, tick {me.clock.tick}", "dim")]
    if me.finished:
        yield [*title, (visible(f"  finished in {me.outcome}" if me.outcome else "  stopped"), "bold")]
    else:
        yield title + _details(me, model.root)
        yield from _branches(me, model.root, "")
    names = model.schema.names() or sorted(getattr(me.root, "__dict__", ()))
    values = (
        (name, reduce(lambda holder, key: getattr(holder, key, None), name.split("."), me.root)) for name in names
    )
    rows = {
        "data": [f"{name}={shorten(_shown(value), 60)}" for name, value in values],
        "date": [f"{me.datetime:%Y-%m-%d %H:%M:%S} UTC"] if model.calendar_timers else [],
        "held": sorted(me.inputs.held) if me.inputs else [],
        "deferred": [envelope[0] for envelope in me.deferred or ()],
        "delayed": [
            f"{sent[0]} ({moment((due - me.clock.now) / SECOND)} left)"
            for due, _, _, sent in sorted(armed for armed in me.timers if armed[2] is None and armed[3])
        ],
    }
    for label, items in rows.items():
        if items:
            more = f" and {len(items) - 40} more" if len(items) > 40 else ""
            yield [(f"{label}: ", "dim"), (visible(" ".join(items[:40]) + more), "")]


def moment(seconds: float) -> str:
    return f"{round(seconds, 3):.12g}s"


def _shown(value: object) -> str:
    if isinstance(value, set) and value:
        return "{" + ", ".join(sorted(map(repr, value))) + "}"
    return repr(float(f"{value:.9g}") if type(value) is float else value)


def _branches(me: Entity, node: Node, indent: str) -> Iterator[Line]:
    children = [child for child in node.states if me.has(child)]
    for child in children:
        last = child is children[-1]
        name = (visible(child.name), "" if child.states else "bold green")
        yield [(indent + ("└─ " if last else "├─ "), "dim"), name, *_details(me, child)]
        yield from _branches(me, child, indent + ("   " if last else "│  "))


def _details(me: Entity, node: Node) -> Line:
    line = []
    for timer in node.timers:
        due, _, armed, _ = me.timers[timer.cell]
        if armed is timer:
            line.append(
                (visible(f"  {captions.timer(timer)} ({moment((due - me.clock.now) / SECOND)} left)"), "yellow")
            )
    line += [(visible(f"  {captions.claim(claim)}"), "blue") for claim in me.claims if claim.node is node]
    if visit := (me.visits or {}).get(node):
        if visit.mode is not None:
            line.append((visible(f"  mode {visit.mode}"), "cyan"))
        if visit.frames:
            line.append((visible(f"  stack: {_frames(visit)}"), "magenta"))
    return line


def _frames(owner: Visit) -> str:
    """The paused leaves of each frame, top last, with the stacks that were paused with them in brackets."""
    frames = []
    for frame in owner.frames:
        leaves = " + ".join(visit.node.name for visit in frame if not visit.node.states)
        fields = [f"{name}={shorten(_shown(value), 24)}" for visit in frame for name, value in captions.own_data(visit)]
        leaves += f" ({shorten(' '.join(fields), 80)})" if fields else ""
        leaves += "".join(f" ({captions.claim(claim)})" for visit in frame for claim in visit.claims)
        frames.append(leaves + "".join(f" [{visit.node.name}: {_frames(visit)}]" for visit in frame if visit.frames))
    return " > ".join(frames)
