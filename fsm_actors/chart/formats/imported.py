"""What the readers of SCXML and XState share."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Container, Mapping
from typing import Any

from fsm_actors.chart.data import RESERVED
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.spec import StateSpec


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


def done_test(state: StateSpec) -> str:
    """An expression for whether the active child of `state` is final, or all its regions are done."""
    children = [child for child in state.children.values() if not child.history]
    if state.parallel:
        return " and ".join(map(done_test, children))
    finals = [f"me.is_in({'/' + child.path!r})" for child in children if child.final]
    return f"({' or '.join(finals) or False})"
