"""From XML to a tree of SCXML elements with their lines.

A document type is refused before anything in it is read, so no entity is ever expanded. What editors keep in
their own namespaces is dropped, and another foreign element among actions gets the tag `custom`. Any other element or
attribute that would have no effect is a fault.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final
from xml.parsers import expat

from fsm_actors import limits
from fsm_actors.chart.formats import nesting
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.formats.items import too_deep, too_much
from fsm_actors.chart.formats.text import check_size, decode
from fsm_actors.errors import ChartError, Where, suggest

_SCXML: Final = ("", "http://www.w3.org/2005/07/scxml", "http://www.w3.org/2005/07/SCXML")
STATES: Final = ("state", "parallel", "final", "history")
ACTIONS: Final = ("raise", "send", "cancel", "assign", "log", "if", "foreach", "script", "custom")
_OLD: Final = "initialstate profile exmode"  # of the drafts that Apache Commons follows
_BEHAVIOUR: Final = ("onentry", "onexit", "transition", "datamodel")
_GRAMMAR: Final[dict[str, tuple[str, tuple[str, ...]]]] = {  # attributes, and children
    "scxml": (f"initial name version datamodel binding {_OLD}", (*STATES[:3], "initial", "script", *_BEHAVIOUR)),
    "state": ("id initial", (*STATES, "initial", "invoke", *_BEHAVIOUR)),
    "parallel": ("id", (*STATES, "invoke", *_BEHAVIOUR)),
    "final": ("id", ("onentry", "onexit", "donedata")),
    "history": ("id type", ("transition",)),
    "initial": ("id", ("transition",)),
    "transition": ("event cond target type", ACTIONS),
    "onentry": ("", ACTIONS),
    "onexit": ("", ACTIONS),
    "datamodel": ("", ("data",)),
    "data": ("id expr src type", ()),  # some editors note a type, which ECMAScript has no use for
    "script": ("src", ()),
    "custom": ("", ()),
    "invoke": ("id idlocation type typeexpr src srcexpr namelist autoforward", ("param", "content", "finalize")),
    "finalize": ("", ACTIONS),
    "donedata": ("", ("param", "content")),
    "param": ("name expr location", ()),
    "content": ("expr", ()),
    "raise": ("event", ()),
    "send": (
        "event eventexpr target targetexpr type typeexpr id idlocation delay delayexpr namelist", ("param", "content")
    ),
    "cancel": ("sendid sendidexpr", ()),
    "assign": ("location expr", ()),
    "log": ("label expr", ()),
    "if": ("cond", (*ACTIONS, "elseif", "else")),
    "elseif": ("cond", ()),
    "else": ("", ()),
    "foreach": ("array item index", ACTIONS),
}  # fmt: skip
_HOLD_TEXT: Final = ("data", "content", "assign", "script", "custom")
# Among actions, a foreign element is an editor's only if its namespace or its whole name says so.
_EDITORS: Final = re.compile(r"qt\.io|(?<![a-z])(scxml)?(edit(or)?|layout|viz|visual|diagram|gui)(?![a-z])")
_REMARKS: Final = ("editorinfo", "layout", "geometry", "metadata", "position", "point", "comment", "note")
_DECLARATION: Final = re.compile(r"\s*<\?xml\s[^>]*>")
_ENCODING: Final = re.compile(
    rb"""(?i)\s*<\?xml\s[^>]{0,80}encoding=["']((?:iso|windows|cp|latin|shift|euc|gb|big5|koi)[-\w]{0,20})["']"""
)


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    where: Where
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    name: str = ""  # as the document has it, which for a custom action is not its tag
    holds_xml: bool = False  # as a value, which is not read

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def get(self, name: str) -> str:
        """An attribute. Editors write the ones that are not used as empty, so that is the same as none."""
        return self.attributes.get(name, "").strip()

    def all(self, *tags: str) -> list[Element]:
        return [child for child in self.children if child.tag in tags]

    def walk(self) -> Iterator[Element]:
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)


