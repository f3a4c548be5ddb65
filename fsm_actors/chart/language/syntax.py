"""From text to a tree of bounded size, with the named conditions filled in."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from typing import Any

from fsm_actors import limits
from fsm_actors.chart.model import Part


class Refused(Exception):
    """What is wrong with an expression. `check_expression` adds its place."""


QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?""")  # an unclosed one ends with its line
_HINTS = (
    (r"&&", "write `and`"),
    (r"\|\|", "write `or`"),
    (r"===|!==", "write `==` or `!=`"),
    (r"!(?!=)", "write `not`"),
    (r"\b\d+(ms|s|min|h)\b", "in an expression a duration is a number of seconds"),
    (r"\+\+|--", "write `+= 1` or `-= 1`"),
    (r"[‘’“”]", "use straight quotes"),
    (r"[–—−]", "use a plain minus sign"),
    ("\u00a0", "replace the no-break spaces with plain ones"),
    (r"\([^)]*$", "inside YAML's {...} or [...], put quotes around an expression that has a comma"),
)
_HINTS_FOR_VALUES = (
    (r"(?<![=!<>])=(?!=)", "a value is wanted here; compare with `==`, and assign in `do`"),
    (r";", "a value is wanted here; join tests with `and`, and put statements in `do`"),
)
_HINTS_FOR_STATEMENTS = (
    (
        r"[;:][ \t]*if\b|\S[ \t]*\b(elif\b|else[ \t]*:)",
        "`if`, `elif` and `else` must each begin a line; write the statements on separate lines (in YAML, under `|`)",
    ),
)


def parse(text: str, *, value: bool) -> ast.expr | ast.Module:
    if len(text) > limits.EXPRESSION_LENGTH:
        raise Refused(f"it is longer than {limits.EXPRESSION_LENGTH:,} characters; split it, or use a Python binding")
    text = textwrap.dedent(text).strip()
    if not text:
        raise Refused("it is empty; write an expression, or leave the key out")
    try:
        with warnings.catch_warnings(action="ignore"):
            if value:
                return ast.parse(f"({text}\n)" if "\n" in text else text, mode="eval").body
            return ast.parse(text)
    except SyntaxError as error:
        code, known = QUOTED.sub("''", text), (*_HINTS, *(_HINTS_FOR_VALUES if value else _HINTS_FOR_STATEMENTS))
        hints = [hint for pattern, hint in known if re.search(pattern, code)]
        cause = re.split(r"\. |;| \(detected", error.msg)[0]
        raise Refused(f"{cause}; {hints[0] if hints else 'write it as in Python'}") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except ValueError:
        raise Refused("it holds a character that is not text; remove it") from None


def _too_deep() -> Refused:
    return Refused(f"it is nested more than {limits.NESTING} deep; split it")


class ConditionInliner:
    """Replaces the names of conditions with their trees, and counts what comes of it."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.terms = 0
        self.deepest = 0
        self.inside: list[str] = []

    def inline(self, node: Any, depth: int = 0) -> Any:
        self.terms += 1
        self.deepest = max(self.deepest, depth)
        if self.terms > limits.EXPRESSION_TERMS:
            raise Refused(f"it has more than {limits.EXPRESSION_TERMS:,} terms, its conditions included; simplify it")
        if depth > limits.NESTING:
            raise _too_deep()
        if isinstance(node, ast.Name):
            return self._condition(node.id, depth) if self._is_condition(node) else node
        if isinstance(node, ast.Call) and self._is_condition(node.func):
            raise Refused(f"{ast.unparse(node.func)!r} is a condition; use it without brackets")
        for name, child in ast.iter_fields(node):
            if isinstance(child, list):
                child[:] = [self.inline(item, depth + 1) if isinstance(item, _TERMS) else item for item in child]
            elif isinstance(child, _TERMS):
                setattr(node, name, self.inline(child, depth + 1))
        return node

    def _is_condition(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load):
            return False
        return node.id in self.part.spec.conditions and node.id not in self.part.schema.fields

    def _condition(self, name: str, depth: int) -> Any:
        body = self.part.spec.conditions[name].body
        if name in self.inside:
            if name in self.part.spec.bindings and name == self.inside[-1]:  # as in `ready: ready and ammo > 0`
                return ast.Name(name, ast.Load())
            circle = " -> ".join([*self.inside[self.inside.index(name) :], name])
            raise Refused(f"the conditions {circle} go round in a circle; break it")
        if not isinstance(body, str):
            raise Refused(f"the condition {name!r} must be text; give functions in `bindings`")
        try:
            tree = parse(body, value=True)
        except Refused as refusal:
            raise Refused(f"the condition {name!r} is faulty: {refusal}") from None
        self.inside.append(name)
        tree = self.inline(tree, depth + 1)
        self.inside.pop()
        return tree


_TERMS = (ast.expr, ast.stmt, ast.keyword, ast.comprehension)
