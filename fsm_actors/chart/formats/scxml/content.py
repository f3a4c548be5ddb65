"""Executable content and data values, as statements and expressions of the `dialect`."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.callbacks import is_async, open_parameters
from fsm_actors.chart.data import RESERVED
from fsm_actors.chart.events import patterns_for
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.formats.imported import nearest_name
from fsm_actors.chart.formats.scxml import running
from fsm_actors.chart.formats.scxml.dialect import Script
from fsm_actors.chart.formats.scxml.ecmascript import Scope, Unbound, tokens_of, translate
from fsm_actors.chart.formats.scxml.elements import ACTIONS, Element
from fsm_actors.chart.formats.scxml.running import SENDS
from fsm_actors.chart.formats.scxml.scripts import translate_script
from fsm_actors.chart.hints import signature_of
from fsm_actors.chart.spec import Code
from fsm_actors.errors import DataError

_LANGUAGES: Final = ("", "ecmascript", "javascript", "js", "null", "minimal", "jexl")
_SAME_IN_CPP: Final = re.compile(r"""[A-Za-z_]\w*|\d+(\.\d+)?|"[^"\\]*"|[!(),;]|&&|\|\|""")
_UNREAD: Final = "me.random.random() > 0.5"  # stands for a condition, and is one of which lint assumes nothing


