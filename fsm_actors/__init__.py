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

__all__ = [
    "BUBBLE",
    "ActorStopped",
    "Chart",
    "ChartError",
    "Context",
    "DataError",
    "Deadlock",
    "Event",
    "FsmError",
    "IllegalTransition",
    "Livelock",
    "Machine",
    "MailboxFull",
    "Observer",
    "RuleInfo",
    "SnapshotError",
    "StackOverflow",
    "Stalled",
    "State",
    "Step",
    "Unhandled",
    "UnknownName",
    "UsageError",
    "load",
    "transient",
]
