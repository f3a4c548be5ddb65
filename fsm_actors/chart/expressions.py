"""The expression language: a checked subset of Python."""

from __future__ import annotations

import ast
from itertools import accumulate

from fsm_actors import limits
from fsm_actors.chart.language.source import FEW, TALLY
from fsm_actors.chart.language.syntax import QUOTED, ConditionInliner, Refused, parse
from fsm_actors.chart.language.translator import Translator
from fsm_actors.chart.model import Expression, Part
from fsm_actors.chart.spec import Code
from fsm_actors.errors import ChartError, DataError


def check_expression(code: Code, part: Part, *, value: bool) -> Expression:
    """Checks the text of `code`: an expression if it must give a `value`, else statements. Raises `ChartError`."""
    text = str(code.body)
    inliner = ConditionInliner(part)
    writer: Translator = getattr(code.body, "translator", Translator)(part)  # an importer's text has its own dialect
    try:
        tree = inliner.inline(parse(text, value=value))
        python = "\n".join(writer.block(tree.body)) if isinstance(tree, ast.Module) else writer.whole(tree)
        first = dict.fromkeys(writer.optional, "None") | ({TALLY: "[0]"} if writer.made > FEW else {})
        if isinstance(tree, ast.Module):
            python = "".join(f"{name} = {start}\n" for name, start in first.items()) + python
        elif first:
            python = f"({''.join(f'{name} := {start}, ' for name, start in first.items())}{python})[-1]"
        if inliner.deepest > limits.NESTING // 4:
            _check_depth(python)
    except (Refused, DataError) as refusal:
        shown = " ".join(text[:200].split())
        shown = shown if len(shown) <= 70 else f"{shown[:67]}..."
        raise ChartError(f"in {shown!r}: {refusal}", code.where) from None
    return Expression(tree, python, writer.names, frozenset(writer.uses), tuple(dict.fromkeys(writer.states)))


def _check_depth(python: str) -> None:
    """The checks add brackets, and Python takes 200 at most. This leaves room for the code around them."""
    bare = QUOTED.sub("", python)
    if max(accumulate((sign in "([{") - (sign in ")]}") for sign in bare)) > 140:
        raise Refused("it is nested too deeply; split it")
