"""From XML to a tree of SCXML elements with their lines.

A document type is refused before anything in it is read, so no entity is ever expanded. What editors keep in
their own namespaces is dropped. Any other element or attribute that would have no effect is a fault.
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
ACTIONS: Final = ("raise", "send", "cancel", "assign", "log", "if", "foreach")
_OLD: Final = "initialstate profile exmode"  # of the drafts that Apache Commons follows
_BEHAVIOUR: Final = ("onentry", "onexit", "transition", "datamodel")
_GRAMMAR: Final[dict[str, tuple[str, tuple[str, ...]]]] = {  # attributes, and children
    "scxml": (f"initial name version datamodel binding {_OLD}", (*STATES[:3], "initial", *_BEHAVIOUR)),
    "state": ("id initial", (*STATES, "initial", *_BEHAVIOUR)),
    "parallel": ("id", (*STATES, *_BEHAVIOUR)),
    "final": ("id", ("onentry", "onexit", "donedata")),
    "history": ("id type", ("transition",)),
    "initial": ("id", ("transition",)),
    "transition": ("event cond target type", ACTIONS),
    "onentry": ("", ACTIONS),
    "onexit": ("", ACTIONS),
    "datamodel": ("", ("data",)),
    "data": ("id expr", ()),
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
_HOLD_TEXT: Final = ("data", "content", "assign")
_INSTEAD: Final = {
    "script": "use <assign>, or call a Python binding from an expression",
    "invoke": "start the work from Python, with a task or a child actor",
    "src": "put what the file holds in its place",
}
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
    nesting.check_xml(text, file)
    return _Tree(file, reader).parse(text)


class _Tree:
    def __init__(self, file: str, reader: Reader) -> None:
        self.file, self.reader = file, reader
        self.parser = expat.ParserCreate(namespace_separator="|")
        self.open = [Element("", {}, Where(file))]
        self.skipping = 0  # how deep inside an element that is left out
        self.count = 0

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
        if self.skipping or not self.belongs(space, tag):
            self.skipping += 1
            return
        own = {key: value for key, value in attributes.items() if "|" not in key}
        known = _GRAMMAR[tag][0].split()
        for key in own:
            if key not in known and own[key].strip():
                advice = f"; {_INSTEAD[key]}" if key in _INSTEAD else suggest(key, known) or "; remove it"
                self.reader.fault(self.where, f"the attribute {key!r:.80} of <{tag}> is not supported{advice}")
        self.open[-1].children.append(element := Element(tag, own, self.where))
        self.open.append(element)

    def belongs(self, space: str, tag: str) -> bool:
        parent = self.open[-1].tag
        if not parent:
            if tag != "scxml" or space not in _SCXML:
                raise ChartError(f'this is no SCXML; it must begin with <scxml xmlns="{_SCXML[1]}">', self.where)
            return True
        allowed = _GRAMMAR[parent][1]
        if parent in _HOLD_TEXT:
            cause = f"XML as the value of <{parent}> is not supported; write it as JSON"
        elif space not in _SCXML:
            acts = "raise" in allowed and tag.lower() not in _REMARKS and not _EDITORS.search(space.lower())
            if not acts and not space.endswith("/XInclude"):
                return False
            cause = f"the custom element <{tag}> of {space:.100} is not supported; {_INSTEAD['script']}"
        elif tag in allowed:
            return True
        elif tag in _INSTEAD:
            cause = f"<{tag}> is not supported; {_INSTEAD[tag]}"
        else:
            cause = f"<{tag:.80}> cannot stand inside <{parent}>{suggest(tag, allowed) or '; remove it'}"
        self.reader.fault(self.where, cause)
        return False

    def end(self, name: str) -> None:
        if self.skipping:
            self.skipping -= 1
        else:
            self.open.pop()

    def characters(self, text: str) -> None:
        if not self.skipping and self.open[-1].tag in _HOLD_TEXT:
            self.open[-1].pieces.append(text)
