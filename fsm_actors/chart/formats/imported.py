"""What the importers of SCXML and XState share."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Container, Mapping
from typing import Any, Self

from fsm_actors.chart.data import RESERVED
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.language.translator import Translator
from fsm_actors.chart.spec import StateSpec


class Text(str):
    """An expression or a name that an importer has generated.

    `shown` is how diagrams and messages show it, and is empty if they leave it out. `written` is what the file has in
    its place, which the export to XState writes back.
    """

    translator = Translator
    shown: str
    written: Any

    def __new__(cls, text: str, shown: str = "", written: Any = None) -> Self:
        made = super().__new__(cls, text)
        made.shown, made.written = shown, written
        return made

    def strip(self, chars: str | None = None, /) -> Self:
        """An action's label is its stripped text, which must keep these attributes."""
        return type(self)(super().strip(chars), self.shown, self.written)


def nearest_name(name: str, *taken: Container[str]) -> str:
    """The name most like `name` that an expression can spell, and that none of `taken` holds."""
    ours = "".join(sign if f"a{sign}".isidentifier() else "_" for sign in unicodedata.normalize("NFKC", name))
    ours = ours.lstrip("_")
    ours = ours if ours.isidentifier() else f"v{ours}"
    while keyword.iskeyword(ours) or any(ours in names for names in (RESERVED, *taken)):
        ours += "_"
    return ours


def data_for(chart: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values for the fields of an invoked chart, whose import may have renamed them. Others are ignored."""
    fields = model_of(chart).schema.fields
    data = {name: value for name, value in given.items() if name in fields}
    for name, value in given.items():
        if name not in fields and (ours := nearest_name(str(name), data)) in fields:
            data[ours] = value
    return data


def javascript_order(key: str) -> int:
    """Sorts an object's keys as JavaScript does: array indexes in rising order, then the others as they came."""
    return min(int(key), 2**32 - 1) if re.fullmatch("0|[1-9][0-9]{0,9}", key) else 2**32 - 1


def done_test(state: StateSpec) -> str:
    """An expression for whether the active child of `state` is final, or all its regions are done."""
    children = [child for child in state.children.values() if not child.history]
    if state.parallel:
        return " and ".join(map(done_test, children))
    finals = [f"me.is_in({'/' + child.path!r})" for child in children if child.final]
    return f"({' or '.join(finals) or False})"