class Content:
    """Translates actions and values. What cannot run is noted and gets a placeholder, so that reading goes on."""

    def __init__(self, reader: Reader, scope: Scope, handled: Collection[str], invoked: Collection[str]) -> None:
        self.reader, self.scope = reader, scope
        self.handled = {*handled} - {"*"}
        self.targets = {"", "#_internal", *(f"#_{id}" for id in invoked)}
        self.for_host: dict[str, Element] = {}  # the events that are sent with a delay, and that no transition names

    @contextmanager
    def reading(self, element: Element) -> Iterator[None]:
        """A state that does not exist is a fault of the structure. All else only keeps the chart from running."""
        with self.reader.checking(element.where):
            try:
                yield
            except DataError as error:
                self.reader.cannot_run(element.where, str(error), unbound=isinstance(error, Unbound))

    def block(self, parent: Element) -> tuple[Code, ...]:
        return tuple(map(self.code, parent.children))

    def code(self, element: Element) -> Code:
        return Code(Script("\n".join(self.lines(element)), _shown(element)), element.where)

    def lines(self, element: Element) -> list[str]:
        with self.reading(element):
            lines: list[str] = getattr(self, f"_{element.tag}")(element)
            return lines
        return ["pass"]

    def readable(self, text: str) -> str:
        """Of another language, only what reads the same in ECMAScript is taken: `In`, and plain calls in C++."""
        language = self.scope.language
        if language in _LANGUAGES or re.fullmatch(r"In\([^()]*\)", text):
            return text
        if not language.startswith("cplusplus"):
            raise DataError(f"expressions of the datamodel {language!r:.80} are not supported; use ECMAScript")
        if not all(map(_SAME_IN_CPP.fullmatch, tokens_of(text))):
            raise DataError(f"{text!r:.80} is C++, of which only plain calls are read; move it into a binding")
        return text

    def expression(self, element: Element, attribute: str) -> str:
        return translate(self.readable(_required(element, attribute)), self.scope)

    def condition(self, element: Element) -> str:
        with self.reading(element):
            return self.expression(element, "cond")
        return _UNREAD

    def location(self, element: Element, attribute: str) -> str:
        return translate(self.readable(_required(element, attribute)), self.scope, location=True)

    def value(self, element: Element) -> str:
        """That of `expr`, or of the element's text: JSON if it can be, else the text itself."""
        if element.holds_xml or (element.get("src") and element.text.startswith("<")):
            raise DataError(f"XML as the value of <{element.name}> is not supported; write it as JSON")
        if element.get("expr"):
            if element.text:
                raise DataError(f"<{element.tag}> has both `expr` and a value inside it; keep one")
            return self.expression(element, "expr")
        if not element.text:
            return "None"
        try:
            value = json.loads(element.text, parse_constant=int, parse_float=_finite)
        except (ValueError, RecursionError):
            value = " ".join(element.text.split())
        self.reader.plain(self.reader.adopt(value, element.where.file))  # for the limits
        return repr(value)

    def parameters(self, element: Element) -> dict[str, str]:
        fields = self.scope.fields
        given = {name: fields.get(name) or translate(name, self.scope) for name in element.get("namelist").split()}
        for param in element.all("param"):
            with self.reading(param):
                source = _one_of(param, "expr", "location") or "expr"
                given[_required(param, "name")] = fields.get(param.get("location")) or self.expression(param, source)
        return given

    def call(self, name: str, given: dict[str, str]) -> str:
        """The call of a bound function, with these keywords."""
        function, given = self.scope.bindings[name], {as_keyword(key): value for key, value in given.items()}
        first = ["me"] if takes_me(function, name, given) else []
        if is_async(function):
            raise DataError(f"{name!r} is async, but an action never waits; run it with <invoke>")
        if name in RESERVED or name in self.scope.fields.values():
            raise DataError(f"{name!r} is also a variable, which hides the binding; rename one of them")
        return f"{name}({', '.join([*first, *map('='.join, given.items())])})"

    def payload(self, element: Element) -> str:
        """The data of a <send> or a <donedata>."""
        pairs = [f"{name!r}: {value}" for name, value in self.parameters(element).items()]
        contents = element.all("content")
        if len(contents) + bool(pairs) > 1:
            raise DataError(f"<{element.tag}> takes one <content>, or parameters; keep one of them")
        return self.value(contents[0]) if contents else f"{{{', '.join(pairs)}}}" if pairs else "None"

    def given(self, element: Element, attribute: str, usual: str) -> str:
        """An attribute that may be spelt out, or computed by its twin that ends in `expr`."""
        found = _one_of(element, attribute, f"{attribute}expr")
        if found is None:
            return usual
        return repr(element.get(found)) if found == attribute else self.expression(element, found)

    def _raise(self, element: Element) -> list[str]:
        return [f"me.emit({_required(element, 'event')!r})"]

    def _log(self, element: Element) -> list[str]:
        parts = [repr(element.get("label"))] if element.get("label") else []
        if element.get("expr"):
            parts.append(self._message(element))
        return [f"me.log({', '.join(parts) or repr('')})"]

    def _message(self, element: Element) -> str:
        """Qt Creator writes plain text into `expr`, as the null datamodel has no expressions to read it as."""
        text, scope = element.get("expr"), self.scope
        if scope.language == "null" or not (scope.language or scope.fields):
            with suppress(DataError):
                return self.expression(element, "expr")
            return repr(text)
        return self.expression(element, "expr")

    def _script(self, element: Element) -> list[str]:
        if element.holds_xml:
            raise DataError("<script> holds an element; write < as &lt;, or put the text in <![CDATA[...]]>")
        return translate_script(self.readable(element.text), self.scope)

    def _custom(self, element: Element) -> list[str]:
        """An attribute is text, unless its name ends in `expr`, as in SCXML's own elements."""
        if element.holds_xml:
            raise DataError(
                f"elements inside the custom element <{element.name:.80}> are not supported; use attributes"
            )
        if (name := as_keyword(element.name)) not in self.scope.bindings:
            raise Unbound(f"the custom element <{element.name:.80}> needs a function {name!r:.80} in `bindings`")
        given = {"text": repr(element.text)} if element.text else {}
        for key, text in element.attributes.items():
            if not key.endswith("expr"):
                given[key] = repr(text)
            elif text.strip():
                given[key.removesuffix("expr") or key] = self.expression(element, key)
        return [self.call(name, given)]

    def _assign(self, element: Element) -> list[str]:
        return [f"{self.location(element, 'location')} = {self.value(element)}"]

    def _cancel(self, element: Element) -> list[str]:
        return [f"js.cancel({self.given(element, 'sendid', '') or _required(element, 'sendid')})"]

    def _send(self, element: Element) -> list[str]:
        target, lines = element.get("target"), []
        name = self.given(element, "event", "") or _required(element, "event")
        delayed = bool(element.get("delayexpr") or running.seconds(element.get("delay")))
        unhandled = bool(element.get("event")) and self.handled.isdisjoint(patterns_for(element.get("event")))
        aimed = target or element.get("targetexpr")
        if not running.is_for_host(kind := element.get("type")):
            running.processor(kind)
        elif aimed:
            raise DataError(f"<send> of the type {kind!r:.80} goes to the host, so it has no target; use a <param>")
        elif not delayed:
            return [f"js.signal({name}, {self.payload(element)})"]
        elif not unhandled:
            raise DataError(f"<send> of the type {kind!r:.80} can be delayed only if no transition takes its event")
        if delayed and unhandled and not aimed and "*" not in element.get("event"):
            self.for_host.setdefault(element.get("event"), element)
        if _one_of(element, "type", "typeexpr") == "typeexpr":
            lines.append(f"js.processor({self.expression(element, 'typeexpr')})")
        if target not in self.targets and not running.is_actor(target):
            advice = "use #_internal, #_parent, an actor's name, or #_ and the id of an <invoke>"
            raise DataError(f"<send> to {target!r:.80} is not supported; {advice}")
        if running.seconds(element.get("delay")) and (target == "#_internal" or (target and element.get("id"))):
            raise DataError(f"<send> to {target:.80} cannot have {'an id and ' * (target != '#_internal')}a delay")
        key = repr(element.get("id") or None)
        if _one_of(element, "id", "idlocation") == "idlocation":
            key = self.location(element, "idlocation")
            lines += [f"{SENDS} = {SENDS} + 1", f"{key} = 'send.' + {SENDS}"]
        arguments = [
            name,
            self.payload(element),
            self.given(element, "delay", "0"),
            self.given(element, "target", "''"),
        ]
        arguments.append(key)
        while len(arguments) > 1 and arguments[-1] == ["", "None", "0", "''", "None"][len(arguments) - 1]:
            arguments.pop()
        return [*lines, f"js.send({', '.join(arguments)})"]

    def _if(self, element: Element) -> list[str]:
        branches: list[tuple[str, list[str]]] = [(f"if {self.condition(element)}:", [])]
        for child in element.children:
            if child.tag not in ("elseif", "else"):
                branches[-1][1].extend(self.lines(child))
            elif branches[-1][0] == "else:":
                self.reader.fault(child.where, f"<{child.tag}> cannot follow <else>; move it up")
            else:
                branches.append(("else:" if child.tag == "else" else f"elif {self.condition(child)}:", []))
        return [line for head, body in branches for line in under(head, body)]

    def _foreach(self, element: Element) -> list[str]:
        index = self.location(element, "index") if element.get("index") else "_"
        head = f"for {index}, {self.location(element, 'item')} in ({self.expression(element, 'array')}):"
        return under(head, [line for child in element.children for line in self.lines(child)])


