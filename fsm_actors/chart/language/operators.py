"""Arithmetic, comparisons and f-strings.

What is known at load decides how much is checked at run time. With a number on one side `+` cannot join
sequences, and with a float `*` cannot repeat one, so these are written plainly. Otherwise a test of the type
stands inline, and only what is no number pays for a call. Each operand is written once, and runs once.
"""

from __future__ import annotations

import ast
import re
from typing import Final

from fsm_actors.chart.data import Field
from fsm_actors.chart.language import names, sizes
from fsm_actors.chart.language.source import Source, Writer, literal_texts
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.errors import warn

_SIGNS: Final[dict[type, str]] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitOr: "|",
    ast.BitAnd: "&",
    ast.BitXor: "^",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.Invert: "~",
}
_LAYOUT: Final = re.compile(r"(.?[<>=^])?[-+ ]?z?#?0?[0-9]{0,2}[,_]?(\.[0-9]{1,2})?[bdeEfFgGosxX%]?")


def binary(writer: Writer, operator: ast.operator, left: Source, right: Source) -> Source:
    sign = _SIGNS.get(type(operator))
    if sign is None:
        raise Refused("`@` is not part of expressions; use a Python binding")
    if sign == "*" and "dt" in (left.text, right.text):
        left, right = _as_float(left), _as_float(right)
    plain = f"({left.text} {sign} {right.text})"
    kinds = {left.kind, right.kind}
    if sign == "*" or (sign in "+-|&^" and not (left.numeric or right.numeric)):  # these may give their members
        writer.sources += (side.text for side in (left, right) if side.kind == "stored")
    number = "float" if "float" in kinds else "number"
    if sign == "/":
        return Source(plain, "float")
    if sign in ("+", "-"):
        if "small" in kinds and kinds <= {"small", "stored", "stepped", "given"}:
            return Source(plain, "stepped")
        if sign == "-" and left.kind == "stored" and right.kind == "given":
            return Source(plain, "lessened")
    if sign in ("+", "-", "|", "^", "&"):
        if left.numeric or right.numeric:
            return Source(plain, number)
        return Source(plain) if sign in ("-", "&") else Source(writer.number_or(sizes.sized, plain), "any", plain)
    if sign == "*":
        return Source(plain, "float") if "float" in kinds else _product(writer, left, right)
    if sign == "%":
        if left.kind == "text":
            raise Refused("`%` does not format text in an expression; use an f-string")
        dividend = left.text if left.numeric else writer.number_or(sizes.dividend, left.text)
        return Source(f"({dividend} % {right.text})", "small" if right.kind == "small" else number)
    if sign == "**" and right.text.isdigit():
        held = writer.temporary()
        slow = writer.apply(sizes.power, held, right.text)
        return Source(f"({held} ** {right.text} if {writer.is_float(f'{held} := {left.text}')} else {slow})", "small")
    if sign in ("**", "<<"):
        return Source(writer.apply(sizes.power if sign == "**" else sizes.shift, left.text, right.text), "small")
    return Source(plain, number)


def _as_float(side: Source) -> Source:
    """A whole number that is spelt out, as the same float. Python is twice as quick if both sides are floats."""
    return side._replace(text=f"{side.text}.0") if side.text.isdigit() and len(side.text) < 8 else side


def _is_float_field(writer: Writer, node: ast.expr) -> bool:
    found = names.stored(writer, node)
    return found is not None and isinstance(found.what, Field) and found.what.kind == "float"


def _product(writer: Writer, left: Source, right: Source) -> Source:
    one, other = writer.temporary(), writer.temporary()
    if right.text.isdigit() or left.text.isdigit():
        factor, rest = (right, left) if right.text.isdigit() else (left, right)
        if rest.numeric:
            return Source(f"({rest.text} * {factor.text})", "number")
        test, other = writer.is_number(f"{one} := {rest.text}"), factor.text
    else:
        test = f"({writer.is_float(f'{one} := {left.text}')}) | ({writer.is_float(f'{other} := {right.text}')})"
    text = f"({one} * {other} if {test} else {writer.apply(sizes.multiply, one, other)})"
    return Source(text, "number" if left.numeric and right.numeric else "any")


