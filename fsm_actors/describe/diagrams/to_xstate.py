"""A chart as a machine of XState 5, for its visual editor, with a note for each thing that XState would do otherwise.

Code cannot cross over, so each guard and action becomes a name: its text, or the name of its function. A trigger that
XState lacks becomes an event of that name, which keeps its arrow in the picture.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from fsm_actors.chart.events import patterns_for
from fsm_actors.chart.formats.xstate.running import CHILDREN
from fsm_actors.chart.model import Action, Model, Node, Rule
from fsm_actors.chart.spec import HOOKS
from fsm_actors.describe import captions
from fsm_actors.errors import Fault, Where

Words = dict[str, Any]


def write(model: Model) -> tuple[str, list[Fault]]:
    """The JSON, and what it does not express. Each note is also in the description of its state or transition."""
    writer = _Writer(model)
    machine = {"id": writer.id, **writer.context(), **writer.state(model.root)}
    notes = sorted(dict.fromkeys(writer.notes), key=lambda note: note.where or Where(""))
    return json.dumps(machine, indent=2) + "\n", notes


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.id = re.sub(r"[.\\*]", "_", model.name)
        self.notes: list[Fault] = []
        self.has_own_events = any(
            rule.trigger in ("after", "done", "task.done", "task.error") for rule in model.rules()
        )

    def note(self, words: Words, where: Where | None, node: Node, cause: str) -> None:
        self.notes.append(Fault(where, f"in {node.path or node.name!r}: {cause}"))
        words["description"] = "\n".join(filter(None, (words.get("description"), f"Note: {cause}.")))

    def context(self) -> Words:
        root, values = self.model.root, {}
        for name, field in self.model.schema.fields.items():
            try:
                values[name] = _plain(field.default() if field.default else None)
            except (TypeError, ValueError):
                values[name] = None
                self.note({}, root.where, root, f"JSON cannot hold the default of {name!r}, so it is null")
        values.pop(CHILDREN, None)
        return {"context": values} if values else {}

    def meta(self, words: Words, meta: Any, where: Where | None, node: Node, *lifted: str) -> None:
        try:
            meta = _plain(meta)
        except (TypeError, ValueError):
            self.note(words, where, node, "JSON cannot hold its `meta`, which is left out")
            return
        for key in lifted if isinstance(meta, dict) else ():
            if key in meta and isinstance(meta[key], {"description": str, "tags": list}.get(key, object)):
                words[key] = meta.pop(key)
        if meta not in (None, {}):
            words["meta"] = meta

    def state(self, node: Node) -> Words:
        words: Words = {"id": self.address(node)[1:]} if node.parent and not _is_plain(node.name) else {}
        self.meta(words, node.meta, node.where, node, "description", "tags", *["output"] * (node.parent is None))
        if node.history:
            words |= {"type": "history", "history": node.history}
            return words | ({"target": _one(map(self.address, node.initial))} if node.initial else {})
        if node.final or node.parallel:
            words["type"] = "final" if node.final else "parallel"
        if node.states and not node.parallel:
            words["initial"] = node.toward((node.initial or node.states)[0]).name
        for cause in _losses(node):
            self.note(words, node.where, node, cause)
        invoked = [_written(task.run) or {"src": captions.code(task.run)} for task in node.tasks]
        for key, kind in (("entry", "enter"), ("exit", "exit")):
            actions = _actions(action for hook in node.hooks.get(kind, ()) for action in hook)
            invoked += filter(_starts_chart, actions)
            if actions := [action for action in actions if not _starts_chart(action)]:
                words[key] = actions
        if invoked:
            words["invoke"] = list(map(dict, invoked))
        rules = sorted(filter(captions.is_written, node.rules), key=lambda rule: -rule.priority)
        for rule in rules:
            self.add(words, rule, rules)
        if node.children:
            words["states"] = {name: self.state(child) for name, child in node.children.items()}
        return words

    def add(self, state: Words, rule: Rule, rules: Sequence[Rule]) -> None:
        node, words = rule.node, dict[str, Any]()
        self.meta(words, rule.meta, rule.where, node, "description")
        place, causes = _place(rule)
        if rule.move == "defer":
            self.note(state, rule.where, node, f"XState cannot `defer` {rule.pattern!r}, so that is left out")
            return
        if rule.targets:
            words["target"] = _one(self.target(node, target) for target in rule.targets)
            if rule.scope.holds(node) and all(node in target.lineage for target in rule.targets):
                words["reenter"] = True
        tests = [*rule.events * (rule.trigger != "gather"), *([captions.code(rule.guard)] if rule.guard else [])]
        if tests:
            words["guard"] = (rule.guard and _written(rule.guard)) or {"type": " and ".join(tests)}
        if actions := _actions([rule.handler] if rule.handler else rule.effects):
            words["actions"] = actions
        if rule.args is not None:
            causes.append(f"loses its `args` {captions.arguments(rule)}, since a state of XState takes none")
        if rule.pattern == "*" and self.has_own_events:
            causes.append("also takes the events by which XState tells of delays, final states and invoked work")
        for cause in (*causes, *_differences(rule, rules, "reenter" in words)):
            self.note(words, rule.where, node, f"`{captions.trigger(rule)}` {cause}")
        match place:
            case "invoke", which, key:
                holder = next(one for number, one in enumerate(state["invoke"]) if which in (number, one.get("id", "")))
            case group, key:
                holder = state.setdefault(group, {})
            case _:
                holder, key = state, place[0]
        holder.setdefault(key, []).append(words)

    def address(self, node: Node) -> str:
        """A state whose name XState would take apart gets an id, from which those below it are found."""
        if node.parent is None:
            return f"#{self.id}"
        return f"{self.address(node.parent)}.{node.name}" if _is_plain(node.name) else f"#{self.id}-{node.index}"

    def target(self, source: Node, target: Node) -> str:
        home = source if source.holds(target) else source.parent
        if home and home.holds(target):
            names = [node.name for node in target.lineage[len(home.lineage) :]]
            if all(map(_is_plain, [*names, source.name] if source.parent else names)):
                return "." * (home is source) + ".".join(names)
        return self.address(target)


def _place(rule: Rule) -> tuple[tuple[Any, ...], list[str]]:
    """The keys that lead from a state to the list of transitions for `rule`, and what is lost there."""
    node, pattern = rule.node, rule.pattern
    if written := getattr(pattern, "written", None):
        return written, []
    if rule.trigger == "done" or pattern == f"done.state.{node.name}.*":
        return ("onDone",), []
    if rule.trigger == "on":
        lost = re.match(r"error\.(execution|\*)|done\.(state|invoke)\.|error\.platform|xstate\.\w+\.\w+\.", pattern)
        return ("on", str(pattern)), ["is not an event that XState raises for this chart"] if lost else []
    if rule.trigger == "always":
        return ("always",), []
    for number, task in enumerate(node.tasks):
        if rule in task.done or rule in task.error:
            return ("invoke", number, "onDone" if rule in task.done else "onError"), []
    if rule.trigger == "after":
        timer = next(timer for timer in node.timers if rule in timer.rules)
        if isinstance(timer.delay, Action):
            return ("after", captions.code(timer.delay)), []
        twins = [other for other in node.timers if (other.kind, other.delay) == (timer.kind, timer.delay)]
        return ("after", f"{timer.delay * 1000:.12g}"), ["is merged with the same delay above"] * (
            twins[0] is not timer
        )
    return ("on", captions.trigger(rule)), ["has no counterpart in XState, and is written as an event"]


def _losses(node: Node) -> Iterable[str]:
    kinds = [kind for kind in HOOKS if kind not in ("enter", "exit") and _actions(sum(node.hooks.get(kind, ()), ()))]
    lacking = {
        **dict.fromkeys(kinds, not node.sense),
        "sense": node.sense,
        "subscribe": node.subscribe,
        "allow": node.allow is not None,
        "mode": any(action.mode for hooks in node.hooks.values() for hook in hooks for action in hook),
        "detached": any(task.detached for task in node.tasks),
    }
    yield from (f"XState has no `{word}`, so that is left out" for word, used in lacking.items() if used)
    if any(target.parent is not node for target in node.initial) or (node.parallel and node.initial):
        yield "`initial` can only name a child in XState, so the states below start as usual"
    if node.parent and node is node.part.root:
        yield "the included chart is written in place, without its own data and its prefix for events"


def _differences(rule: Rule, rules: Sequence[Rule], reenters: bool) -> Iterable[str]:
    source = rule.node
    if rule.move in ("push", "pop"):
        yield "is a `push`, written as a plain move" if rule.move == "push" else "is a `pop`, written with no target"
    if rule.priority:
        yield "has a `priority`, which XState keeps only among the transitions of one state and event"
    if rule.handler:
        yield "has a handler, written as an action; where it moves and what it replies is not shown"
    if rule.events and rule.trigger not in ("gather", "poll"):
        yield "tests the event set, which is written as a guard"
    if rule.trigger == "on":
        wider = {*patterns_for(rule.pattern.removesuffix(".*"))} - {rule.pattern, rule.pattern.removesuffix(".*")}
        if any(other.pattern in wider and other.move != "defer" for other in rules[: rules.index(rule)]):
            yield "is asked before the wildcard above it in XState"
    if not rule.targets:
        return
    homes = [node for node in source.lineage if all(node is not t and node.holds(t) for t in rule.targets)]
    inside = not reenters and homes[-1] is source
    domain = source if inside else [node for node in homes if node is not source][-1]
    if rule.keeps:
        yield "keeps the states that are active before and after it, which XState 5 leaves and enters again"
    elif domain is not rule.scope or len(rule.regions) not in (0, len(domain.states)):
        left = ", ".join(repr(node.label) for node in rule.regions) or f"what is inside {rule.scope.label!r}"
        yield f"leaves {left}, but in XState all that is inside {domain.label!r}"
    elif any(target.history and target.parent and target.parent.holds(source) for target in rule.targets):
        yield "leads to a history around its source, and XState may keep states that this brings back"


def _actions(actions: Iterable[Action]) -> list[Any]:
    return [_written(action) or {"type": name} for action in actions if (name := captions.code(action))]


def _written(action: Action) -> Any:
    """What an XState file had in its place, if it came from one."""
    return getattr(action.label, "written", None)


def _starts_chart(action: Any) -> bool:
    return isinstance(action, dict) and "type" not in action


def _is_plain(name: str) -> bool:
    return not re.search(r"^#|[.\\]", name)


def _one(targets: Iterable[str]) -> str | list[str]:
    several = list(targets)
    return several[0] if len(several) == 1 else several


def _plain(value: Any) -> Any:
    """Raises `TypeError` or `ValueError` for what JSON cannot hold."""
    return json.loads(json.dumps(value, allow_nan=False, default=_nearest))


def _nearest(value: Any) -> Any:
    if isinstance(value, set | frozenset | deque):
        return list(value) if isinstance(value, deque) else sorted(value)
    if isinstance(value, Enum):
        return value.value
    raise TypeError(value)
