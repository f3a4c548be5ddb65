"""What `<send>`, `<cancel>` and `<invoke>` do when a chart runs.

All that they remember lies in the machine's data and timers, so snapshots and replays need nothing from here.
"""

from __future__ import annotations

import math
import re
from collections.abc import Awaitable, Callable
from typing import Any, Final

from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import BUBBLE, Event, event_of, patterns_for
from fsm_actors.chart.formats.imported import data_for
from fsm_actors.chart.formats.scxml.values import number, text
from fsm_actors.chart.language import owners
from fsm_actors.errors import DataError, FsmWarning, UsageError, warn

SENDS: Final = "scxml_sends"
"""The field that counts the ids made for `idlocation`, and the children that were invoked."""

INVOKED: Final = "scxml_invoked"
"""The field that holds, by the id of each running `<invoke>`, its child actor or the arguments of its task."""

_PROCESSORS: Final = ("", "scxml", "http://www.w3.org/TR/scxml/#SCXMLEventProcessor")


def data_of(event: Any) -> Any:
    """`_event.data`: the event's fields, or the value of `data` if that is its only one."""
    if not isinstance(event, Event):
        return event
    return event["data"] if vars(event).keys() == {"data"} else vars(event) or None


def seconds(delay: Any) -> float:
    """A delay. One with no unit is in milliseconds, as SCION and Apache Commons take it."""
    return to_seconds(delay if math.isnan(number(delay)) else number(delay) / 1000)


def is_actor(target: str) -> bool:
    """Whether the target of a <send> is the parent or an actor's name, rather than a URL or an <invoke>."""
    return bool(re.fullmatch("#_parent|#_scxml_.+|[^#:]+", target))


def is_for_host(kind: str) -> bool:
    """Whether the type of a <send> is a platform's own, such as `qt:signal`, rather than SCXML's or a network's."""
    return not re.search("^$|scxml|http", kind, re.IGNORECASE)


def processor(kind: Any) -> None:
    if kind not in _PROCESSORS:
        advice = "leave `type` out, and pass the event on from `world.listen`"
        raise DataError(f"<send> of the type {text(kind)!r:.80} is not supported; {advice}")


def _event(me: Any, name: Any, data: Any) -> Event:
    if not isinstance(name, str) or not name:
        raise DataError(f"<send> needs the name of an event, not {text(name)!r:.80}")
    plain = isinstance(data, dict) and data.keys() != {"data"} and all(isinstance(field, str) for field in data)
    return event_of(owners.sent_event(name, me), dict(data if plain else {} if data is None else {"data": data}))


def _in_world(me: Any) -> bool:
    try:
        return me.world is not None
    except UsageError:
        return False


def _has_rule_for(me: Any, name: str) -> bool:
    """A rule for `*` does not count, since it says nothing of whom an event is meant for."""
    model = me.program.model
    if _has_rule_for not in model.compiled:
        model.compiled[_has_rule_for] = {rule.pattern for rule in model.rules()} - {"*"}
    return not model.compiled[_has_rule_for].isdisjoint(patterns_for(name))


def send(me: Any, name: Any, data: Any = None, delay: Any = 0, target: Any = "", key: Any = None) -> None:
    event, wait, target = _event(me, name, data), seconds(delay), text(target or "")
    key = None if key is None else owners.sent(text(key), me)
    if target in ("", f"#_scxml_{me.name}"):
        me.emit_after(wait, event, key=key)
        if not (wait or target or _has_rule_for(me, name)):  # at once, since the machine may be about to end
            publish(me, event)
    elif target == "#_internal" and not wait:
        me.emit(event)
    elif (to := _receiver(me, target)) and not (wait and key is not None):
        me.send_after(wait, to, event) if wait else me.send(to, event)
    else:
        raise DataError(f"<send> cannot reach the target {target!r:.80}{' with a delay' if wait else ''}")


def _receiver(me: Any, target: str) -> Any:
    if is_actor(target):
        return me.parent if target == "#_parent" else target.removeprefix("#_scxml_")
    child = getattr(me.data, INVOKED, {}).get(target.removeprefix("#_"))
    return None if isinstance(child, dict) else child


def publish(me: Any, event: Event) -> Any:
    """Also the handler of a delayed event for the host, which then goes on its way through the chart."""
    if _in_world(me):
        me.publish(event)
    return BUBBLE


