"""Statecharts as async actors: hierarchy, regions, stacks, a fixed-rate clock, and the same run every time."""

from fsm_actors.chart.builder import Chart, State
from fsm_actors.chart.context import Context
from fsm_actors.chart.data import transient
from fsm_actors.chart.events import BUBBLE, Event
from fsm_actors.chart.loading import load
from fsm_actors.engine.machine import Machine
from fsm_actors.engine.observers import Observer, RuleInfo, Step
from fsm_actors.errors import (
    ActorStopped,
    ChartError,
    DataError,
    Deadlock,
    FsmError,
    IllegalTransition,
    Livelock,
    MailboxFull,
    SnapshotError,
    StackOverflow,
    Stalled,
    Unhandled,
    UnknownName,
    UsageError,
)
from fsm_actors.runtime.options import Every, Manual, OnChange, Restart, UpdateStrategy
from fsm_actors.runtime.refs import ActorRef
from fsm_actors.runtime.world import World

__all__ = [
    "BUBBLE",
    "ActorRef",
    "ActorStopped",
    "Chart",
    "ChartError",
    "Context",
    "DataError",
    "Deadlock",
    "Event",
    "Every",
    "FsmError",
    "IllegalTransition",
    "Livelock",
    "Machine",
    "MailboxFull",
    "Manual",
    "Observer",
    "OnChange",
    "Restart",
    "RuleInfo",
    "SnapshotError",
    "StackOverflow",
    "Stalled",
    "State",
    "Step",
    "Unhandled",
    "UnknownName",
    "UpdateStrategy",
    "UsageError",
    "World",
    "load",
    "transient",
]
