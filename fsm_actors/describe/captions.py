"""Rules and code in a few words, the same in diagrams, explanations and lint."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

from fsm_actors.chart import sense
from fsm_actors.chart.durations import as_duration
from fsm_actors.chart.model import Acquisition, Action, Node, Rule, Timer, is_scxml
from fsm_actors.chart.spec import HOOKS, TIMERS
from fsm_actors.describe.sources import source_of
from fsm_actors.engine.run.records import HELD, LOST, OFFERED, PASSED_OVER, REMEMBERED, WAITING, Claim, Visit

_CLAIMS = {
    WAITING: "waits for {}",
    PASSED_OVER: "waits for {}, and is passed over",
    OFFERED: "is being granted {}",
    HELD: "holds {}",
    LOST: "has lost {}",
    REMEMBERED: "keeps its place for {}",
}


def code(action: Action) -> str:
    """An expression on one line, a function's name, or the body of a lambda."""
    text: str = getattr(action.label, "shown", action.label)  # SCXML is shown as written, not as translated
    if text == "<lambda>" and (source := source_of(action.function)) and isinstance(source.tree, ast.Lambda):
        text = ast.unparse(source.tree.body)
        if source.tree.args.args:
            text = re.sub(rf"\b{source.tree.args.args[0].arg}\.(data\.)?", "", text)
    return "; ".join(line.strip() for line in text.splitlines() if line.strip())


def statements(actions: Iterable[Action]) -> str:
    return "; ".join(filter(None, map(code, actions)))


def hooks(node: Node) -> Iterator[tuple[str, str]]:
    """What a state does apart from its rules, each as a title and its code. `sense` and `subscribe` have no code."""
    for kind in HOOKS:
        for hook in node.hooks.get(kind, ()):
            if (text := statements(hook)) and hook[0].function not in sense.HOOKS.values():
                yield kind if hook[0].mode is None else f"{kind} ({hook[0].mode})", text
    for task in node.tasks:
        yield "task", code(task.run)
    if node.sense:
        yield str(node.sense), ""
    if node.subscribe:
        yield f"subscribe {', '.join(node.subscribe)}", ""


def is_written(rule: Rule) -> bool:
    """False for what an importer has added: a rule for its own bookkeeping, or one for an exact name in SCXML."""
    if rule.effects and not (rule.move or statements(rule.effects)):
        return False
    return rule.trigger != "on" or rule.pattern.endswith("*") or not is_scxml(rule)


def timer(which: Timer) -> str:
    length = code(which.delay) if isinstance(which.delay, Action) else as_duration(which.delay)
    return f"{which.kind} {which.calendar.describe(length) if which.calendar else length}"


def acquisition(which: Acquisition) -> str:
    """`acquire doctor`, or with all its words `acquire 2 × doctor (rank urgency, preempt)`."""
    resource, amount, rank = (
        code(value) if isinstance(value, Action) else str(value) for value in (which.resource, which.amount, which.rank)
    )
    notes = ", ".join(filter(None, (f"rank {rank}" * (which.rank != 0), "preempt" * which.preempts)))
    return f"acquire {f'{amount} × ' * (which.amount != 1)}{resource}{f' ({notes})' * bool(notes)}"


def claim(which: Claim) -> str:
    """`waits for doctor`, `holds 2 × crane (rank 3)`."""
    units = f"{f'{which.amount} × ' * (which.amount != 1)}{which.resource}"
    return _CLAIMS[which.state].format(units + f" (rank {which.rank})" * (which.rank != 0))


def trigger(rule: Rule) -> str:
    """What fires a rule: `hit`, `after 3s`, `poll shift + up`."""
    if rule.trigger in TIMERS:
        text = timer(next(which for which in rule.node.timers if rule in which.rules))
    elif rule.trigger == "acquire":
        text = acquisition(next(which for which in rule.node.acquisitions if which.rule is rule))
    elif rule.trigger == "on":
        text = rule.pattern.removesuffix(".*") if is_scxml(rule) else rule.pattern
        text = getattr(text, "shown", text)
    else:
        text = rule.trigger.replace(".", " ")
    if rule.events:
        text += f"{' with' if rule.trigger not in ('poll', 'gather') else ''} {' + '.join(rule.events)}"
    return text


def guard(rule: Rule) -> str:
    return f"[{code(rule.guard)}]" if rule.guard else ""


def effects(rule: Rule) -> str:
    return statements([rule.handler] if rule.handler else rule.effects)


def arguments(rule: Rule) -> str:
    """`(target=event.at, speed=2)`, or nothing for a rule that has no `args`."""
    if rule.args is None:
        return ""
    return f"({', '.join(f'{name}={code(value)}' for name, value in rule.args.values.items())})"


def own_data(visit: Visit) -> list[tuple[str, Any]]:
    """The fields of a visit that `args` have given data of its own."""
    if visit.call is None or not visit.call.is_own:
        return []
    data = visit.call.data
    names = list(visit.node.part.schema.fields) or list(getattr(data, "__dict__", ()))
    return [(name, getattr(data, name, None)) for name in names]


def move(rule: Rule) -> str:
    if rule.move in ("to", "push"):
        return f"{rule.move} {', '.join(target.name for target in rule.targets)}{arguments(rule)}"
    return f"pop with {rule.result}" if rule.result else rule.move or ""


def whole(rule: Rule) -> str:
    """A rule on one line: `fire [ammo > 0] / ammo -= 1 -> to empty`."""
    done, moved = effects(rule), move(rule).removeprefix("to ")
    return " ".join(filter(None, (trigger(rule), guard(rule), done and f"/ {done}", moved and f"-> {moved}")))