def signal(me: Any, name: Any, data: Any = None) -> None:
    """A <send> for the host alone. The host of a lone machine gets it as an unhandled event."""
    event = _event(me, name, data)
    if _in_world(me):
        me.publish(event)
    else:
        me.unhandled((name, event, None, None))


def cancel(me: Any, key: Any) -> None:
    me.cancel(text(key))


def session(me: Any) -> str:
    return str(me.name)


def answer(me: Any, id: str, result: Any) -> None:
    """The end of an invoked function. It is an outside event, which `leave` withdraws if the state exits first."""
    event = _event(me, f"done.invoke.{id}", result)
    _, event = me.running_action.part.outgoing(event.type, event)  # for this copy of a chart that is included twice
    me.emit_after(0, event, key=_key(me, id))


def _key(me: Any, id: str) -> str:
    return "/".join(("#_", *me.running_action.part.names, id))


def as_task(id: str, function: Callable[..., Awaitable[Any]], *, takes_me: bool) -> Callable[[Any], Awaitable[Any]]:
    async def task(me: Any) -> Any:
        arguments = getattr(me.data, INVOKED)[id]
        return await (function(me, **arguments) if takes_me else function(**arguments))

    task.__name__ = f"invoke {id}"
    return task


def spawn(me: Any, id: str, given: dict[str, Any], binding: str) -> None:
    """Starts an invoked chart as a child. As in W3C, a parameter that is none of its data is ignored."""
    part = me.running_action.part
    chart = part.spec.bindings[binding]
    setattr(me.data, SENDS, count := getattr(me.data, SENDS) + 1)  # the child of the last visit may still be alive
    name = f"{_family(me)}{id}@{count}"
    child = me.spawn(chart, name, data_for(chart, given))
    getattr(me.data, INVOKED)[id] = child
    me.watch(child)


def _family(me: Any) -> str:
    """How the names of invoked children begin. One actor may include a chart twice."""
    return "/".join((me.name, *me.running_action.part.names, ""))


def _invoke_id(name: str, family: str) -> str | None:
    found = re.fullmatch(r"([^/]+)@\d+", name.removeprefix(family)) if name.startswith(family) else None
    return found[1] if found else None


def leave(me: Any, id: str) -> None:
    me.cancel(_key(me, id))
    child = getattr(me.data, INVOKED).pop(id, None)
    if child is not None and not isinstance(child, dict):
        child.stop()


def finish(me: Any, result: Any) -> None:
    """Hands the `<donedata>` of an invoked chart to its parent, ahead of the world's own notice of its end."""
    me.send(me.parent, "stopped", actor=me.ref, reason="finished", result=result)


def is_invoked(me: Any) -> bool:
    return _in_world(me) and me.parent is not None and bool(re.fullmatch(r".*/[^/]+@\d+", me.name))


def hear_of_end(me: Any, event: Any) -> Any:
    """Handles `stopped`: the first notice from an invoked child that has finished becomes `done.invoke.ID`."""
    child = getattr(event, "actor", None)
    if (id := _invoke_id(str(getattr(child, "name", "")), _family(me))) is None:
        return BUBBLE
    running = getattr(me.data, INVOKED)
    if running.get(id) == child:
        del running[id]
        if event.reason == "finished":
            me.emit(_event(me, f"done.invoke.{id}", getattr(event, "result", None)))
    return None


def origin(me: Any, event: Any) -> str | None:
    """`_event.invokeid`."""
    if (name := str(getattr(event, "type", ""))).startswith("done.invoke."):
        return name.removeprefix("done.invoke.")
    return _invoke_id(me.sender.name, _family(me)) if _in_world(me) and me.sender else None


def report(me: Any, error: Any) -> None:
    """Warns of an error that no transition has taken. Its traceback starts at its place in the document."""
    trace = getattr(error, "__traceback__", None)
    place = f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}: " if trace else ""
    try:
        warn(f"{place}{error}; the rest of that block was skipped, and no transition takes `error.execution`")
    except FsmWarning as warning:  # the host has made it an error, which must not come back here as an event
        me.ensure_work().abort(warning)


WITH_ME: Final[dict[str, Callable[..., Any]]] = {
    function.__name__: function
    for function in (send, signal, cancel, session, answer, spawn, leave, finish, is_invoked, origin, report)
}
