"""Making users' text safe to show: no character of it can steer a terminal or hide its neighbours."""

from __future__ import annotations

import re

# Controls, line and paragraph separators, overrides of direction, lone surrogates, and what XML forbids.
_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: object, *, lines: bool = False) -> str:
    """`text` with each control character spelt out as in Python. With `lines`, line feeds stay."""
    return _HIDDEN.sub(lambda found: "\n" if lines and found[0] == "\n" else ascii(found[0])[1:-1], str(text))


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def plural(count: int, noun: str) -> str:
    """`1 actor`, `1,200 actors`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float) -> str:
    """A float to six digits, or whole if that is clearer than an exponent."""
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:,.6g}"
