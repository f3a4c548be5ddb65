"""How charts and machines show themselves in Jupyter: a picture, or Mermaid where none can be made."""

from __future__ import annotations

from fsm_actors.chart.model import Model
from fsm_actors.describe import diagrams
from fsm_actors.describe.text import visible
from fsm_actors.engine.run.entity import Entity
from fsm_actors.errors import UsageError
from fsm_actors.extras import MissingExtra

_MOST_MERMAID = 50_000  # characters; Mermaid refuses more


def bundle(model: Model, entity: Entity | None = None) -> dict[str, str]:
    """What `_repr_mimebundle_` returns. With an `entity`, its active and paused states are lit."""
    active = [] if entity is None or entity.finished else entity.active(model.root)
    paused = [] if entity is None else [visit.node for visit in entity.paused()]
    if entity is None:
        text = f"<Chart {model.name}: {len(model.nodes) - 1} states>"
    else:
        text = f"<{entity.name}: {' '.join(leaf.path for leaf in entity.leaves()) or 'finished'}>"
    shown = {"text/plain": visible(text)}
    try:
        shown["image/svg+xml"] = diagrams.svg(model, active, paused)
    except (MissingExtra, UsageError):
        if len(source := diagrams.mermaid(model, active, paused)) <= _MOST_MERMAID:
            shown["text/markdown"] = f"```mermaid\n{source}```"
    return shown
