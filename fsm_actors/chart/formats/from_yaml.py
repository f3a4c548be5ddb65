"""YAML. A library parses; the values are made here, by the core schema of YAML 1.2 whatever the file declares.

So `on` and `no` are text, a date is text, no tag makes an object, and an alias is counted before it is followed.

ruamel.yaml decides what a file means and what is wrong with it. libyaml, which comes with PyYAML, is many times as
fast but speaks YAML 1.1, so it is tried first, and only on files that use nothing on which the two differ.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Final

import yaml  # type: ignore[import-untyped]

from fsm_actors.chart.formats import nesting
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
_MERGE: Final = "<< (merge)"  # the name of a plain `<<` among the keys; one in quotes is ordinary text
_CORE: Final = "tag:yaml.org,2002:"
_DISPUTED: Final = re.compile(r"[\t\x85\u2028\u2029\ufeff\ud800-\udfff]|\n(?:%|\.\.\.)|[|>][-+0-9]{0,2}#|[\[{,]\s*+\?")
_QUOTED_OR_TABS: Final = re.compile(r"""'[^'\n]*'|"[^"\n]*"|(\t)""")


def parse_yaml(text: str, file: str, faults: list[Fault]) -> Item:
    nesting.check_yaml(text, file)
    found: list[Fault] = []
    if yaml.__with_libyaml__ and not _DISPUTED.search(f"\n{text}"):
        try:
            root = _compose(_quick_events(text), file, found)
        except (yaml.YAMLError, ChartError) as error:
            if isinstance(error, ChartError) and len(text) > nesting.SMALL:  # not worth a slow second opinion
                raise
            found.clear()
        else:
            faults += found
            return root
    try:
        root = _compose(_events(text, file), file, found)
    except ChartError:
        if "\t" not in text:
            raise
        found.clear()
        root = _compose(_events(_without_tabs(text, file), file), file, found)
    faults += found
    return root


def _without_tabs(text: str, file: str) -> str:
    """YAML forbids tabs as indentation. If a file uses nothing else, what it means is plain."""
    tabbed = re.search(r"(?m)^ *\t[ \t]*[^\s#]", text)
    if tabbed and re.search(r"(?m)^ [ \t]*[^\s#]", text):
        where = Where(file, text.count("\n", 0, tabbed.start()) + 1)
        raise ChartError("this line is indented with a tab and others with spaces; use spaces throughout", where)
    return _QUOTED_OR_TABS.sub(lambda found: "  " if found[1] else found[0], text)


def _compose(events: Iterable[Any], file: str, faults: list[Fault]) -> Item:
    composer = Composer(file, faults)
    anchors: dict[str, Item] = {}
    opened: list[str | None] = []
    where = Where(file)
    for event in events:
        kind = type(event).__name__  # each library has its own classes, with the same names
        if (line := event.start_mark.line + 1) != where.line:
            where = Where(file, line)
        if not opened and composer.root.value is not None and hasattr(event, "anchor"):
            if getattr(event, "value", None) == "":  # a closing `---`
                continue
            raise ChartError("a second document begins here; keep one in each file", where)
        if kind == "ScalarEvent":
            item = _scalar(event, where)
            if item.value == "<<" and not event.style and event.tag is None and composer.wants_key:
                item.text = _MERGE
            elif item.value is None and not item.text and composer.key:  # ruamel.yaml would give the next key's line
                item.where = composer.key.where
            composer.add(item)
            if event.anchor:
                anchors[event.anchor] = item
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            _check_tag(event, where, ("map", "seq"))
            composer.open({} if kind == "MappingStartEvent" else [], where)
            opened.append(event.anchor)
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            item = composer.close()
            if isinstance(item.value, dict) and _MERGE in item.value:
                _merge(item.value)
            if anchor := opened.pop():
                anchors[anchor] = item
        elif kind == "AliasEvent":
            if event.anchor not in anchors:
                hint = suggest(event.anchor, anchors) or "; put text that starts with * in quotes"
                cause = "stands inside its own anchor; remove it" if event.anchor in opened else f"has no anchor{hint}"
                raise ChartError(f"the alias *{event.anchor:.80} {cause}", where)
            composer.add(anchors[event.anchor].twin())
    return composer.root


def _quick_events(text: str) -> Iterator[Any]:
    """Raises `yaml.YAMLError` too at what ruamel.yaml may read otherwise: a lone scalar, a tag, or an odd anchor."""
    for number, event in enumerate(iter(yaml.CBaseLoader(text).get_event, None)):
        if getattr(event, "tag", None) or (number == 2 and isinstance(event, yaml.ScalarEvent)):
            raise yaml.YAMLError
        if anchor := getattr(event, "anchor", None):
            end = event.start_mark.index + 1 + len(anchor)
            if text[end : end + 1] not in " \n,]}":
                raise yaml.YAMLError
        yield event


def _events(text: str, file: str) -> Iterator[Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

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
        if name != _MERGE:
            entries[name] = item
            continue
        for other in item.value if isinstance(item.value, list) else [item]:
            if not isinstance(other.value, dict):
                raise ChartError("`<<` merges mappings; give it an alias of one", item.place)
            for key, merged in other.value.items():
                entries.setdefault(key, own.get(key) or merged)
