"""Visits of included charts that have data of their own, because their move had `args`.

Such a visit is a `Call`, since it is like the call of a function with local variables. All code finds an included
chart's data in an attribute of its host's data. So a call *shows* its data there, and puts back what it hid when it
ends. That works because the living visits of one include always form a stack: the newest is the first to exit. What is
shown is therefore the data of the newest visit, and only code that runs for an older one, such as a `paused` hook,
needs `showing`.

`me.calls` lists the living calls, oldest first. It is None while there are none, and the engine then never comes here.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy, deepcopy
from functools import reduce
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.model import Node, Part, Rule
from fsm_actors.chart.sub_behaviours import presets_of
from fsm_actors.engine.run.failures import fail
from fsm_actors.engine.run.records import Call, Visit

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

_show: Final = object.__setattr__  # which a frozen host allows too


def is_include(node: Node) -> bool:
    return node is node.part.root and node.parent is not None


def _host_of(me: Entity, include: Node) -> Any:
    return reduce(getattr, include.part.names[:-1], me.root)


def _latest(me: Entity, include: Node, host: Any) -> Call | None:
    return next((call for call in reversed(me.calls or ()) if call.node is include and call.host is host), None)


# In a step


def prepare(me: Entity, rule: Rule, event: Any, fresh: dict[Node, Call]) -> bool:
    """Reads the `args` of a rule, and puts its data in `fresh`. False after an error: the rule is then left out."""
    assert rule.args is not None
    part, compiled = rule.args.part, me.program.model.compiled
    values = rule.payload if rule.trigger == "code" else me.program.arguments[rule](me, event)
    if values is not None:
        if (presets := compiled.get((Call, part))) is None:
            presets = compiled[Call, part] = presets_of(part)
        try:
            data = part.schema.make(deepcopy(presets) | values if presets else values)
        except Exception as error:
            fail(me, error, rule.args.action, event)
        else:
            prefix = ".".join(part.names)
            fresh[part.root] = Call(part.root, data, {f"{prefix}.{name}": me.clock.now for name in values})
            return True
    me.ensure_work().broken.add(rule.args.action)
    return False


def begin(me: Entity, include: Node, call: Call | None) -> None:
    """`include` is about to be entered, with data of its own or else with its ordinary data."""
    if call := _stack(me, include, call):
        me.visits = me.visits or {}
        me.visits.setdefault(include, Visit(include)).call = call


def _stack(me: Entity, include: Node, call: Call | None) -> Call | None:
    host = _host_of(me, include)
    below, shown = _latest(me, include, host), getattr(host, include.name)
    if below and below.is_own:
        below.data = shown  # which the host's code may have replaced
    if call is None:
        if below is None:
            return None
        call = Call(include, below.ordinary, None)
    call.host, call.hidden, call.ordinary = host, shown, below.ordinary if below else shown
    _show(host, include.name, call.data)
    me.calls = me.calls or []
    me.calls.append(call)
    return call


def end(me: Entity) -> None:
    """Puts back what the visits that have exited were hiding. It follows the effects, which still see their data."""
    calls = me.calls or []
    for call in [call for call in reversed(calls) if call.ended]:
        _show(call.host, call.node.name, call.hidden)
    me.calls = [call for call in calls if not call.ended] or None


# Older visits


def _own(visits: Iterable[Visit]) -> tuple[Call, ...]:
    return tuple(visit.call for visit in visits if visit.call and visit.call.is_own)


def living(me: Entity) -> Iterator[tuple[Visit, tuple[Call, ...]]]:
    """All visits, each with its calls as in `Entity.calls_around`. Those of one state come oldest first."""
    visits = me.visits or {}
    active = [] if me.finished else me.active(me.program.model.root)
    return _walk([visits.get(node) or Visit(node) for node in active], ())


def _walk(visits: Sequence[Visit], outer: tuple[Call, ...]) -> Iterator[tuple[Visit, tuple[Call, ...]]]:
    for visit in visits:
        calls = outer + _own(other for other in visits if other.node in visit.node.lineage)
        yield visit, calls
        for frame in visit.frames:
            yield from _walk(frame, calls)


def includes_around(node: Node) -> list[Node]:
    return list(filter(is_include, node.lineage))


@contextmanager
def showing(me: Entity, includes: Iterable[Node], calls: Sequence[Call]) -> Iterator[None]:
    """For a while, each of `includes`, outermost first, shows the data of its call in `calls`, or its ordinary data."""
    before, hidden = me.calls, []
    for include in includes:
        host = _host_of(me, include)
        hidden.append((host, include.name, shown := getattr(host, include.name)))
        if call := next((call for call in calls if call.node is include), None):
            _show(host, include.name, call.data)
        else:
            _show(host, include.name, latest.ordinary if (latest := _latest(me, include, host)) else shown)
    if ended := [call for call in calls if call.ended]:  # so that a `me.set` finds them
        me.calls = [*ended, *(before or ())]
    try:
        yield
    finally:
        me.calls = before
        for host, name, data in reversed(hidden):
            _show(host, name, data)


def showing_frame(me: Entity, frame: Sequence[Visit]) -> AbstractContextManager[None]:
    """A context in which the code of a frame that exits sees the data of that frame."""
    return showing(me, [visit.node for visit in frame if is_include(visit.node)], _own(frame))


def showing_visit(me: Entity, node: Node, paused: Visit | None) -> AbstractContextManager[None]:
    """A context for the code of a paused visit of `node`, or with None of the active one."""
    calls = next((calls for visit, calls in living(me) if visit is paused), ()) if paused and me.calls else ()
    return showing(me, includes_around(node) if paused else (), calls)


# For those who save, copy or search all of a machine's data


def present_data(me: Entity, call: Call) -> Any:
    """The data of a call between steps. While it is shown, the host's code may replace it as a whole."""
    return getattr(call.host, call.node.name) if _latest(me, call.node, call.host) is call else call.data


def without_calls(me: Entity, data: Any, part: Part) -> Any:
    """The data of `part` with the ordinary data of its includes. Where those are hidden, it is a shallow copy."""
    plain = data
    for inner in me.program.model.parts if me.calls else ():
        if inner.outer is part:
            name, call = inner.root.name, _latest(me, inner.root, data)
            ordinary = without_calls(me, call.ordinary if call else getattr(data, name), inner)
            if ordinary is not getattr(data, name):
                plain = copy(data) if plain is data else plain
                _show(plain, name, ordinary)
    return plain


def ordinary_root(me: Entity) -> Any:
    """The machine's data as it would be if no visit had data of its own."""
    return me.root if me.calls is None else without_calls(me, me.root, me.program.model.root.part)


def restack(me: Entity) -> None:
    """After a restore or a reload, when `me.root` has only ordinary data, shows that of the visits in turn."""
    active = me.visits or {}
    paused = set(me.paused())
    for visit, _ in list(living(me)):
        if is_include(visit.node):
            visit.call = _stack(me, visit.node, visit.call)
            if visit.call and visit not in paused:
                active[visit.node] = visit
