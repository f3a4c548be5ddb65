"""Translates the tree of an expression or of statements into safe Python, and refuses what the language lacks."""

from __future__ import annotations

import ast
from collections import defaultdict
from typing import Final

from fsm_actors.chart.data import RESERVED, Field
from fsm_actors.chart.language import access, calls, functions, names, neighbours, operators, sizes
from fsm_actors.chart.language.source import Source, Writer, literal
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.errors import suggest

_LOOP: Final = "an expression cannot loop; use a rule that fires again, or a Python binding"
_REFUSALS: Final[dict[type, str]] = {
    **dict.fromkeys((ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp), _LOOP),
    ast.GeneratorExp: f"an expression cannot loop, except over nearby(...) inside {', '.join(neighbours.REDUCERS)}",
    **dict.fromkeys((ast.Import, ast.ImportFrom), "an expression cannot import; pass what it needs in `bindings`"),
    **dict.fromkeys((ast.Lambda, ast.FunctionDef), "an expression cannot define a function; pass it in `bindings`"),
    ast.NamedExpr: "`:=` is not part of expressions; assign in a statement of its own",
    ast.Delete: "`del` is not part of expressions; use `pop`, or `unset` for a field",
    ast.AnnAssign: "this is no statement; assign with `=`",
}


def _refusal(node: ast.AST) -> Refused:
    fallback = f"`{ast.unparse(node).splitlines()[0]:.40}` is not part of expressions; use a Python binding"
    return Refused(_REFUSALS.get(type(node), fallback))


