"""Executable content and data values, as statements and expressions of the `dialect`."""

from __future__ import annotations

import ast
import json
import re
from typing import Final

from fsm_actors import limits
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.formats.scxml import values
from fsm_actors.chart.formats.scxml.dialect import Script
from fsm_actors.chart.formats.scxml.ecmascript import Scope, translate
from fsm_actors.chart.formats.scxml.elements import ACTIONS, Element
from fsm_actors.chart.spec import Code
from fsm_actors.errors import DataError

SENDS: Final = "scxml_sends"
"""The field that counts the ids made for `idlocation`."""

_LANGUAGES: Final = ("", "ecmascript", "javascript", "js", "null", "minimal", "jexl")


class Content:
    """Each method notes its faults, and then gives something harmless."""

    def __init__(self, reader: Reader, scope: Scope) -> None:
        self.reader, self.scope = reader, scope

    def block(self, parent: Element) -> tuple[Code, ...]:
        return tuple(
            Code(Script("\n".join(self.lines(child)), _shown(child)), child.where) for child in parent.children
        )

    def lines(self, element: Element) -> list[str]:
        with self.reader.checking(element.where):
            lines: list[str] = getattr(self, f"_{element.tag}")(element)
            return lines
        return ["pass"]

    def expression(self, element: Element, attribute: str) -> str:
        text = _required(element, attribute)
        if self.scope.language not in _LANGUAGES and not re.fullmatch(r"In\([^()]*\)", text):
            raise DataError(f"expressions of the datamodel {self.scope.language!r} are not supported; use ECMAScript")
        return translate(text, self.scope)

    def condition(self, element: Element) -> str:
        with self.reader.checking(element.where):
            return self.expression(element, "cond")
        return "False"

    def location(self, element: Element, attribute: str) -> str:
        text = self.expression(element, attribute)
        root = re.match(r"\w*", text)
        if not root or root[0] not in self.scope.fields.values() or not _is_location(text):
            raise DataError(f"{element.get(attribute)!r:.80} cannot be assigned; name a <data>, or a part of one")
        return text

    def value(self, element: Element) -> str:
        """That of `expr`, or of the element's text: JSON if it can be, else the text itself."""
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

    def payload(self, element: Element) -> str:
        """The data of a <send> or a <donedata>."""
        pairs = [f"{name!r}: {translate(name, self.scope)}" for name in element.get("namelist").split()]
        for param in element.all("param"):
            with self.reader.checking(param.where):
                source = _one_of(param, "expr", "location") or "expr"
                pairs.append(f"{_required(param, 'name')!r}: {self.expression(param, source)}")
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
            parts.append(self.expression(element, "expr"))
        return [f"me.log({', '.join(parts) or repr('')})"]

    def _assign(self, element: Element) -> list[str]:
        return [f"{self.location(element, 'location')} = {self.value(element)}"]

    def _cancel(self, element: Element) -> list[str]:
        return [f"js.cancel({self.given(element, 'sendid', '') or _required(element, 'sendid')})"]

    def _send(self, element: Element) -> list[str]:
        target, lines = element.get("target"), []
        values.processor(element.get("type"))
        if _one_of(element, "type", "typeexpr") == "typeexpr":
            lines.append(f"js.processor({self.expression(element, 'typeexpr')})")
        if target not in ("", "#_internal") and not values.is_actor(target):
            raise DataError(f"<send> to {target!r:.80} is not supported; use #_internal, #_parent or an actor's name")
        if values.seconds(element.get("delay")) and (target == "#_internal" or (target and element.get("id"))):
            raise DataError(f"<send> to {target:.80} cannot have {'an id and ' * (target != '#_internal')}a delay")
        key = repr(element.get("id") or None)
        if _one_of(element, "id", "idlocation") == "idlocation":
            key = self.location(element, "idlocation")
            lines += [f"{SENDS} = {SENDS} + 1", f"{key} = 'send.' + {SENDS}"]
        name = self.given(element, "event", "") or _required(element, "event")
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


def _is_location(text: str) -> bool:
    try:
        return isinstance(ast.parse(text, mode="eval").body, ast.Name | ast.Attribute | ast.Subscript)
    except (SyntaxError, RecursionError, MemoryError):
        return False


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
