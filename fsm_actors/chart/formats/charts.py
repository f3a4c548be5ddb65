"""From the items of a chart file to a spec. This checks shapes and keys; `build` checks what they mean."""

from __future__ import annotations

import ast
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import Any, Final, Protocol

from fsm_actors import limits
from fsm_actors.chart.data import Schema, check_field_name, data_class, declare_field
from fsm_actors.chart.expressions import check_expression
from fsm_actors.chart.formats.documents import Item, Reader
from fsm_actors.chart.formats.items import too_many_fields
from fsm_actors.chart.model import Node, Part
from fsm_actors.chart.spec import (
    HOOKS,
    RULE_KEYS,
    TIMERS,
    ChartSpec,
    Code,
    HookSpec,
    RequestSpec,
    RuleSpec,
    StateSpec,
    TaskSpec,
    TriggerSpec,
    argument_of,
)
from fsm_actors.errors import ChartError, DataError, Where, suggest

_PLAIN_TRIGGERS: Final = ("poll", "gather", "always", "done")
STATE_KEYS: Final = (
    *("states", "initial", "parallel", "final", "history", "default", "on", *TIMERS, *_PLAIN_TRIGGERS),
    *("acquire", "defer", "allow", "subscribe", "sense", "meta", "include", "task", *HOOKS),
)
_NOT_AT_THE_TOP: Final = ("include", "final", "history", "default")
TOP_KEYS: Final = (
    *("chart", "data", "fields", "transient", "conditions", "limits", "$schema"),
    *(key for key in STATE_KEYS if key not in _NOT_AT_THE_TOP),
)
TIMER_KEYS: Final = (*RULE_KEYS, "id")
AT_KEYS: Final = (*TIMER_KEYS, "tz")
ACQUIRE_KEYS: Final = (
    *("resource", "amount", "rank", "preempt"),
    *(key for key in RULE_KEYS if key not in ("when", "events", "priority")),
)
HOOK_KEYS: Final = ("do", "order", "mode")
TASK_KEYS: Final = ("run", "done", "error", "detached")
INCLUDE_KEYS: Final = ("chart", "data")
LIMIT_KEYS: Final = ("steps", "frames", "deferred")
_WORD: Final = re.compile(r"\w+|[^\s\w(),']")


class Files(Protocol):
    """What a chart shares with the charts that it includes."""

    reader: Reader
    bindings: dict[str, Any]

    def include(self, item: Item) -> ChartSpec | None:
        """The chart that `item` names, or None once a fault says why not."""

    def count(self, size: int, where: Where | None) -> None:
        """Adds to what the chart expands to. Raises `ChartError` past the limit."""


