"""A quick look for too much nesting in a large file, before a parser spends seconds on all that comes first.

The readers hold the limit exactly, so this may miss a case, but it must refuse nothing that they take. It does no
work in Python for each token. Text and comments are taken out, and the rest is cut down to an **outline**: `[` and
`]` for each level, the ends of lines, and one mark for each key that tells how deep its value may go. The levels that
are open at the deepest point are then judged by their marks.
"""

from __future__ import annotations

import re
from array import array
from itertools import accumulate, compress, islice
from operator import indexOf
from typing import Final

from fsm_actors import limits
from fsm_actors.chart.formats.items import DEEPEST, too_deep
from fsm_actors.errors import Where

SMALL: Final = 32 * 1024
"""Characters that any parser reads in well under a second."""

_STATES, _VALUE, _FIELDS, _MERGED = b"\1", b"\2", b"\3", b"\4"
_MARKS: Final = {
    b"states": _STATES,
    b"meta": _VALUE,
    **dict.fromkeys((b"data", b"set", b"params"), _FIELDS),
    b"<<": _MERGED,
}
_ROOM: Final = {_VALUE: 0, _FIELDS: 1}  # levels beside those of the value itself
_MOST_ROOM: Final = 8  # after any other key, as from a state down to the rules of its tasks
_SQUARE: Final = bytes.maketrans(b"{}", b"[]")
_STEPS: Final = bytes({ord("["): 1, ord("]"): 255}.get(byte, 0) for byte in range(256))
_OUTLINE: Final = b"[]{}\n\1\2\3\4"

