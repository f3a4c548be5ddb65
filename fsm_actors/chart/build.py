"""From a spec to a model: resolves references, checks expressions, and reports all faults together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any

from fsm_actors import limits
from fsm_actors.chart import dates, scopes, sense, sub_behaviours
from fsm_actors.chart.callbacks import arity_of, is_async, is_generator
from fsm_actors.chart.data import Schema, check_field_name
from fsm_actors.chart.durations import parse_duration, to_seconds
from fsm_actors.chart.model import Acquisition, Action, Arguments, Model, Node, Part, Rule, Task, Timer
from fsm_actors.chart.spec import TIMERS, ChartSpec, Code, Reference, RequestSpec, RuleSpec, StateSpec, TriggerSpec
from fsm_actors.errors import (
    MOST_FAULTS,
    ChartError,
    DataError,
    Fault,
    IllegalTransition,
    UnknownName,
    Where,
    in_file_order,
    suggest,
)


def build(spec: ChartSpec, faults: Sequence[Fault] = ()) -> Model:
    """The model of `spec`. Raises `ChartError` with all its faults and those that a reader found already."""
    if spec.model is None or faults:
        spec.model = _Builder(spec, list(faults)).run()
    return spec.model


class _Builder:
    def __init__(self, spec: ChartSpec, faults: list[Fault]) -> None:
        self.spec = spec
        self.faults = faults
        self.needs_host: list[Fault] = []
        self.nodes: list[Node] = []
        self.parts: list[Part] = []
        self.timer_ids: set[tuple[Node, str]] = set()
        self.includes: dict[Part, list[tuple[StateSpec, Node]]] = {}
        self.sources: list[tuple[StateSpec, Node, Part]] = []  # an include's node has two: the inner root first

    def run(self) -> Model:
        self.add_node(self.spec.root, None)
        for part in reversed(self.parts):
            self.add_schema(part)
        for part in self.parts[1:]:
            with suppress(DataError, KeyError):  # a fault says what is wrong with its include
                part.required = sub_behaviours.required_of(part)
        for spec, node, part in self.sources:
            self.add_references(spec, node, part)
        hooks: dict[Node, list[tuple[int, str, tuple[Action, ...]]]] = {}
        for spec, node, part in self.sources:
            for hook in spec.hooks:
                actions = self.actions(hook.do, hook.kind, node, part)
                for action in actions:
                    action.mode = hook.mode
                hooks.setdefault(node, []).append((hook.order, hook.kind, actions))
            if spec.sense is not None:
                hooks.setdefault(node, []).extend(self.add_sense(spec, node, part))
            self.add_behaviour(spec, node, part)
        for node in self.nodes:
            for _, kind, actions in sorted(hooks.get(node, ()), key=lambda hook: hook[0]):
                node.hooks.setdefault(kind, []).append(actions)
            node.rules.sort(key=lambda rule: rule.move == "defer" or rule.trigger == "gather")
            for number, rule in enumerate(node.rules):
                rule.number = number
            node.timers.sort(key=lambda timer: timer.repeats)
        if any(part.required for part in self.parts) and not self.faults:
            rules = [rule for node in self.nodes for rule in node.rules]
            self.faults += sub_behaviours.leave_required_fields_to_args(self.nodes[0], rules)
        if self.faults:
            raise ChartError(in_file_order(self.faults))
        model = Model(self.spec, self.nodes, self.parts)
        for action in model.actions():
            if action.expression and "host" in action.expression.uses:
                cause = f"`host` is the data of the chart around this one, but {model.name!r} runs by itself"
                self.needs_host.append(Fault(action.where, f"{cause}; include it in another chart, or bind `host`"))
        model.needs_host = self.needs_host
        return model

    def fault(self, where: Where | None, cause: str) -> None:
        self.faults.append(Fault(where, cause))

    @contextmanager
    def checking(self, where: Where | None, node: Node) -> Iterator[None]:
        """Notes a fault instead of raising it, so that the rest of the chart is still checked."""
        try:
            yield
        except ChartError as error:
            self.faults += error.faults
        except (UnknownName, IllegalTransition, DataError) as error:
            self.fault(where, f"in {node.path or node.name!r}: {error}")
        if len(self.faults) >= MOST_FAULTS:
            raise ChartError(in_file_order(self.faults))

    def add_node(self, spec: StateSpec, parent: Node | None, part: Part | None = None) -> Node:
        node = Node(spec, parent, len(self.nodes))
        self.nodes.append(node)
        node.part = part = part or self.add_part(self.spec, node, None)
        if spec.included:
            node.part = self.add_part(spec.included, node, part)
            node.meta = spec.included.root.meta if spec.meta is None else spec.meta
            self.includes.setdefault(part, []).append((spec, node))
            self.sources.append((spec.included.root, node, node.part))
        self.sources.append((spec, node, part))
        for name, child in spec.children.items():
            node.children[name] = self.add_node(child, node, node.part)
        node.states = [child for child in node.children.values() if not child.history]
        node.remembers = len(node.states) < len(node.children)
        node.last = len(self.nodes) - 1
        for problem in _shape_problems(spec, node):
            self.fault(spec.where, f"{node.path or node.name!r} {problem}")
        return node

    def add_part(self, spec: ChartSpec, root: Node, outer: Part | None) -> Part:
        self.parts.append(Part(spec, root, outer))
        return self.parts[-1]

    def add_schema(self, part: Part) -> None:
        inner: dict[str, tuple[Schema, dict[str, Any]]] = {}
        for spec, node in self.includes.get(part, ()):
            with self.checking(spec.where, node):
                if check_field_name(node.name) in inner:
                    raise DataError(f"two includes would keep their data in {node.name!r}; rename one")
                inner[node.name] = node.part.schema, spec.included_data or {}
                node.part.schema.checked(spec.included_data or {})
        try:
            part.schema = Schema(part.spec.data, inner)
        except DataError as error:
            raise ChartError(str(error), part.root.where) from None

    def add_references(self, spec: StateSpec, node: Node, part: Part) -> None:
        places = spec.places or {}
        key, references, home = (
            ("default", spec.default, node.parent) if spec.history else ("initial", spec.initial, node)
        )
        if references and home:
            with self.checking(places.get(key, spec.where), node):
                start = [part.find(reference, home, inside=True) for reference in references]
                scopes.check_together(start)
                if spec.history and start[0].history and start[0].parent is home:
                    raise IllegalTransition("a history's `default` cannot be a history of the same state")
                node.initial = tuple(start)
        if spec.allow is not None:
            with self.checking(places.get("allow", spec.where), node):
                node.allow = frozenset(part.find(reference, node) for reference in spec.allow)
        node.subscribe += spec.subscribe

    def add_sense(self, spec: StateSpec, node: Node, part: Part) -> list[tuple[int, str, tuple[Action, ...]]]:
        """Returns the hooks that do the sensing."""
        where = (spec.places or {}).get("sense", spec.where)
        with self.checking(where, node):
            if node.sense is not None or spec.history:
                raise DataError("a history cannot `sense`, nor an include whose chart does so at its top; remove it")
            node.sense = sense.sense_from(spec.sense)
        return [(0, kind, self.actions([Code(hook, where)], kind, node, part)) for kind, hook in sense.HOOKS.items()]

    def add_behaviour(self, spec: StateSpec, node: Node, part: Part) -> None:
        for trigger in spec.triggers:
            if "*" in trigger.pattern.removesuffix(".*") and trigger.pattern != "*":
                self.fault(trigger.where, f"{trigger.pattern!r} is no event pattern; use a name, `*` or `name.*`")
            rules = self.rules(trigger.rules, node, part, trigger.kind, trigger.pattern)
            if trigger.kind in TIMERS:
                with self.checking(trigger.where, node):
                    if trigger.id is not None:
                        if (node, trigger.id) in self.timer_ids:
                            raise DataError(f"two timers have the id {trigger.id!r}; give each its own")
                        self.timer_ids.add((node, trigger.id))
                    make = _calendar_timer if trigger.kind == "at" else _timer
                    node.timers.append(make(trigger, rules, node, part))
            elif trigger.request is not None and rules:
                with self.checking(trigger.where, node):
                    node.acquisitions.append(_acquisition(trigger.request, rules[0]))
        for task in spec.tasks:
            done = self.rules(task.done, node, part, "task.done")
            error = self.rules(task.error, node, part, "task.error")
            with self.checking(task.run.where, node):
                node.tasks.append(Task(_action(task.run, "task", node, part), done, error, task.detached))

    def rules(self, specs: Sequence[RuleSpec], node: Node, part: Part, trigger: str, pattern: str = "") -> list[Rule]:
        rules = []
        for spec in specs:
            rule = Rule(spec, node, part, trigger, pattern)
            rule.effects = self.actions(spec.do, "effect", node, part)
            rule.guard = next(iter(self.actions([spec.when] if spec.when else [], "guard", node, part)), None)
            rule.handler = next(iter(self.actions([spec.handler] if spec.handler else [], "handler", node, part)), None)
            with self.checking(spec.where, node):
                _check_words(spec, trigger)
                if spec.move not in ("to", "push") or (_aim if spec.args is None else self.aim_call)(rule, spec):
                    rules.append(rule)
            for action in rule.actions():
                action.meta = node.meta if spec.meta is None else spec.meta
        node.rules += rules
        return rules

    def aim_call(self, rule: Rule, spec: RuleSpec) -> bool:
        """Gives a rule with `args` its targets and its arguments. False if the rule is to be left out."""
        node, part, given = rule.node, rule.part, spec.args or {}
        spec = spec._replace(targets=tuple(sub_behaviours.own_top(target, node, part) for target in spec.targets))
        if part.outer is None and spec.targets[0] in ("/", part.spec.root):
            cause = f"only an included chart can call itself, but {part.root.name!r} runs by itself"
            self.needs_host.append(Fault(spec.where, f"{cause}; include it in another chart"))
            # It is kept as a move to the first states, so that the chart can be drawn and checked.
            callee, rule.scope, rule.targets = part, part.root, part.root.initial or tuple(part.root.states[:1])
            if not rule.targets:
                return False
        elif not _aim(rule, spec):
            return False
        elif spec.missing and not any(rule.scope.holds(target.part.root) for target in rule.targets):
            return True  # an ordinary state stands in for the chart that is missing
        else:
            callee = sub_behaviours.callee_of(rule)
        sub_behaviours.check_names(callee, given)
        rule.args = Arguments(rule, callee, {})
        for name, code in given.items():
            with self.checking(code.where, node):
                rule.args.values[name] = value = _action(code, "argument", node, part)
                sub_behaviours.check_value(callee, name, value)
        return True

    def actions(self, codes: Sequence[Code], kind: str, node: Node, part: Part) -> tuple[Action, ...]:
        actions = []
        for code in codes:
            with self.checking(code.where, node):
                actions.append(_action(code, kind, node, part))
        return tuple(actions)


def _meant_as_duration(text: str) -> bool:
    """Whether `text` is a duration, or a faulty one such as `2 sek` or `1:30`, rather than an expression."""
    return parse_duration(text) is not None or bool(re.fullmatch(r"\s*-?\d[\d.,:]*\s*[^\W\d]*\s*", text))


def _timer(trigger: TriggerSpec, rules: list[Rule], node: Node, part: Part) -> Timer:
    delay = trigger.delay
    if isinstance(delay, Code):
        if not isinstance(delay.body, str) or not _meant_as_duration(delay.body):
            return Timer(node, trigger.kind, _action(delay, "delay", node, part), rules, trigger.id)
        delay = delay.body
    seconds = to_seconds(delay)
    if trigger.kind == "every" and seconds < limits.SHORTEST_PERIOD:
        raise DataError(f"`every` needs a period of at least {limits.SHORTEST_PERIOD:g} s; use `poll` for each tick")
    return Timer(node, trigger.kind, seconds, rules, trigger.id)


def _calendar_timer(trigger: TriggerSpec, rules: list[Rule], node: Node, part: Part) -> Timer:
    when, zone = trigger.delay, dates.zone_of(trigger.zone)
    if isinstance(when, Code):
        if not isinstance(when.body, str) or not dates.looks_like_time(when.body):
            action = _action(when, "delay", node, part)
            return Timer(node, "at", action, rules, trigger.id, dates.CalendarTime(None, zone))
        when = when.body
    return Timer(node, "at", 0.0, rules, trigger.id, dates.CalendarTime(dates.time_of(when, zone), zone))


def _shape_problems(spec: StateSpec, node: Node) -> Iterator[str]:
    if spec.history:
        if spec.history not in ("shallow", "deep"):
            yield f"has the unknown history {spec.history!r}{suggest(spec.history, ['shallow', 'deep'])}"
        if node.parent is None:
            yield "is the chart itself; make the history a child state"
        if spec.children or spec.triggers or spec.hooks or spec.tasks or spec.final or spec.parallel or spec.initial:
            yield "is a history, which is never active; it takes only `default`"
    elif spec.default:
        yield "has a `default` but is no history; use `initial`"
    if spec.final and (spec.children or node.parent is None):
        yield "cannot be final; only a state with no children, below the top, can"
    if spec.final and node.parent and node.parent.parallel:
        yield "is a region, so it cannot be final; give it a final child"
    if node.children and not node.states:
        yield "has a history but no state to remember; add one"
    if spec.parallel and not node.children:
        yield "is parallel but has no regions; give it states"


def _check_words(spec: RuleSpec, trigger: str) -> None:
    moves = spec.move in ("to", "push")
    if moves and not spec.targets:
        raise DataError(f"`{spec.move}` names no state; give it a target")
    if spec.result is not None and spec.move != "pop":
        raise DataError("`result` goes with `pop`; add `pop`, or use `emit` in `do`")
    if not moves and (spec.reenter or spec.within is not None or spec.missing):
        raise DataError("`reenter`, `within` and `missing` go with `to` or `push`; add a target")
    if not moves and spec.args is not None:
        raise DataError("`args` go with `to` or `push`; add an included chart as the target")
    if spec.missing not in (None, "default", "skip"):
        raise DataError(f"`missing` cannot be {spec.missing!r}{suggest(spec.missing, ['default', 'skip'])}")
    if trigger == "acquire" and spec.move is None:
        raise DataError("`acquire` needs `to`, `push` or `pop`, since it is the target that holds the units")
    if trigger == "acquire" and (spec.when or spec.events or spec.priority):
        raise DataError("`acquire` fires on the grant alone, so it has no `when`, `events` or `priority`; see `rank`")
    if trigger == "gather" and not spec.events:
        raise DataError("`gather` needs the `events` to wait for")


def _acquisition(request: RequestSpec, rule: Rule) -> Acquisition:
    def value(given: Any) -> Any:
        return _action(given, "request", rule.node, rule.part) if isinstance(given, Code) else given

    resource, amount, rank, preempt = request
    if len(rule.targets) > 1:
        raise DataError("`acquire` takes one target, which holds the units; name the parallel state around these")
    if rule.targets and rule.targets[0].history and rule.targets[0].parent is rule.scope:
        raise DataError(
            "`acquire` cannot lead to a history of a state that stays active; name a state to hold the units"
        )
    if isinstance(resource, str) and ("{" in resource or re.match("f['\"]", resource)):
        resource = Code(resource if re.match("f['\"]", resource) else f"f{resource!r}", rule.where)
    if not isinstance(resource, str | Code) or not resource:
        raise DataError(f"`resource` must be a name, an f-string or a function, not {resource!r:.80}")
    if not isinstance(amount, Code) and (not isinstance(amount, Real) or not amount >= 1 or amount % 1):
        raise DataError(f"`amount` must be a positive whole number or an expression, not {amount!r:.80}")
    if not isinstance(rank, Code) and (not isinstance(rank, Real) or rank != rank):
        raise DataError(f"`rank` must be a number or an expression, not {rank!r:.80}")
    return Acquisition(rule, value(resource), value(amount), value(rank), preempt)


def _aim(rule: Rule, spec: RuleSpec) -> bool:
    """Gives `rule` its targets. False if it is to be left out."""
    node, part = rule.node, rule.part
    within = None if spec.within is None else _find_around(spec.within, node, part)
    targets: list[Node] = []
    for reference in spec.targets:
        if not spec.missing or not isinstance(reference, str) or part.finder.candidates(reference, node):
            targets.append(part.find(reference, node))
        elif spec.missing == "skip":
            return False
        elif nearest := _nearest(reference, node, part):
            targets.append(nearest)
    if not targets:
        home = node.parent if node.parent and node is not part.root else node
        targets = list(home.initial or (home.states if home.parallel else home.states[:1]))
    if not targets:
        return False
    scopes.aim(rule, list(dict.fromkeys(targets)), reenter=spec.reenter, within=within)
    return True


def _find_around(reference: Reference, node: Node, part: Part) -> Node:
    """For `within`, which can only mean the source or a state around it."""
    if isinstance(reference, str):
        for above in reversed(node.lineage[len(part.root.lineage) :]):
            if f"/{above.path}".endswith(f"/{reference}"):
                return above
    return part.find(reference, node)


def _nearest(reference: str, node: Node, part: Part) -> Node | None:
    """The last state on the path of a missing target that does exist."""
    while reference := reference.rpartition("/")[0]:
        if part.finder.candidates(reference, node):
            return part.find(reference, node)
    return None


def _action(code: Code, kind: str, node: Node, part: Part) -> Action:
    body = code.body
    label = body.strip() if isinstance(body, str) else getattr(body, "__name__", type(body).__name__)
    action = Action(kind, node, part, code.where, label)
    if isinstance(body, str):
        shadowed = label in part.schema.fields or label in part.spec.conditions
        if callable(part.spec.bindings.get(label)) and not shadowed:
            body = part.spec.bindings[label]
        elif kind == "task":
            raise UnknownName(f"no coroutine function is bound to {label!r}{suggest(label, part.spec.bindings)}")
        else:
            from fsm_actors.chart.expressions import check_expression

            gives_value = kind in ("guard", "delay", "handler", "argument", "request")
            action.expression = check_expression(code, part, value=gives_value)
            for reference in action.expression.states:
                part.find(reference, node)
            sub_behaviours.check_literal_calls(action)
            return action
    if not callable(body):
        raise DataError(f"a {kind} must be a function or an expression, not {body!r:.80}")
    if is_generator(body):
        raise DataError(f"{label!r} has a `yield`, so calling it runs nothing; to wait, use an async task")
    action.function, action.arity = body, arity_of(body, kind, label)
    action.is_async = is_async(body)
    if action.is_async and kind not in ("handler", "task"):
        what = kind if kind in ("guard", "effect", "delay", "argument", "request") else f"{kind} hook"
        raise DataError(f"the {what} {label!r} is async, but a step never waits; use an async handler or a task")
    return action