class ChartReader:
    """Reads one chart. Expressions count towards its size, two terms as one value, conditions filled in."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.reader = files.reader
        self.words: Counter[str] = Counter()  # in all its expressions

    def read(self, document: Item, name: str) -> ChartSpec:
        reader = self.reader
        if not isinstance(document.value, dict) or not document.value:
            cause = "the chart is empty" if not document.value else "a chart must be a mapping"
            raise ChartError(f"{cause}; begin it with `chart: NAME` and `states:`", document.where)
        if "actors" in document.value and "states" not in document.value:
            advice = "give one of its charts, or run it with `fsm-actors run`"
            raise ChartError(f"this is a scenario, not a chart; {advice}", document.where)
        top = reader.mapping(document, "a chart", TOP_KEYS)
        root = StateSpec(reader.name(top.get("chart")) or name, None, document.where)
        self.spec = spec = ChartSpec(root, bindings=self.files.bindings)
        bounds = reader.mapping(top.get("limits"), "`limits`", LIMIT_KEYS)
        spec.max_steps = self._limit(bounds.get("steps"), limits.STEPS)
        spec.max_frames = self._limit(bounds.get("frames"), limits.FRAMES)
        spec.max_deferred = self._limit(bounds.get("deferred"), limits.DEFERRED)
        fields = self._data(top)
        for key, item in reader.mapping(top.get("conditions"), "named conditions").items():
            with reader.checking(item):
                self._condition(key, item, fields)
        self._state(root, top)
        self._check_conditions()
        return spec

    def _limit(self, item: Item | None, usual: int) -> int:
        value = self.reader.integer(item, usual, least=1)
        if item and value > usual * limits.LIMIT_FACTOR:
            self.reader.expected(item, f"at most {usual * limits.LIMIT_FACTOR:,} in a file")
        return value

    def _data(self, top: dict[str, Item]) -> list[str]:
        reader = self.reader
        defaults = reader.mapping(top.get("data"), "fields and their defaults")
        kinds = reader.mapping(top.get("fields"), "fields and their types")
        declared = {**kinds, **defaults}
        if len(declared) > limits.FIELDS:
            raise too_many_fields(list(declared.values())[limits.FIELDS].place)
        transient = set()
        for item in reader.each(top.get("transient")):
            transient.add(name := reader.name(item))
            if name and name not in declared:
                reader.fault(item, f"there is no data field {name!r} to be transient{suggest(name, declared)}")
        fields = {}
        for name in {**defaults, **kinds}:
            with reader.checking(declared[name]):
                fields[name] = declare_field(name, {})  # so that its uses are no faults, whatever follows
                kind = reader.plain(kinds.get(name))
                with reader.checking(kinds.get(name)):
                    fields[name] = declare_field(name, {}, kind)
                if fields[name][1] is not Any or kind in (None, "any"):
                    default = {name: reader.plain(defaults[name])} if name in defaults else {}
                    fields[name] = declare_field(name, default, kind, name in transient)
        if fields:
            self.spec.data = data_class(list(fields.values()))
        return list(fields)

    def _condition(self, name: str, item: Item, fields: list[str]) -> None:
        try:
            check_field_name(name)
        except DataError as error:
            raise DataError(str(error).replace("field", "condition")) from None
        if name in fields:
            raise DataError(f"{name!r} is both a field and a condition; rename one")
        self.spec.conditions[name] = self._code(item) or Code("False", item.where)

    def _check_conditions(self) -> None:
        """`build` meets only the conditions that are used, and would blame each place of use."""
        conditions = self.spec.conditions
        if not conditions:
            return
        part = Part(self.spec, Node(self.spec.root, None, 0), None)
        part.schema = _schema(self.spec)
        seen = set()

        def check(name: str, depth: int) -> None:
            seen.add(name)
            code, terms = conditions[name], 0
            for word in _WORD.findall(str(code.body), 0, limits.EXPRESSION_LENGTH):
                if word in conditions and word not in seen and depth < limits.NESTING:
                    check(word, depth + 1)
            with self.reader.checking(code.where):
                if not isinstance(code.body, str):
                    raise DataError("a condition must be text; give functions in `bindings`")
                tree = check_expression(code, part, value=True).tree
                terms = sum(isinstance(node, ast.expr) for node in ast.walk(tree))
            if not terms:
                conditions[name] = Code("False", code.where)  # reported once is enough
            self.files.count(terms * (1 + self.words[name]) // 2, code.where)

        for name in conditions:
            if name not in seen:
                check(name, 0)

    def _state(self, state: StateSpec, entries: dict[str, Item]) -> None:
        reader = self.reader
        state.parallel, state.final = reader.flag(entries.get("parallel")), reader.flag(entries.get("final"))
        state.history = reader.name(entries.get("history"))
        state.initial, state.default = reader.names(entries.get("initial")), reader.names(entries.get("default"))
        if "allow" in entries:
            state.allow = reader.names(entries["allow"])
        state.subscribe, state.meta = reader.names(entries.get("subscribe")), reader.plain(entries.get("meta"))
        state.sense = reader.plain(entries.get("sense"))
        placed = ("initial", "default", "allow", "sense")
        state.places = {key: entries[key].place for key in placed if key in entries} or None
        state.hooks = tuple(hook for kind in HOOKS if kind in entries for hook in self._hooks(kind, entries[kind]))
        state.triggers = tuple(trigger for key, item in entries.items() for trigger in self._triggers(key, item))
        state.tasks = tuple(filter(None, map(self._task, reader.each(entries.get("task")))))
        if "include" in entries:
            self._include(state, entries)
            return
        for name, item in reader.mapping(
            entries.get("states"), "names and their states (such as {a: {}, b: {}})"
        ).items():
            child = StateSpec(name, None, item.place)
            try:
                self.spec.add_state(state, child)
            except ChartError as error:
                reader.fault(item, error.cause)
                if self.spec.size >= limits.STATES:
                    reader.finish()
            else:
                self._state(child, reader.mapping(item, "a state", STATE_KEYS))

    def _include(self, state: StateSpec, entries: dict[str, Item]) -> None:
        reader, item = self.reader, entries["include"]
        for key in ("states", "parallel"):
            if key in entries:
                reader.fault(entries[key], f"a state with `include` takes its `{key}` from that chart; remove this")
        short = item.value is not None and not isinstance(item.value, dict)
        words = {"chart": item} if short else reader.mapping(item, "an include", INCLUDE_KEYS, ["chart"])
        data = {key: reader.plain(value) for key, value in reader.mapping(words.get("data"), "fields").items()}
        if "chart" in words and (chart := self.files.include(words["chart"])):
            try:
                self.spec.include(state, chart, data)
            except ChartError as error:  # a limit: more of the same would follow
                reader.fault(item, error.cause)
                reader.finish()

    def _code(self, item: Item) -> Code | None:
        if isinstance(item.value, str):
            words = _WORD.findall(item.value, 0, limits.EXPRESSION_LENGTH)
            self.files.count(len(words) // 2, item.where)
            self.words.update(words)
        if callable(item.value) or isinstance(item.value, str):
            return Code(item.value, item.where)
        if isinstance(item.value, bool):
            return Code((item.text or "").lower() or str(item.value), item.where)
        if isinstance(item.value, int | float):
            return Code(item.text or str(item.value), item.where)
        self.reader.expected(item, "an expression as text (in quotes, if it holds `: ` or starts with a bracket)")
        return None

    def _codes(self, item: Item | None) -> tuple[Code, ...]:
        return tuple(filter(None, map(self._code, self.reader.each(item))))

    def _hooks(self, kind: str, given: Item) -> list[HookSpec]:
        reader, hooks = self.reader, []
        for item in reader.each(given):
            words = reader.mapping(item, "a hook", HOOK_KEYS, ["do"]) if isinstance(item.value, dict) else {"do": item}
            order, mode = reader.integer(words.get("order"), 0), reader.name(words.get("mode"))
            hooks.append(HookSpec(kind, self._codes(words.get("do")), order, mode))
        return hooks

    def _triggers(self, key: str, given: Item) -> list[TriggerSpec]:
        reader, where = self.reader, given.place
        if key in _PLAIN_TRIGGERS:
            return [TriggerSpec(key, self._rules(given), where=where)]
        if key == "defer":
            return [TriggerSpec("on", (RuleSpec(where, "defer"),), name, where=where) for name in reader.names(given)]
        if key == "acquire":
            return list(filter(None, map(self._acquire, reader.each(given))))
        if key == "at":
            return self._calendar_timers(given)
        triggers = []
        if key == "on":
            for name, item in reader.mapping(given, "events and their rules").items():
                if item.key and not item.key.text:
                    reader.expected(item.key, "the name of an event")
                triggers.append(TriggerSpec(key, self._rules(item), name, where=item.place))
        elif key in ("after", "every"):
            for text, item in reader.mapping(given, "durations and their rules (such as {3s: idle})").items():
                delay: Any = item.key and item.key.value
                if len(text) > limits.EXPRESSION_LENGTH:
                    reader.fault(item, f"this delay is longer than {limits.EXPRESSION_LENGTH:,} characters; shorten it")
                    continue
                if isinstance(delay, timedelta):
                    delay = delay.total_seconds()
                else:
                    delay = self._code(Item(delay if callable(delay) else text, item.place))
                rules = self._rules(item, TIMER_KEYS)
                triggers.append(TriggerSpec(key, rules, delay=delay, where=item.place, id=self._of_timer(item, "id")))
        return triggers

    def _calendar_timers(self, given: Item) -> list[TriggerSpec]:
        reader, triggers = self.reader, []
        example = 'times and their rules (such as {"09:00": {tz: Europe/Berlin, to: open}})'
        times = reader.mapping(given, example)
        if "tz" in times or "to" in times:
            reader.fault(given, f"`at` takes {example}; make the time the key of its rule")
            return []
        for text, item in times.items():
            when: Any = item.key and item.key.value
            if isinstance(when, int | float):  # YAML 1.1 reads 10:30 as 630
                reader.fault(item, f'{text:.60} is a number and no time; write a time of day in quotes, as in "10:30"')
                continue
            if not isinstance(when, datetime | time):
                when = self._code(Item(when if callable(when) else text, item.place))
            rules, name, zone = self._rules(item, AT_KEYS), self._of_timer(item, "id"), self._of_timer(item, "tz")
            triggers.append(TriggerSpec("at", rules, delay=when, where=item.place, id=name, zone=zone))
        return triggers

    def _acquire(self, item: Item) -> TriggerSpec | None:
        reader = self.reader
        words = reader.mapping(item, "an `acquire`", ACQUIRE_KEYS, ["resource"])
        if "resource" not in words:
            return None

        def number(key: str, usual: int) -> Any:
            given = words.get(key)
            if given is None or given.value is None:
                return usual
            return given.value if isinstance(given.value, int | float) else self._code(given) or usual

        named = words["resource"]
        resource = Code(named.value, named.where) if callable(named.value) else reader.name(named)
        if resource is None and named.value is not None:  # a fault says why
            return None
        request = RequestSpec(resource or "", number("amount", 1), number("rank", 0), reader.flag(words.get("preempt")))
        return TriggerSpec("acquire", (self._rule_in(item, words),), where=item.place, request=request)

    def _of_timer(self, given: Item, key: str) -> str | None:
        """The rules under one delay are one timer, so any of them may hold its `id` or its `tz`."""
        found = None
        for rule in given.value if isinstance(given.value, list) else [given]:
            if isinstance(rule.value, dict) and (name := self.reader.name(rule.value.get(key))):
                if found not in (None, name):
                    self.reader.fault(rule, f"this timer has the {key} {found!r} already; its rules share one")
                found = found or name
        return found

    def _rules(self, given: Item | None, keys: tuple[str, ...] = RULE_KEYS) -> tuple[RuleSpec, ...]:
        if given is None:
            return ()
        return tuple(self._rule(item, keys) for item in (given.value if isinstance(given.value, list) else [given]))

    def _rule(self, item: Item, keys: tuple[str, ...]) -> RuleSpec:
        reader = self.reader
        if not isinstance(item.value, dict):
            if item.value is None or isinstance(item.value, list):
                reader.expected(item, "a rule (a state's name, a mapping, or {} to do nothing)")
            elif target := reader.name(item):
                return RuleSpec(item.where, "to", (target,))
            return RuleSpec(item.where)
        return self._rule_in(item, reader.mapping(item, "a rule", keys))

    def _rule_in(self, item: Item, words: dict[str, Item]) -> RuleSpec:
        reader = self.reader
        moves = [key for key in words if key in ("to", "push") or (key == "pop" and reader.flag(words[key]))]
        if len(moves) > 1:
            reader.fault(item, f"a rule takes one of `to`, `push` and `pop`, not both `{moves[0]}` and `{moves[1]}`")
        move = moves[0] if moves else None
        return RuleSpec(
            words[move].place if move else item.where,
            move,
            targets=reader.names(words[move]) if move in ("to", "push") else (),
            when=self._code(words["when"]) if "when" in words else None,
            events=reader.names(words.get("events")),
            do=self._codes(words.get("do")),
            priority=reader.integer(words.get("priority"), 0),
            reenter=reader.flag(words.get("reenter")),
            within=reader.name(words.get("within")),
            result=reader.name(words.get("result")),
            missing=reader.name(words.get("missing")),
            meta=reader.plain(words.get("meta")),
            args=self._arguments(words["args"]) if "args" in words and words["args"].value is not None else None,
        )

    def _arguments(self, given: Item) -> dict[str, Code]:
        arguments = {}
        for name, item in self.reader.mapping(given, "fields and their values (such as {target: event.at})").items():
            code = self._code(item) if isinstance(item.value, str) or callable(item.value) else None
            arguments[name] = code or argument_of(self.reader.plain(item), item.where)
        return arguments

    def _task(self, item: Item) -> TaskSpec | None:
        reader = self.reader
        words = reader.mapping(item, "a task", TASK_KEYS, ["run"]) if isinstance(item.value, dict) else {"run": item}
        run = self._code(words["run"]) if "run" in words else None
        done, error = self._rules(words.get("done")), self._rules(words.get("error"))
        return TaskSpec(run, done, error, reader.flag(words.get("detached"))) if run else None


def _schema(spec: ChartSpec) -> Schema:
    inner: dict[str, tuple[Schema, dict[str, Any]]] = {}
    states = [spec.root]
    while states:
        state = states.pop()
        if not state.included:
            states += state.children.values()
            continue
        with suppress(DataError):  # `build` reports a name that cannot hold data
            inner[check_field_name(state.name)] = _schema(state.included), {}
    return Schema(spec.data, inner)
