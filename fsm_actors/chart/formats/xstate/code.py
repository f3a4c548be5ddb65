"""XState's named actions, guards and delays, as expressions that call the bindings.

A name in XState can be any text, so each function that is used is bound once more, under a name that an expression
can spell.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable
from typing import Any, Final

from fsm_actors.chart.callbacks import arguments_taken, is_async, is_generator
from fsm_actors.chart.formats.documents import Item, Reader
from fsm_actors.chart.formats.imported import Text, nearest_name
from fsm_actors.chart.formats.xstate import running
from fsm_actors.chart.returns import needs_check
from fsm_actors.chart.spec import Code, RuleSpec
from fsm_actors.errors import DataError, Where, suggest

_CONSTANTS: Final = ("true", "false", "null")
_SENDS: Final = ("xstate.raise", "xstate.send", "xstate.sendTo", "xstate.sendParent")
UNBOUND: Final = object()


def hidden_rule(statements: str, where: Where) -> RuleSpec:
    """A rule that the file does not have, and that diagrams leave out."""
    return RuleSpec(where, do=(Code(Text(statements), where),))


class CodeWriter:
    """Writes the expressions. After a fault, a method notes it and returns a placeholder, so that reading goes on."""

    def __init__(self, reader: Reader, bindings: dict[str, Any], fields: dict[str, str]) -> None:
        self.reader, self.given = reader, bindings
        self.fields = fields  # our name for each key of the context
        self.bindings = dict(bindings)
        self.taken = {*_CONSTANTS, *fields.values(), running.CHILDREN}
        self.missing: set[str] = set()
        self.children: set[str] = set()  # the ids of the invoked charts

    def bind(self, name: str, value: Any) -> str:
        ours = nearest_name(name, self.taken)
        while self.bindings.setdefault(ours, value) is not value:
            ours = nearest_name(f"{ours}_", self.taken)
        return ours

    def helper(self, function: Callable[..., Any]) -> str:
        return self.bind(f"xstate_{function.__name__}", function)

    def find(self, name: str, role: str, at: Item) -> Any:
        """What is bound to `name`, as it is or as Python would spell it."""
        for spelling in (name, pythonic := _pythonic(name)):
            if spelling in self.given:
                return self.given[spelling]
        if name not in self.missing:
            self.missing.add(name)
            hint = suggest(pythonic, self.given, f"add {pythonic!r:.80} to the bindings")
            self.reader.cannot_run(at, f"nothing is bound to XState's {role} {name!r:.80}{hint}", unbound=True)
        return UNBOUND

    def named(self, item: Item, role: str) -> tuple[str, Any]:
        """The name and the parameters of `"name"` or `{"type": "name", "params": ...}`."""
        if isinstance(item.value, str) and item.value:
            return item.value, None
        if item.value is None:
            raise DataError(f"this {role} was a function, which JSON cannot hold; give it a name, and bind that")
        words = self.reader.plain(item) if isinstance(item.value, dict) else None
        if not words or not isinstance(name := words.pop("type", None), str) or not name:
            raise DataError(f'XState\'s {role} must be a name, or {{"type": NAME, "params": ...}}')
        return name, words.get("params", words or None)

    def call(self, name: str, params: Any, role: str, function: Any) -> str:
        if function is UNBOUND:
            return f"{self.bind(name, running.stand_in)}()"
        if not callable(function):
            raise DataError(f"the {role} {name!r:.80} must be bound to a function, not {function!r:.60}")
        if is_async(function) or is_generator(function):
            raise DataError(f"the {role} {name!r:.80} is async or has a `yield`, but a step never waits; `invoke` it")
        arguments = ["me", "event", repr(params)][: arguments_taken(function, name, "me", "event", "params")]
        return f"{self.bind(name, function)}({', '.join(arguments)})"

    def actions(self, given: Item | None) -> tuple[Code, ...]:
        codes = []
        for item in self.reader.each(given):
            with self.reader.checking(item):
                name, params = self.named(item, "action")
                if name.startswith("xstate.") and name not in self.given:
                    ours, shown = self.built_in(name, params if isinstance(params, dict) else {}, item)
                else:
                    function = self.find(name, "action", item)
                    ours, shown = self.call(name, params, "action", function), name
                    if function is not UNBOUND and needs_check(function):
                        ours = f"{self.helper(running.check_result)}(me, {name!r}, {ours})"
                codes.append(Code(Text(ours, shown, self.reader.plain(item)), item.where))
        return tuple(codes)

    def guard(self, item: Item | None, states: list[str], at: Item) -> Code | None:
        """`states` are the paths that version 4's `in` asks for."""
        tests, shown = [f"me.is_in({'/' + path!r})" for path in states], [f"in {path}" for path in states]
        if item is not None:
            with self.reader.checking(item):
                name, params = self.named(item, "guard")
                tests.append(self.call(name, params, "guard", self.find(name, "guard", item)))
                shown.append(name)
        written = None if states else self.reader.plain(item)
        return Code(Text(" and ".join(tests), " and ".join(shown), written), (item or at).where) if tests else None

    def delay(self, delay: Any, at: Item) -> float | Text:
        """Seconds, or an expression for them."""
        if isinstance(delay, str) and not re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", delay):
            name, delay = delay, self.find(delay, "delay", at)
            if delay is UNBOUND or callable(delay):
                return Text(f"{self.call(name, None, 'delay', delay)} / 1000", name, name)
        elif isinstance(delay, str):
            delay = float(delay)
        if isinstance(delay, bool) or not isinstance(delay, int | float) or not 0 <= delay < 1e300:
            raise DataError(f"a delay must be 0 or more milliseconds, or a function for them, not {delay!r:.60}")
        return delay / 1000

    def built_in(self, name: str, params: dict[str, Any], at: Item) -> tuple[str, str]:
        """One of XState's own actions with plain values, as a statement and in a few words."""
        word = name.removeprefix("xstate.")
        if _has_code(params):
            self.reader.cannot_run(at, f"{name!r:.80} holds JavaScript, which cannot run; name an action, and bind it")
        elif name in _SENDS:
            return self.send(word, params, at)
        elif word == "assign" and isinstance(values := params.get("assignment"), dict) and values:
            lines = [f"{self.fields[key]} = {value!r}" for key, value in values.items()]
            return "\n".join(lines), "; ".join(lines)
        elif word == "cancel" and isinstance(key := params.get("sendId", params.get("id")), str):
            return f"{self.helper(running.cancel)}(me, {key!r})", f"cancel {key}"
        elif word == "log":
            parts = [params[key] for key in ("label", "expr", "value") if params.get(key) is not None]
            return f"me.log({', '.join(map(repr, parts or ['']))})", " ".join(map(str, ["log", *parts]))
        else:
            cause = "lacks its values" if word in ("assign", "cancel") else "is not supported"
            self.reader.cannot_run(at, f"the action {name!r:.80} {cause}; name an action of your own, and bind it")
        return "pass", word

    def send(self, word: str, params: dict[str, Any], at: Item) -> tuple[str, str]:
        event, to, key = params.get("event"), params.get("to"), params.get("id")
        fields = dict(event) if isinstance(event, dict) else {"type": event}
        if not isinstance(name := fields.pop("type", None), str) or not name:
            raise DataError(f'xstate.{word} needs an `event`, such as {{"type": "NAME"}}; add it')
        to = "#_parent" if word == "sendParent" else to
        delay = None if params.get("delay") is None else self.delay(params["delay"], at)
        shown = f"{word} {name}" + f" to {to}" * bool(to) + f" after {params.get('delay')}" * (delay is not None)
        if not isinstance(to, str | None) or (word == "sendTo" and not to):
            raise DataError(f"xstate.{word} needs the name of an actor in `to`; add it")
        if to and to != "#_internal":
            address = "me.parent" if to == "#_parent" else repr(to)
            address = f"{self.helper(running.child_named)}(me, {address})" if to in self.children else address
            if delay is not None and key not in (None, name):
                self.reader.cannot_run(at, "a delayed event to another actor cannot be cancelled; remove its `id`")
            call = f"me.send({address}, " if delay is None else f"me.send_after({delay}, {address}, "
        elif delay is None and (word == "raise" or to):
            call = "me.emit("
        else:
            arguments = f"me, {delay or 0}, {name!r}, {fields!r}, {name if key is None else key!r}"
            return f"{self.helper(running.send_later)}({arguments})", shown
        for field in fields:
            if not str(field).isidentifier() or keyword.iskeyword(field) or field[0] == "_":
                self.reader.cannot_run(at, f"{field!r:.80} cannot name a field of this event; use letters and digits")
                return "pass", shown
        return f"{call}{name!r}{''.join(f', {field}={value!r}' for field, value in fields.items())})", shown


def _pythonic(name: str) -> str:
    """`is_valid` for `isValid`, and `show_error` for `Show error`."""
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return nearest_name("_".join(re.findall(r"[^\W_]+", words)).lower())


def _has_code(value: Any) -> bool:
    """The visual editor keeps an expression as text in double braces."""
    if isinstance(value, dict | list):
        return any(map(_has_code, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.startswith("{{") and value.endswith("}}")