def unary(writer: Writer, node: ast.UnaryOp) -> Source:
    operand = writer.value(node.operand)
    if isinstance(node.op, ast.Not):
        return Source(f"(not {operand.text})", "small")
    kind = operand.kind if operand.kind in ("float", "small") else "number"
    return Source(f"({_SIGNS[type(node.op)]}{operand.text})", kind)


def comparison(writer: Writer, node: ast.Compare) -> Source:
    """A chain of comparisons. An ordering with None on either side is false."""
    terms = [node.left, *node.comparators]
    operands = [writer.value(term) for term in terms]
    if isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE) and _is_float_field(writer, node.left):
        operands[1] = _as_float(operands[1]) if len(operands) == 2 else operands[1]
    tests: list[str] = []
    left = operands[0].text
    for index, operator in enumerate(node.ops):
        sign, sides = _SIGNS[type(operator)], [left, operands[index + 1].text]
        pair = operands[index : index + 2]
        if sign in ("is", "is not") and not any(side.text in ("None", "True", "False") for side in pair):
            raise Refused("`is` goes with None, True or False; compare other values with `==`")
        if sign in ("==", "!=", "in", "not in"):
            _check_choices(writer, terms[index], terms[index + 1], alone=sign in ("==", "!="))
        ordering = sign[0] in "<>"
        nullable = [ordering and not side.numeric and side.kind != "text" for side in pair]
        for side in (0, 1):
            reused = side == 1 and index + 1 < len(node.ops)
            runs_first = side == 0 and nullable[1] and "(" in left
            literal = sign.startswith("is") and pair[side].kind not in ("none", "stored", "given")  # Python warns
            if nullable[side] or reused or runs_first or literal:
                held = writer.temporary()
                sides[side] = f"({held} := {sides[side]})"
                if nullable[side] or runs_first:
                    tests.append(f"{sides[side]} is not None")
                    sides[side] = held
                if reused:
                    left = held
        tests.append(f"{sides[0]} {sign} {sides[1]}")
    return Source(f"({' and '.join(tests)})", "small")


def _check_choices(writer: Writer, left: ast.expr, right: ast.expr, *, alone: bool) -> None:
    """Refuses a comparison of an enum field with a text that it can never hold, and warns of one that never equals."""
    if not alone and isinstance(right, ast.Constant):
        return
    for field, other in ((left, right), (right, left)) if alone else ((left, right),):
        if (found := names.stored(writer, field)) and isinstance(found.what, Field) and found.what.kind == "enum":
            for text in literal_texts(other):
                if (member := found.what.check(text)) != text:
                    name = ast.unparse(field)
                    advice = f"write {member.value!r}" if str in type(member).__mro__ else "make the class a StrEnum"
                    warn(
                        f"{name!r} holds a member of {type(member).__name__}, which never equals the text {text!r}; "
                        f"compare `{name}.name` with {member.name!r}, or {advice}"
                    )


def f_string(writer: Writer, node: ast.JoinedStr) -> Source:
    pieces = []
    for piece in node.values:
        if not isinstance(piece, ast.FormattedValue):
            pieces.append(writer.value(piece).text)
            continue
        parts = piece.format_spec.values if isinstance(piece.format_spec, ast.JoinedStr) else []
        layout = "".join(str(part.value) if isinstance(part, ast.Constant) else "{...}" for part in parts)
        if not _LAYOUT.fullmatch(layout):
            raise Refused(f"{layout!r:.40} is no format here; spell it out, as in `>8.2f`, with widths below 100")
        conversion = chr(piece.conversion) if piece.conversion > 0 else ""
        pieces.append(writer.apply(sizes.formatted, writer.value(piece.value).text, repr(conversion), repr(layout)))
    return Source(writer.apply(sizes.joined, "''", f"[{', '.join(pieces)}]"), "text")
