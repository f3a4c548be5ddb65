"""The chosen actor's sight: the `sense` of each of its active states, and whom that saw when it last looked.

No search is made, so this is just what `seen` and `lost` have told the actor.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, Final

from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.sense import Sense
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector.map_panel.points import Numbers, Point, points_of
from fsm_actors.views.inspector.previews import id_of, label, name_label

_SENSES: Final = 8
_NAMED: Final = 20  # of those that one sense sees
_DRAWN: Final = 300
_FARTHEST: Final = 1e18  # JSON has no infinity


def _senses(monitor: Monitor, actor: Actor) -> Iterator[tuple[Sense, Collection[Any]]]:
    active = dict.fromkeys(actor.active(actor.program.model.root)) if actor.alive and not actor.finished else ()
    return islice(((node.sense, monitor.in_sight(actor, node.path)) for node in active if node.sense), _SENSES)


def listed(monitor: Monitor, actor: Actor) -> list[Any]:
    """For each sense, its caption, how many it sees, and the first of those: a name, and the id if it lives."""
    return [
        [label(str(sense), 80), len(seen), [[name_label(ref.name), id_of(ref)] for ref in islice(seen, _NAMED)]]
        for sense, seen in _senses(monitor, actor)
    ]


def drawn(monitor: Monitor, actor: Actor, member: int | None, numbers: Numbers) -> dict[str, Any] | None:
    """The point of an actor or a member, which a sample may lack, and for each sense its radius and what it sees."""
    found = _points(monitor, [actor.ref if member is None else EntityRef(actor.ref, member)], numbers)
    if not (actor.alive and found):
        return None
    senses = []
    for sense, seen in _senses(monitor, actor):
        points = _points(monitor, list(islice(seen, _DRAWN)), numbers)
        caption = label(str(sense), 80)
        senses.append({"caption": caption, "radius": min(sense.radius, _FARTHEST), "count": len(seen), "seen": points})
    return {"id": actor.number if member is None else f"{actor.number}.{member}", "at": found[0], "senses": senses}


def _points(monitor: Monitor, refs: list[Any], numbers: Numbers) -> list[Point]:
    actors = [actor_of(ref) for ref in refs if isinstance(ref, ActorRef)]
    points = list(filter(None, points_of(monitor, actors, numbers)))
    if members := [ref for ref in refs if isinstance(ref, EntityRef)]:
        from fsm_actors.views.inspector.map_panel.swarms import points_of_members

        points += points_of_members(monitor, members, numbers)
    return [point for point in points if all(abs(part) < 1e100 for part in point)]