def _shown(element: Element) -> str:
    """An action in a few of the document's own words."""

    def given(name: str, before: str = "") -> str:
        return before + text if (text := element.get(name) or element.get(f"{name}expr")) else ""

    if element.tag == "script":
        return given("src", "script ") or " ".join(element.text.split())
    if element.tag == "custom":
        return " ".join((element.name, *map("=".join, element.attributes.items())))
    if element.tag == "assign":
        return f"{given('location')} = {given('expr') or element.text}"
    words = (
        *(given(name) for name in ("event", "sendid", "label", "expr", "cond", "item")),
        *(given("array", "in "), given("target", "to "), given("delay", "after ")),
    )
    head, inside = " ".join(filter(None, (element.tag, *words))), element.all(*ACTIONS, "elseif", "else")
    return f"{head}: {'; '.join(map(_shown, inside))}" if inside else head


def under(head: str, body: list[str]) -> list[str]:
    if sum(map(len, body)) > limits.EXPRESSION_LENGTH:
        raise DataError(f"this block comes to more than {limits.EXPRESSION_LENGTH:,} characters; split it")
    return [head, *(f" {line}" for line in body or ["pass"])]


def as_keyword(name: str) -> str:
    """The Python name for one of XML: `play-sound` is `play_sound`, and `from` is `from_`."""
    name = nearest_name(f"{name}x")[:-1] or "v"  # the names that a chart keeps for itself are free here
    return f"{name}_" if keyword.iskeyword(name) else name


def takes_me(function: Any, name: str, keywords: Collection[str]) -> bool:
    """Whether the keywords leave a function's first parameter open. Raises `DataError` if they do not fit it."""
    if not callable(function):
        raise DataError(f"{name!r} is bound to a value; bind a function to it")
    first = next(iter(open_parameters(function, 1)), None)
    wanted = first is not None and first.name not in keywords and (first.default is first.empty or first.name == "me")
    try:
        signature_of(function, follow_wrapped=False).bind(*["me"] * wanted, **dict.fromkeys(keywords))
    except ValueError:
        pass  # some functions that are written in C do not tell
    except TypeError as error:
        given = ", ".join(["me"] * wanted + [*keywords])
        raise DataError(f"{name!r} is given ({given}), which does not fit: {error}; change its parameters") from None
    return wanted


def _finite(text: str) -> float:
    return max(-1.7976931348623157e308, min(1.7976931348623157e308, float(text)))


def _required(element: Element, attribute: str) -> str:
    if not element.get(attribute):
        raise DataError(f"<{element.tag}> needs `{attribute}`; add it")
    return element.get(attribute)


def _one_of(element: Element, one: str, other: str) -> str | None:
    if element.get(one) and element.get(other):
        raise DataError(f"<{element.tag}> has both `{one}` and `{other}`; keep one")
    return one if element.get(one) else other if element.get(other) else None
