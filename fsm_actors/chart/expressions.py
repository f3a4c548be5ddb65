"""The expression language: a checked subset of Python."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from fsm_actors.chart.model import Part
from fsm_actors.chart.spec import Code


class Expression(NamedTuple):
    """A checked expression or statement, ready to be written into generated code."""

    tree: ast.expr | ast.Module
    """What the user wrote, with named conditions filled in and no guards added: for lint and for swarms."""
    python: str
    """Safe source: one expression on one line, or unindented lines of statements.

    It reads the locals `me`, `data`, `event` and `dt`, may use locals that start with `_t`, and takes
    every other name from `names`.
    """
    names: dict[str, Any]
    """Its globals. Each starts with `_` and means one object throughout a chart, includes too."""
    uses: frozenset[str]
    """Which of `me`, `data`, `event` and `dt` the source reads. Without `me` it cannot emit, move or send."""
    states: tuple[str, ...]
    """The references to states that it spells out, as in `is_in('legs')`."""


def check_expression(code: Code, part: Part, *, value: bool) -> Expression:
    """Checks the text of `code`: an expression if it must give a `value`, else statements. Raises `ChartError`."""
    raise NotImplementedError
