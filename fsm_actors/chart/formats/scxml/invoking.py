"""`<invoke>`: a function, a coroutine function or a chart from the bindings, which runs while its state is active."""

from __future__ import annotations

from pathlib import PurePosixPath

from fsm_actors.chart.callbacks import is_async
from fsm_actors.chart.events import ERROR
from fsm_actors.chart.formats.scxml import running
from fsm_actors.chart.formats.scxml.content import Content, as_keyword, takes_me
from fsm_actors.chart.formats.scxml.dialect import Script
from fsm_actors.chart.formats.scxml.ecmascript import Unbound
from fsm_actors.chart.formats.scxml.elements import Element
from fsm_actors.chart.handles import ChartHandle
from fsm_actors.chart.spec import Code, HookSpec, RuleSpec, StateSpec, TaskSpec
from fsm_actors.errors import DataError


def add_invoke(state: StateSpec, element: Element, content: Content) -> None:
    """Call it after adding the state's own hooks, since W3C starts and cancels the work after those."""
    id, where = element.get("id"), element.where
    start = ["pass"]
    with content.reading(element):
        start = _start(state, element, content)
    enter, leave = Script("\n".join(start), f"invoke {id}"), Script(f"js.leave({id!r})")
    state.hooks += (HookSpec("enter", (Code(enter, where),)), HookSpec("exit", (Code(leave, where),)))


def _start(state: StateSpec, element: Element, content: Content) -> list[str]:
    id = element.get("id")
    if element.get("autoforward") not in ("", "false"):
        raise DataError(f'`autoforward` is not supported; pass on each event with <send target="#_{id}">')
    if any(finalize.children for finalize in element.all("finalize")):
        raise DataError("<finalize> is not supported; move its content into the transitions that take the events")
    given = content.parameters(element)
    for inside in element.all("content"):
        if not inside.holds_xml:
            given["content"] = content.value(inside)
    lines = [f"{content.location(element, 'idlocation')} = {id!r}"] if element.get("idlocation") else []
    name = _binding(element, content)
    work = content.scope.bindings[name]
    if isinstance(work, ChartHandle):
        return [*lines, f"js.spawn({id!r}, {_record(given)}, {name!r})"]
    if not is_async(work):
        return [*lines, f"js.answer({id!r}, {content.call(name, given)})"]
    given = {as_keyword(key): value for key, value in given.items()}
    with_me = takes_me(work, name, given)
    done = _rule(f"js.send({'done.invoke.' + id!r}, event.result, 0, '#_internal')", element)
    failed = _rule(f"me.emit({ERROR!r}, error=event.error, state={state.path!r})", element)
    state.tasks += (TaskSpec(Code(running.as_task(id, work, takes_me=with_me), element.where), (done,), (failed,)),)
    return [*lines, f"{running.INVOKED}[{id!r}] = {_record(given)}"]


def _binding(element: Element, content: Content) -> str:
    """The first that is bound of `src`, `type` and `id`. A path, a URL or `app:name` goes by its last word."""
    kind = "" if "scxml" in element.get("type").lower() else element.get("type")
    spelt = filter(None, (element.get("src"), kind))
    words = [PurePosixPath(text.replace(":", "/").replace("#", "/")).stem for text in spelt]
    names = [*(as_keyword(word) for word in words if word), as_keyword(element.get("id"))]
    if found := next((name for name in names if name in content.scope.bindings), None):
        return found
    if any(inside.holds_xml for inside in element.all("content")):
        advice = f"save it as a file of its own, and pass the loaded chart in `bindings` as {names[0]!r}"
        raise DataError(f"a chart inside <invoke> is not read; {advice}")
    advice = "pass a function, a coroutine function or a Chart of that name in `bindings`"
    raise Unbound(f"<invoke> needs {names[0]!r}; {advice}")


def _record(given: dict[str, str]) -> str:
    return f"{{{', '.join(f'{name!r}: {value}' for name, value in given.items())}}}"


def _rule(text: str, element: Element) -> RuleSpec:
    return RuleSpec(element.where, do=(Code(Script(text), element.where),))