def parse_xml(content: bytes, file: str, reader: Reader) -> Element:
    check_size(content, file)
    declared = _ENCODING.match(content)
    text = decode(content, file, declared[1].decode() if declared else "utf-8")
    if declaration := _DECLARATION.match(text):  # it has been heeded, and expat allows no blank line before it
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    if not text.strip():
        raise ChartError("the file is empty; save the chart in it", Where(file, 1))
    nesting.check_xml(text, file)
    return _Tree(file, reader).parse(text)


class _Tree:
    def __init__(self, file: str, reader: Reader) -> None:
        self.file, self.reader = file, reader
        self.parser = expat.ParserCreate(namespace_separator="|")
        self.open = [Element("", {}, Where(file))]
        self.skipping = 0  # how deep inside an element that is left out
        self.count = 0
        self.own = ""  # the namespace of the root, if it is not the right one

    @property
    def where(self) -> Where:
        return Where(self.file, self.parser.CurrentLineNumber)

    def parse(self, text: str) -> Element:
        parser = self.parser
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self.doctype
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.characters
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            cause = f"this is not valid XML: {expat.ErrorString(error.code)}"
            advice = "close each tag, and write < as &lt; and & as &amp; inside attributes"
            raise ChartError(f"{cause}; {advice}", Where(self.file, error.lineno)) from None
        return self.open[0].children[0]

    def doctype(self, *declaration: Any) -> None:
        raise ChartError("a DOCTYPE and its entities are never read; remove it", self.where)

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self.count += 1 + len(attributes)
        if self.count > limits.DOCUMENT_VALUES:
            raise too_much(self.where)
        if len(self.open) + self.skipping > 2 * limits.NESTING:
            raise too_deep(self.where)
        space, _, tag = name.rpartition("|")
        kind = None if self.skipping else self.kind_of(space, tag)
        if kind is None:
            self.skipping += 1
            return
        own = {key: value for key, value in attributes.items() if "|" not in key}
        known = _GRAMMAR[kind][0].split()
        for key in own:
            if key not in known and own[key].strip() and kind != "custom":
                advice = suggest(key, known) or "; remove it"
                self.reader.cannot_run(self.where, f"the attribute {key!r:.80} of <{tag}> is not supported{advice}")
        self.open[-1].children.append(element := Element(kind, own, self.where, name=tag))
        self.open.append(element)

    def kind_of(self, space: str, tag: str) -> str | None:
        """The tag of an element that begins here, or None if it is left out."""
        parent = self.open[-1].tag
        if not parent:
            return self.root(space, tag)
        allowed = [name for name in _GRAMMAR[parent][1] if name != "custom"]
        if parent in _HOLD_TEXT:
            self.open[-1].holds_xml = True
        elif space.endswith("/XInclude"):
            self.reader.cannot_run(self.where, "XInclude is not supported; put what the file holds in its place")
        elif space not in _SCXML and space != self.own:
            if "raise" in allowed and tag.lower() not in _REMARKS and not _EDITORS.search(space.lower()):
                return "custom"
        elif tag in allowed:
            return tag
        else:
            cause = f"<{tag:.80}> cannot stand inside <{parent}>{suggest(tag, allowed) or '; remove it'}"
            self.reader.cannot_run(self.where, cause)
        return None

    def root(self, space: str, tag: str) -> str:
        if tag != "scxml":
            raise ChartError(f"this is no SCXML: its root is <{tag:.80}>, not <scxml>; check the path", self.where)
        if space not in _SCXML:
            cause = f'the namespace {space!r:.100} is not that of SCXML; write xmlns="{_SCXML[1]}"'
            self.reader.cannot_run(self.where, cause)
            self.own = space
        return tag

    def end(self, name: str) -> None:
        if self.skipping:
            self.skipping -= 1
        else:
            self.open.pop()

    def characters(self, text: str) -> None:
        if not self.skipping and self.open[-1].tag in _HOLD_TEXT:
            self.open[-1].pieces.append(text)