class Translator(Writer):
    def whole(self, node: ast.expr) -> str:
        """Source for a text that is one expression."""
        return self.value(node).text

    def condition(self, node: ast.expr) -> str:
        """Source of which only the truth matters."""
        return self.value(node).text

    def value(self, node: ast.expr) -> Source:
        if self.variable is not None and (seen := neighbours.of_neighbour(self, node)):
            return seen
        if layer := neighbours.layer_in(self, node):
            return Source(f"{self.local('me')}._read_layer({layer!r})", "stored")
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None):
                return literal(sizes.sized(node.value))
            case ast.Name():
                return names.name(self, node)
            case ast.Attribute():
                return names.attribute(self, node)
            case ast.Call():
                return self.tallied(calls.call(self, node))
            case ast.BinOp():
                return self.tallied(operators.binary(self, node.op, self.value(node.left), self.value(node.right)))
            case ast.UnaryOp():
                return operators.unary(self, node)
            case ast.Compare():
                return operators.comparison(self, node)
            case ast.JoinedStr():
                return self.tallied(operators.f_string(self, node))
            case ast.BoolOp():
                parts = [self.value(part) for part in node.values]
                word = " and " if isinstance(node.op, ast.And) else " or "
                return Source(f"({word.join(part.text for part in parts)})", _common_kind(parts))
            case ast.IfExp():
                test, parts = self.condition(node.test), [self.value(node.body), self.value(node.orelse)]
                return Source(f"({parts[0].text} if {test} else {parts[1].text})", _common_kind(parts))
            case ast.Subscript():
                part = self._subscript(node)
                return self.tallied(part) if isinstance(node.slice, ast.Slice) else part
            case ast.List() | ast.Tuple() | ast.Set():
                brackets = {ast.List: "[]", ast.Tuple: "()", ast.Set: "{}"}[type(node)]
                return Source(brackets[0] + "".join(f"{self.value(item).text}, " for item in node.elts) + brackets[1])
            case ast.Dict() if all(node.keys):
                pairs = zip(filter(None, node.keys), node.values, strict=True)
                return Source("{" + ", ".join(f"{self.value(k).text}: {self.value(v).text}" for k, v in pairs) + "}")
        raise _refusal(node)

    def _subscript(self, node: ast.Subscript) -> Source:
        holder, index = self.value(node.value), node.slice
        if isinstance(index, ast.Slice):
            key = ":".join(self.value(end).text if end else "" for end in (index.lower, index.upper, index.step))
        else:
            key = self.value(index).text
        looked = self.source(holder.text)
        if isinstance(index, ast.Slice) or not _reads_attributes(self, node.value):
            return Source(f"({looked})[{key}]")
        held = self.sources[-1]
        test = f"{self.apply(type, looked)} is {self.helper(defaultdict)}"
        return Source(f"({self.with_sources(access.GuardedDefaultDict, held)} if {test} else {held})[{key}]")

    def block(self, body: list[ast.stmt]) -> list[str]:
        lines = []
        for statement in body:
            self.sources = []
            lines += self.statement(statement)
        return lines or ["pass"]

    def indented(self, body: list[ast.stmt]) -> list[str]:
        return [f"    {line}" for line in self.block(body)]

    def statement(self, node: ast.stmt) -> list[str]:
        match node:
            case ast.Pass():
                return []
            case ast.Expr():
                self.unused.update(_outcomes(node.value))
                source = self.value(node.value)
                if not any(map(self._acts, ast.walk(node.value))):
                    raise Refused(f"`{ast.unparse(node):.40}` does nothing; assign with `=`, or call a function")
                return [source.text]
            case ast.Assign(targets=[target]):
                return self.assign(target, self._fitted(target, node.value))
            case ast.Assign():
                held, source = self.temporary(), self.value(node.value)
                kind = "any" if source.kind in ("fresh", "lessened") else source.kind
                stores = [line for target in node.targets for line in self.assign(target, Source(held, kind))]
                return [f"{held} = {source.text}", *stores]
            case ast.AugAssign():
                return self._update(node)
            case ast.If():
                lines = [f"if {self.condition(node.test)}:", *self.indented(node.body)]
                if len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
                    first, *rest = self.statement(node.orelse[0])
                    return [*lines, f"el{first}", *rest]
                return [*lines, "else:", *self.indented(node.orelse)] if node.orelse else lines
        raise _refusal(node)

    def _acts(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return callable(self.part.spec.bindings.get(node.id))
        if not isinstance(node, ast.Call):
            return False
        if isinstance(node.func, ast.Attribute):
            return node.func.attr not in access.READING or node.func.attr == "cancel"
        word = getattr(node.func, "id", None)
        looks = word in neighbours.SEARCHES and not names.is_bound(self, word)
        return not (word in functions.FUNCTIONS or looks or neighbours.loop_in(node))

    def _fitted(self, target: ast.expr, value: ast.expr) -> Source:
        """`value`, in the form that the field keeps if it is spelt out: 0 for a float, a list for a set."""
        source, found = self.value(value), names.stored(self, target)
        if not found or not isinstance(field := found.what, Field):
            return source
        if field.kind == "set" and (isinstance(value, ast.List) or source.text == "{}"):
            return Source(self.apply(functions.set_of, source.text))
        if isinstance(value, ast.Constant) and value.value is not None:
            if field.kind == "enum" and (choice := field.check(value.value)) is not value.value:
                key = f"_c{self.part.root.index}_{found.text.replace('.', '__')}_{field.choices.index(choice)}"
                self.names[key] = choice
                return Source(key, "fresh")
            if field.kind == "float" and type(value.value) is int:
                return literal(field.check(value.value))
        return source

    def assign(self, target: ast.expr, source: Source) -> list[str]:
        if found := names.stored(self, target):
            self.value(target)  # refuses the whole of a chart's data
            return [f"{found.text} = {self.kept(source, found.what.kind if isinstance(found.what, Field) else 'any')}"]
        if layer := neighbours.layer_in(self, target):
            return [f"{self.local('me')}._write_layer({layer!r}, {source.text})"]
        match target:
            case ast.Tuple() | ast.List() if target.elts:
                held = [self.temporary() for _ in target.elts]
                unpack = f"{', '.join(held)}, = {self.apply(sizes.items_of, self.source(source.text))}"
                stores = [self.assign(item, Source(name)) for item, name in zip(target.elts, held, strict=True)]
                return [unpack, *(line for lines in stores for line in lines)]
            case ast.Attribute() if names.is_of_me(target, "mode"):
                return [f"{self.local('me')}.mode = {self.kept(source)}"]
            case ast.Attribute() if names.is_name(target.value, "me"):
                raise Refused(f"`me.{target.attr}` cannot be assigned; of `me`, only `mode` can")
            case ast.Attribute():
                name, value = names.check_attribute(target.attr), self.inserted(source, target)
                return [f"{calls.place(self, target.value)}.set_attribute({name!r}, {value})"]
            case ast.Subscript() if not isinstance(target.slice, ast.Slice):
                place, key = calls.place(self, target.value), self.inserted(self.value(target.slice), target)
                return [f"{place}.set_item({key}, {self.inserted(source, target)})"]
            case ast.Name(id=word) if word not in RESERVED:
                advice = suggest(word, self.part.schema.fields, "declare it in `data`")
                raise Refused(f"there is no data field {word!r}{advice}")
        raise Refused(f"{ast.unparse(target)!r:.60} cannot be assigned; only fields, `me.mode` and `me.shared` can")

    def _update(self, node: ast.AugAssign) -> list[str]:
        """`a += b` is `a = a + b`: it changes no container in place, and finds its place once."""
        target = node.target
        of_me = names.is_of_me(target, "mode") or neighbours.layer_in(self, target)
        if isinstance(target, ast.Name) or of_me or names.stored(self, target):
            if not names.stored(self, target):
                self.assign(target, literal(None))  # which raises the right error
            return self.assign(target, operators.binary(self, node.op, self.value(target), self.value(node.value)))
        self.assign(target, literal(None))
        place, key = self.temporary(), self.temporary()
        lines = [f"{place} = {calls.place(self, target.value)}"]
        if isinstance(target, ast.Attribute):
            way, old = "attribute", self.apply(access.attribute, f"{place}.value", key)
            lines.append(f"{key} = {target.attr!r}")
        else:
            way, old = "item", f"{place}.changing()[{key}]"
            lines.append(f"{key} = {self.value(target.slice).text}")
        new = operators.binary(self, node.op, Source(old), self.value(node.value))
        return [*lines, f"{place}.set_{way}({key}, {self.inserted(new, target)})"]


def _reads_attributes(writer: Writer, node: ast.expr) -> bool:
    """Whether `node` may give a container that lies inside an object or an event, and so is no copy."""
    attributes = (part for part in ast.walk(node) if isinstance(part, ast.Attribute))
    return any(not names.stored(writer, part) and not names.is_name(part.value, "me") for part in attributes)


def _outcomes(node: ast.expr) -> list[ast.expr]:
    """The nodes that may give `node` its value."""
    if isinstance(node, ast.BoolOp | ast.IfExp):
        parts = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
        return [outcome for part in parts for outcome in _outcomes(part)]
    return [node]


def _common_kind(parts: list[Source]) -> str:
    kinds = {part.kind for part in parts}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds == {"float", "small"}:
        return "small"
    return "number" if all(part.numeric for part in parts) else "any"
