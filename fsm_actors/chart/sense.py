"""The `sense` key of a state, which raises the events `seen` and `lost` as neighbours come into range and leave it.

`build` turns it into an enter, an update and an exit hook, which call `runtime.space.sight`. So a state that senses
takes its turns like any other state with an update hook.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, Final, NamedTuple

from fsm_actors.chart.events import name_of
from fsm_actors.errors import DataError, suggest
from fsm_actors.space.shapes import checked_radius

SEEN: Final = "seen"
LOST: Final = "lost"


class Sense(NamedTuple):
    """The arguments of `nearby`."""

    radius: float
    chart: str | None = None
    state: str | None = None

    def __str__(self) -> str:
        return (
            f"sense {self.radius:g}"
            + (f" {self.chart}" if self.chart else "")
            + (f" in {self.state}" if self.state else "")
        )


def sense_from(given: Any) -> Sense:
    """Reads a radius, or a mapping with `radius`, `chart` and `state`. Raises `DataError`."""
    words = dict(given) if isinstance(given, Mapping) else {"radius": given}
    for word in words.keys() - Sense._fields:
        raise DataError(f"`sense` has no key {word!r:.40}{suggest(word, Sense._fields)}")
    if "radius" not in words:
        raise DataError("`sense` needs a `radius`")
    chart, state = words.get("chart"), words.get("state")
    if hasattr(chart, "_spec"):  # the handle of a chart or of a state, whose classes lie above this file
        chart = chart._spec.name  # type: ignore[union-attr]
    state = f"/{state.path}" if hasattr(state, "_spec") else name_of(state) if isinstance(state, Enum) else state  # type: ignore[union-attr]
    if not isinstance(chart, str | None) or not isinstance(state, str | None):
        raise DataError("the `chart` and the `state` of `sense` are names")
    return Sense(checked_radius(words["radius"]), chart, state)


def _begin_sight(me: Any) -> None:
    me._sight().begin(me)


def _look(me: Any) -> None:
    me._sight().look(me, me._sightings(*me.running_action.node.sense))


def _end_sight(me: Any) -> None:
    me._sight().end(me)


HOOKS: Final[dict[str, Callable[[Any], None]]] = {"enter": _begin_sight, "update": _look, "exit": _end_sight}

for _hook in HOOKS.values():
    vars(_hook)["senses"] = True  # swarms and lint recognise these hooks by this mark
