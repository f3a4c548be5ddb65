"""A space for a chart that is played alone, so that its words of space work and find no one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fsm_actors.chart.model import Model
from fsm_actors.describe.analysis import analyse
from fsm_actors.space.shapes import Grid, Network, Plane, Space

_SIDE = 100


def space_for(model: Model, data: Mapping[str, Any] | None) -> Space | None:
    """A chart does not tell its space, so this is a guess: each layer that it names holds 0.0."""
    words = {word for does in analyse(model).values() for word in does.spatial}
    if not words and not any(node.sense for node in model.nodes):
        return None
    if words & {"cell", "move_to_free"}:
        return Grid(_SIDE, _SIDE, layers={layer: 0.0 for does in analyse(model).values() for layer in does.layers})
    if "node" in model.schema.fields and "x" not in model.schema.fields:
        node = model.schema.make(data or {}).node
        return Network((), nodes=[] if node is None else [node])
    return Plane()
