"""An event that is sent by name, to a rule that was declared with a class of events.

Scenarios and the durable command can send only a name and fields. Making the instance where the event meets its
rules means that the class's defaults and validators apply whoever has sent it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fsm_actors.chart.declarations import cause_of, constructor_of, keywords_of
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Action, Rule
from fsm_actors.chart.objects import Request
from fsm_actors.engine.run.failures import fail
from fsm_actors.errors import DataError, warn

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity
    from fsm_actors.engine.run.program import Function


class EventClass:
    """The class that `rule` was declared with."""

    def __init__(self, cls: type, rule: Rule) -> None:
        self.cls = cls
        self._action = Action("event class", rule.node, rule.part, rule.where, cls.__name__)

    def instance(self, event: Any) -> Any:
        """`event` as the rules receive it. Raises `DataError` if the class does not accept its fields."""
        cls, name = self.cls, self.cls.__name__
        if not isinstance(event, Event):
            return event
        if _stays_an_event(cls):
            warn(
                f"the event {name!r} was sent by name, so its rules receive an Event, and the checks of the dataclass "
                f"{name} do not run; send an instance, or let the class extend Request"
            )
            return event
        keywords = keywords_of(cls)
        try:
            return constructor_of(cls)(**{keywords.get(field, field): value for field, value in vars(event).items()})
        except Exception as error:
            raise DataError(f"the event {name!r} does not fit its class: {cause_of(error)}") from error

    def before(self, offer: Function) -> Function:
        """`offer`, called with the instance. If none can be made, no rule is asked, and the step has an error."""

        def convert(me: Entity, event: Any) -> Any:
            try:
                event = self.instance(event)
            except Exception as error:
                fail(me, error, self._action, event)
                return None
            return offer(me, event)

        return convert


def event_class(rules: Iterable[Rule]) -> EventClass | None:
    """For the rules of one event. None if they have no class, or one with nothing to do."""
    for rule in rules:
        cls = rule.part.spec.event_classes.get(rule.pattern) if rule.trigger == "on" else None
        if cls and (not _stays_an_event(cls) or hasattr(cls, "__post_init__") or hasattr(cls, "__pydantic_fields__")):
            return EventClass(cls, rule)
    return None


def _stays_an_event(cls: type) -> bool:
    """Programs rely on an ordinary dataclass's rules receiving the `Event`, with its `type` and any other fields."""
    return dataclasses.is_dataclass(cls) and not issubclass(cls, Request)
