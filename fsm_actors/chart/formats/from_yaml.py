"""YAML. ruamel.yaml parses; the values are made here, by the core schema of YAML 1.2 whatever the file declares.

So `on` and `no` are text, a date is text, no tag makes an object, and an alias is counted before it is followed.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from typing import Any, Final

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from fsm_actors.chart.formats.items import Composer, Item, integer
from fsm_actors.errors import ChartError, Fault, Where, suggest

_WORDS: Final[dict[str, Any]] = {
    spelling: value
    for word, value in {"null": None, "~": None, "": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER: Final = re.compile(
    r"(?P<whole>[-+]?[0-9]+(?:_[0-9]+)*)|(?P<based>0x[0-9a-fA-F]+|0o[0-7]+)"
    r"|(?P<real>[-+]?(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<endless>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_CORE: Final = "tag:yaml.org,2002:"
_QUOTED_OR_TABS: Final = re.compile(r"""'[^'\n]*'|"[^"\n]*"|(\t)""")


def parse_yaml(text: str, file: str, faults: list[Fault]) -> Item:
    found: list[Fault] = []
    try:
        root = _compose(text, file, found)
    except ChartError:
        if "\t" not in text:
            raise
        found.clear()
        root = _compose(_without_tabs(text, file), file, found)
    faults += found
    return root


def _without_tabs(text: str, file: str) -> str:
    """YAML forbids tabs as indentation. If a file uses nothing else, what it means is plain."""
    tabbed = re.search(r"(?m)^ *\t[ \t]*[^\s#]", text)
    if tabbed and re.search(r"(?m)^ [ \t]*[^\s#]", text):
        where = Where(file, text.count("\n", 0, tabbed.start()) + 1)
        raise ChartError("this line is indented with a tab and others with spaces; use spaces throughout", where)
    return _QUOTED_OR_TABS.sub(lambda found: "  " if found[1] else found[0], text)


def _compose(text: str, file: str, faults: list[Fault]) -> Item:
    composer = Composer(file, faults)
    anchors: dict[str, Item] = {}
    opened: list[str | None] = []
    for event in _events(text, file):
        where = Where(file, event.start_mark.line + 1)
        if not opened and composer.root.value is not None and isinstance(event, events.NodeEvent):
            if getattr(event, "value", None) == "":  # a closing `---`
                continue
            raise ChartError("a second document begins here; keep one in each file", where)
        if isinstance(event, events.ScalarEvent):
            item = _scalar(event, where)
            composer.add(item)
            if event.anchor:
                anchors[event.anchor] = item
        elif isinstance(event, events.CollectionStartEvent):
            _check_tag(event, where, ("map", "seq"))
            composer.open({} if isinstance(event, events.MappingStartEvent) else [], where)
            opened.append(event.anchor)
        elif isinstance(event, events.CollectionEndEvent):
            item = composer.close()
            if isinstance(item.value, dict) and "<<" in item.value:
                _merge(item.value)
            if anchor := opened.pop():
                anchors[anchor] = item
        elif isinstance(event, events.AliasEvent):
            if event.anchor not in anchors:
                hint = suggest(event.anchor, anchors) or "; put text that starts with * in quotes"
                cause = "stands inside its own anchor; remove it" if event.anchor in opened else f"has no anchor{hint}"
                raise ChartError(f"the alias *{event.anchor:.80} {cause}", where)
            composer.add(anchors[event.anchor].twin())
    return composer.root


def _events(text: str, file: str) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            parser = YAML(typ="safe", pure=True).parse(text)
        yield from parser
    except YAMLError as error:
        raise _syntax_error(error, text, file) from None
    except (AssertionError, ValueError, OverflowError, IndexError) as error:  # a strange directive, escape or tag
        raise ChartError(f"this is not valid YAML ({error}); check its directives and escapes", Where(file)) from None


def _syntax_error(error: Any, text: str, file: str) -> ChartError:
    mark, begun = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    if mark is None:
        where = Where(file, text.count("\n", 0, getattr(error, "position", 0)) + 1)
        return ChartError("this line holds a control character; remove it, and save the file as UTF-8", where)
    context = error.context or ""
    if begun and ("simple key" in context or "quoted" in context or "<stream end>" in error.problem):
        mark = begun
    number = min(mark.line, text.count("\n"))
    advice = "check the indentation, and put quotes around text that holds `: ` or starts with a sign"
    if "alias" in context:
        advice = 'put quotes around the star, as in "*"'
    elif "flow" in context:
        advice = "close each bracket, and inside {...} or [...] put quotes around an expression that holds , [ or {"
        if begun and begun.line != number:
            context += f" that begins on line {begun.line + 1}"
    cause = " ".join(filter(None, (error.problem, context)))
    return ChartError(f"this is not valid YAML: {cause}; {advice}", Where(file, number + 1))


def _check_tag(event: Any, where: Where, known: tuple[str, ...]) -> None:
    if event.tag is not None and str(event.tag).removeprefix(_CORE) not in known:
        tag = str(event.tag).replace(_CORE, "!!")
        raise ChartError(f"the tag {tag:.80} is not supported; remove it (in an expression, write `not`)", where)


def _scalar(event: Any, where: Where) -> Item:
    text = event.value
    if event.style == '"' and not text.isascii():  # JSON writes an emoji as a pair of escapes
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    if event.tag is not None:
        _check_tag(event, where, ("str", "int", "float", "bool", "null"))
    if event.style in ("|", ">"):
        where = Where(where.file, where.line + 1)
    if str(event.tag) == f"{_CORE}str" or (event.style and event.tag is None):
        return Item(text, where)
    if text in _WORDS:
        return Item(_WORDS[text], where, text)
    number = _NUMBER.fullmatch(text)
    if number is None:
        return Item(text, where)
    if number["based"] or (number["whole"] and str(event.tag) != f"{_CORE}float"):
        return Item(integer(text, where, 0 if number["based"] else 10), where, text)
    return Item(float(text.replace(".", "") if number["endless"] else text), where, text)


def _merge(entries: dict[str, Item]) -> None:
    """Puts the entries that `<<` names in its place. The mapping's own win, then those named first."""
    own = dict(entries)
    entries.clear()
    for name, item in own.items():
        if name != "<<":
            entries[name] = item
            continue
        for other in item.value if isinstance(item.value, list) else [item]:
            if not isinstance(other.value, dict):
                raise ChartError("`<<` merges mappings; give it an alias of one", item.place)
            for key, merged in other.value.items():
                entries.setdefault(key, own.get(key) or merged)
