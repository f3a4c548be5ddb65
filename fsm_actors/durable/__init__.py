"""Actors that live in a database, so that nothing acknowledged is lost. See docs/durable.md."""

from fsm_actors.durable.records import Reading, RunningTimer, SetAside
from fsm_actors.durable.refs import DurableRef
from fsm_actors.durable.world import DurableWorld
from fsm_actors.errors import OutcomeUnknown, Unavailable

__all__ = ["DurableRef", "DurableWorld", "OutcomeUnknown", "Reading", "RunningTimer", "SetAside", "Unavailable"]
