"""The base classes of the public `State` and `Chart`.

The lower layers cannot import `api`, so they accept these, and call `spec_of` or `model_of` to look inside one.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from fsm_actors.chart.build import build
from fsm_actors.chart.events import name_of
from fsm_actors.chart.model import Model
from fsm_actors.chart.spec import ChartSpec, Reference, StateSpec
from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    import typing_extensions

    D = typing_extensions.TypeVar("D", default=Any)  # so that a bare `Context` or `Chart` means untyped data
else:
    D = TypeVar("D")

EventName: TypeAlias = str | Enum | type
Target: TypeAlias = "StateHandle[Any] | str"
Targets: TypeAlias = "Target | Sequence[Target]"


class StateHandle(Generic[D]):
    __slots__ = ("_chart", "_spec", "__weakref__")  # so that `state.final = True` is an error, not a silent nothing

    def __init__(self, chart: ChartSpec, spec: StateSpec) -> None:
        self._chart, self._spec = chart, spec

    @property
    def path(self) -> str:
        """The names from the top state down to this one, joined by "/". It is empty for the chart itself."""
        return self._spec.path


class ChartHandle(StateHandle[D]):
    __slots__ = ()


def spec_of(chart: ChartHandle[Any]) -> ChartSpec:
    if not isinstance(chart, ChartHandle):
        raise UsageError(f"expected a Chart, not {chart!r:.80}; build one, or read a file with load(path)")
    return chart._chart


def model_of(chart: ChartHandle[Any]) -> Model:
    """The checked model of `chart`, which is frozen from now on."""
    spec = spec_of(chart)
    model = spec.model or build(spec)
    spec.frozen = True
    return model


def reference_of(target: Target) -> Reference:
    if isinstance(target, StateHandle):
        return target._spec
    if isinstance(target, str | Enum):
        return name_of(target)
    raise UsageError(f"{target!r:.80} is not a state; give a State or its name")
