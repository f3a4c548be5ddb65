"""Statecharts as async actors: hierarchy, regions, stacks, a fixed-rate clock, and the same run every time."""

from fsm_actors.persist.swarm_hooks import swarms as _swarms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fsm_actors.api.chart import Chart, State
    from fsm_actors.api.checkpoint import Checkpoint
    from fsm_actors.api.collector import Collector
    from fsm_actors.api.context import Context, UpdateStrategy
    from fsm_actors.api.loading import load
    from fsm_actors.api.machine import Machine
    from fsm_actors.api.observer import Observer
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.api.resource import Resource
    from fsm_actors.api.world import World
    from fsm_actors.chart.data import transient
    from fsm_actors.chart.events import BUBBLE, Event
    from fsm_actors.chart.objects import Request
    from fsm_actors.engine.observers import RuleInfo, Step
    from fsm_actors.errors import (
        ActorStopped,
        ChartError,
        DataError,
        Deadlock,
        FsmError,
        FsmWarning,
        IllegalTransition,
        Livelock,
        MailboxFull,
        OutcomeUnknown,
        SnapshotError,
        StackOverflow,
        Stalled,
        Unavailable,
        Unhandled,
        UnknownName,
        UsageError,
    )
    from fsm_actors.runtime.core.options import Every, Manual, OnChange, Restart
    from fsm_actors.runtime.core.stats import Stats
    from fsm_actors.runtime.tasks.channels import Channel, Listener
    from fsm_actors.runtime.tasks.waits import Reply
    from fsm_actors.runtime.time.agenda import Scheduled
    from fsm_actors.space.members import Neighbour
    from fsm_actors.space.shapes import Grid, Network, Plane

__all__ = [
    "BUBBLE",
    "ActorRef",
    "ActorStopped",
    "Channel",
    "Chart",
    "ChartError",
    "Checkpoint",
    "Collector",
    "Context",
    "DataError",
    "Deadlock",
    "Event",
    "Every",
    "FsmError",
    "FsmWarning",
    "Grid",
    "IllegalTransition",
    "Listener",
    "Livelock",
    "Machine",
    "MailboxFull",
    "Manual",
    "Neighbour",
    "Network",
    "Observer",
    "OnChange",
    "OutcomeUnknown",
    "Plane",
    "Reply",
    "Request",
    "Resource",
    "Restart",
    "RuleInfo",
    "Scheduled",
    "SnapshotError",
    "StackOverflow",
    "Stalled",
    "State",
    "Stats",
    "Step",
    "Unavailable",
    "Unhandled",
    "UnknownName",
    "UpdateStrategy",
    "UsageError",
    "World",
    "load",
    "transient",
]

# Each name is imported on first use, so that a program pays only for the layers that it needs.
_HOMES = {
    "api.chart": "Chart State",
    "api.checkpoint": "Checkpoint",
    "api.collector": "Collector",
    "api.context": "Context UpdateStrategy",
    "chart.data": "transient",
    "chart.events": "BUBBLE Event",
    "chart.objects": "Request",
    "api.loading": "load",
    "api.machine": "Machine",
    "api.observer": "Observer",
    "engine.observers": "RuleInfo Step",
    "api.refs": "ActorRef",
    "runtime.core.options": "Every Manual OnChange Restart",
    "runtime.core.stats": "Stats",
    "runtime.tasks.channels": "Channel Listener",
    "runtime.tasks.waits": "Reply",
    "runtime.time.agenda": "Scheduled",
    "api.resource": "Resource",
    "space.members": "Neighbour",
    "space.shapes": "Grid Network Plane",
    "api.world": "World",
}


def _import_swarms() -> None:
    import fsm_actors.swarm.hosting  # noqa: F401


_swarms.import_all = _import_swarms

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'fsm_actors' has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names.split()), "errors")
        value = globals()[name] = getattr(import_module(f"fsm_actors.{home}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