_TOML_TEXT: Final = re.compile(
    rb"""(?:[^"'#]++|"[^\n\[\]{}"\\.]++"|'[^\n\[\]{}'.]++')*+"""
    rb'''("""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    rb"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*+|\Z)"""
)
_XML_TEXT: Final = re.compile(rb"<(?:!--[\s\S]*?(?:-->|\Z)|!\[CDATA\[[\s\S]*?(?:]]>|\Z)|\?[\s\S]*?(?:\?>|\Z))")
# What is harmless is kept, up to a sign. The text that this sign begins is dropped, or given if it may span lines.
_YAML_TEXT: Final = re.compile(
    rb"""
    ( (?: [^"'\#|>]++ | "[^"'\\\n\[\]{}\#]*+"(?=[:,\]}\n]) | '[^"'\n\[\]{}\#]*+'(?=[:,\]}\n]) )*+ ["'\#|>]? )
    (?: (?<=\s\#) .*+
      | (?<=[\s\[{,:]") [^"\\\n]*+" ENDS | (?<=[\s\[{,:]') [^'\n]*+' ENDS
      | ( (?<=[\s\[{,:]") (?:[^"\\]++|\\[\s\S])*+" ENDS | (?<=[\s\[{,:]') (?:[^']++|'')*+' ENDS
        | (?<=\s[|>]) [-+0-9]{0,2} (?:[ \t]++\#.*+)? [ \t]*+ (?:\n[ ]*+(?=\n))*+
          \n ([ ]++) .*+ (?: \n\3.*+ | \n[ ]*+(?=\n) )*+
        )
    )?
    """.replace(b"ENDS", rb"(?=[ \t]*+[:,\]}\#\n])"),
    re.VERBOSE,
)
_SIGNS: Final = rb"(?:[-?] ++)*+"
_KEY: Final = rb"(?:[^\s\[\]{}|>:][^\n:\[{]*+:(?=\s))"
_PROPERTIES: Final = rb"(?: *+[&!]\S*+)*+"
_HEAD: Final = re.compile(rb"(?:--- ++)?( *+)(%s)%s *+(%s?)%s *+" % (_SIGNS, _PROPERTIES, _KEY, _PROPERTIES))
_FILLED: Final = re.compile(rb"\n(?!---\s|%) *+\S")
_INDENTED: Final = re.compile(rb"\n([ ?-]{%d}[ ?-]*+)[^\s#]" % (limits.NESTING - 1))


def check_json(text: str, file: str) -> None:
    if len(text) > SMALL:
        content = _encoded(text)
        if b"\\" in content:
            content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
        for key, mark in _MARKS.items():
            content = content.replace(b'"%s"' % key, mark)
        pieces = _only(content, _OUTLINE + b'"').replace(b'""', b"").split(b'"')
        _check_outline(b"".join(pieces[::2]), file)


def check_toml(text: str, file: str) -> None:
    if len(text) <= SMALL:
        return
    content = _encoded(text)
    if any(sign in content for sign in (b'"', b"'", b"#")):
        content = _TOML_TEXT.sub(lambda found: content[found.start() : found.start(1)] + _blank(found[1]), content)
    content = _marked(content)
    _check_outline(_only(content, _OUTLINE), file)
    dots = _only(content, b".,=\n\1\2\3")  # a dotted key opens a level for each of its parts
    for found in islice(re.finditer(rb"\.[.\1-\3]{%d,}+" % (limits.NESTING - 1), dots), 100):
        start = found.start() - (dots[found.start() - 1] in b"\1\2\3")
        if _is_too_deep(dots[start : found.end()].replace(b".", b"[")):
            raise too_deep(Where(file, dots.count(b"\n", 0, start) + 1))


def check_xml(text: str, file: str) -> None:
    if len(text) <= SMALL:
        return
    content = _XML_TEXT.sub(lambda found: _blank(found[0]), _encoded(text))
    content = content.replace(b"</", b"\5").replace(b"/>", b"\5")  # one in a value can only hide a level
    content = content.replace(b"<state", b"\1<").replace(b"<parallel", b"\1<")
    outline = _only(content, b"<\5\1\n").translate(bytes.maketrans(b"<\5", b"[]"))
    if opened := _deepest(outline):
        way = _way(outline, opened)
        if len(opened) > 2 * limits.NESTING or way.startswith(b"[" + b"\1[" * (limits.NESTING + 1)):
            raise too_deep(Where(file, outline.count(b"\n", 0, opened[-1]) + 1))


def check_yaml(text: str, file: str) -> None:
    """Brackets and dashes count only if each line above them in the indentation holds a key or dashes and no text."""
    if len(text) <= SMALL:
        return
    content = _without_yaml_text(_marked(b"\n" + _encoded(text) + b"\n"))
    outline = _only(content, _OUTLINE)
    opened, inside = _deepest(outline, least=1), 0
    while inside < len(opened):  # the first brackets may be plain text that never closes them
        number = outline.count(b"\n", 0, opened[inside])
        start = _start_of_line(content, number)
        if (above := _block_way(content, start, flow=True)) is not None:
            if _is_too_deep(above + b"[" + _way(outline, opened[inside:]).partition(b"[")[2]):
                raise too_deep(Where(file, outline.count(b"\n", 0, opened[-1])))
            break
        inside += 1 if inside < 3 else len(opened)
    if b" " * 20 in content or b"- - " in content or b"? ? " in content:
        found = max(_INDENTED.finditer(content), key=lambda line: line.end() - line.start(), default=None)
        if found and _is_too_deep(_block_way(content, found.start() + 1, flow=False) or b""):
            raise too_deep(Where(file, content.count(b"\n", 0, found.end())))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _blank(text: bytes) -> bytes:
    return b"\n" * text.count(b"\n")


def _without_yaml_text(content: bytes) -> bytes:
    """Of a text that could mislead, its first sign and its ends of lines are left, and of a comment nothing."""
    pieces = _YAML_TEXT.split(content)
    for at in compress(range(2, len(pieces), 4), pieces[2::4]):
        text, is_block = pieces[at], pieces[at + 1]
        if not is_block and text[-2] in b" \t\n[{,:" and b"\n" in text:
            del pieces[at:]  # an apostrophe in plain text, and then a quote that opens? Only a parser can tell.
            break
        pieces[at : at + 2] = _blank(text), b""
    return b"".join(filter(None, pieces)).replace(b"#", b"") + b"\n"


def _marked(content: bytes) -> bytes:
    """A mark where there is no such key is harmless: the key that does hold a deep value comes later."""
    for key, mark in _MARKS.items():
        content = content.replace(key, mark)
    return content


def _only(content: bytes, wanted: bytes) -> bytes:
    return content.translate(_SQUARE, bytes(set(range(256)) - set(wanted)))


def _check_outline(outline: bytes, file: str) -> None:
    if (opened := _deepest(outline)) and _is_too_deep(_way(outline, opened)):
        raise too_deep(Where(file, outline.count(b"\n", 0, opened[-1]) + 1))


def _deepest(outline: bytes, least: int = limits.NESTING) -> list[int]:
    """Where the levels begin that are open at the deepest point, outermost first; none if there are too few."""
    best, depth, peak, size = 0, 0, 0, 1 << 14
    steps = outline.translate(_STEPS)
    for start in range(0, len(steps), size):
        part = steps[start : start + size]
        flat = part.replace(b"\0", b"")
        if depth + 2 + flat.replace(b"\1\xff", b"").replace(b"\1\xff", b"").count(1) > best:
            depths = list(accumulate(array("b", part), initial=depth))
            if (most := min(max(depths), DEEPEST + 1)) > best:
                best, peak = most, start + depths.index(most) - 1
        if best > DEEPEST:
            break
        depth = max(0, depth + 2 * flat.count(1) - len(flat))
    if best < least:
        return []
    opened, back = [], peak + 1
    heights = accumulate(array("b", steps[peak::-1]))
    for level in range(1, best + 1):
        try:
            back -= indexOf(heights, level) + 1
        except ValueError:
            break
        opened.append(back)
    return opened[::-1]


def _way(outline: bytes, opened: list[int]) -> bytes:
    """The open levels, each after the mark of its key if it has one."""
    keys = (outline[max(0, at - 100) : at].rstrip(b"\n")[-1:].strip(b"[]") for at in opened)
    return b"".join(key + b"[" for key in keys)


def _is_too_deep(way: bytes) -> bool:
    if way.count(b"[") > DEEPEST or re.search(rb"(?:\x01\[[\x01-\x04]?\[){%d}" % (limits.NESTING + 1), way):
        return True
    inner = re.split(rb"([\x01-\x04])", way)
    return len(inner[-1]) > limits.NESTING + _ROOM.get(inner[-2] if len(inner) > 1 else b"", _MOST_ROOM)


def _start_of_line(content: bytes, number: int) -> int:
    start, size = 0, 1 << 14
    while (count := content.count(b"\n", start, start + size)) < number:
        start, number = start + size, number - count
    for _ in range(number):
        start = content.index(b"\n", start) + 1
    return start


def _block_way(content: bytes, start: int, *, flow: bool) -> bytes | None:
    """The levels of block style that are open in the line at `start`, or None if that line may lie inside a text."""
    way, head = b"", _head(content, start)
    if flow and content[head.end()] not in b"[{":
        return None
    for _ in range(DEEPEST + 1):
        mark = head[3].rstrip(b":").strip(b"\"' ")
        way = b"[" * (len(head[2].split()) + bool(head[3])) + (mark if mark in _MARKS.values() else b"") + way
        outer = _outer_line(content, head)
        first = _FILLED.search(content, content.index(b"\n", outer.end()) if outer else 0)
        if (
            first
            and first.end() <= head.start() + len(head[1])
            and not any(_head(content, first.start() + 1).group(2, 3))
        ):
            return None  # the first line at this level is a text or an open bracket, which the others continue
        if outer is None:
            break
        column = len(outer[1]) + len(outer[2])
        if outer[2] and outer[3] and len(head[1]) <= column and not (len(head[1]) == column and head[2][:1] == b"-"):
            way = b"[" * len(outer[2].split()) + way  # its key is a sibling
            outer = _HEAD.match(content, outer.start(), outer.start() + len(outer[1])) or outer
        elif content[outer.end()] != ord("\n"):
            return None
        head = outer
    return way


def _head(content: bytes, start: int) -> re.Match[bytes]:
    """What a line begins with: its indentation, its dashes and its key. Each may be empty."""
    found = _HEAD.match(content, start)
    assert found is not None
    return found


def _outer_line(content: bytes, head: re.Match[bytes]) -> re.Match[bytes] | None:
    """The head of the line that this one stands under. The dashes of a list may be indented as far as its key."""
    indent = len(head[1])
    dashed = head[2].startswith(b"-")
    if indent == 0 and not dashed:
        return None
    shapes = [rb" {0,%d}[^ \n]" % (indent - 1)] if indent else []
    shapes += [rb" {%d}(?!-\s)[^ \n]" % indent] if dashed else []
    line = re.compile(rb"(?s).*\n(?=%s)" % b"|".join(shapes))
    found = line.match(content, 0, head.start())  # the last one, since the dot is greedy
    return found and _head(content, found.end())
