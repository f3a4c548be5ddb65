"""Parsing the common ECMAScript expressions into trees of ours. `dialect` says what those then mean."""

from __future__ import annotations

import ast
import inspect
import keyword
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.chart.formats.scxml import library, values
from fsm_actors.errors import DataError, suggest

_TOKEN: Final = re.compile(
    r"""\s++|//[^\n]*+|/\*[\s\S]*?\*/|("(?:[^"\\]++|\\[\s\S])*+"|'(?:[^'\\]++|\\[\s\S])*+'|0[xX][0-9a-fA-F]++"""
    r"|(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|[\w$]++|[=!]==?|&&|\|\||\?\?|\+\+|--|=>"
    r"|(?:\*\*|<<|>>>?|[-+*/%&|^<>])=?|\S)"
)
_ESCAPE: Final = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{(?:10|0?[0-9a-fA-F])?[0-9a-fA-F]{1,4}\}|[\s\S])")
_ESCAPES: Final = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_LEVELS: Final[list[dict[str, Any]]] = [
    {"||": ast.Or},
    {"&&": ast.And},
    {"|": ast.BitOr},
    {"^": ast.BitXor},
    {"&": ast.BitAnd},
    {"==": ast.Eq, "!=": ast.NotEq, "===": ast.Is, "!==": ast.IsNot},
    {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE, "in": ast.In, "instanceof": None},
    {"<<": ast.LShift, ">>": ast.RShift},
    {"+": ast.Add, "-": ast.Sub},
    {"*": ast.Mult, "/": ast.Div, "%": ast.Mod},
    {"**": ast.Pow},
]
BINARY: Final = {sign: (level, kind) for level, signs in enumerate(_LEVELS) for sign, kind in signs.items()}
_UNARY: Final = {"!": ast.Not, "-": ast.USub, "+": ast.UAdd}
_CONSTANTS: Final[dict[str, Any]] = {
    "true": True,
    "false": False,
    "null": None,
    "undefined": None,
    "Infinity": math.inf,
    "Math.PI": math.pi,
    "Math.E": math.e,
}
_JEXL: Final = {"and": "&&", "or": "||", "not": "!", "eq": "==", "ne": "!="}
_JEXL_ORDER: Final = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_EVENT: Final = {"name": "event.type", "data": "event.data", "invokeid": "js.origin(event)"}
_METHODS: Final = {**library.METHODS, **library.CHANGING}
_LOGS: Final = {"console.log": "info", "console.info": "info", "console.warn": "warning", "console.error": "error"}
_REFUSED: Final = {
    "=": "compare with ==, and assign with <assign>",
    "/": "for a regular expression, call a Python binding",
    **dict.fromkeys(("++", "--"), "make it a statement of its own in a <script>"),
    "??": "use || or ?:",
    "`": "join the pieces with +",
    **dict.fromkeys(("function", "=>", "return", "class"), "a chart defines no functions; pass them in `bindings`"),
    **dict.fromkeys(("for", "while", "do"), "loop with <foreach>, or in a Python binding"),
    **dict.fromkeys(("Date", "setTimeout", "setInterval"), "to wait, use <send> with a `delay`"),
}
_KEYWORDS: Final = ("switch", "try", "throw", "else", "_ioprocessors", "_x")


class Scope(NamedTuple):
    """What the expressions of one document can name."""

    name: str
    language: str
    fields: Mapping[str, str]  # from the document's names to ours
    bindings: Mapping[str, Any]
    path_of: Callable[[str], str]


class Unbound(DataError):
    """The document uses a name that only its host can provide."""


def translate(text: str, scope: Scope, *, location: bool = False) -> str:
    """Raises `DataError` for what is not supported, or is no `location` where one is wanted."""
    if location and text in scope.fields:  # the id of a <data> need not be a name to ECMAScript
        return scope.fields[text]
    with parsing(text):
        parser = Parser(text, scope)
        tree = parser.location(parser.expression()) if location else parser.expression()
        parser.take(";")
        parser.finish()
        return ast.unparse(tree)


@contextmanager
def parsing(text: str) -> Iterator[None]:
    """Adds the beginning of `text` to what the block raises about it."""
    place = f"in {' '.join(text[:200].split())[:70]!r}"
    try:
        if len(text) > limits.EXPRESSION_LENGTH:
            raise DataError(f"it is longer than {limits.EXPRESSION_LENGTH:,} characters; split it")
        yield
    except RecursionError:
        raise DataError(f"{place}: it is nested too deeply; split it") from None
    except DataError as error:
        raise type(error)(f"{place}: {error}") from None


def tokens_of(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token]


def _ours(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _unescape(token: str) -> str:
    def replace(found: re.Match[str]) -> str:
        return chr(int(found[1][1:].strip("{}"), 16)) if len(found[1]) > 1 else _ESCAPES.get(found[1], found[1])

    return _ESCAPE.sub(replace, token[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _is_text(token: str) -> bool:
    return len(token) > 1 and token[0] in "'\""


def is_word(token: str) -> bool:
    return token.replace("$", "_").isidentifier()


class Parser:
    def __init__(self, text: str, scope: Scope) -> None:
        self.scope = scope
        words = {**_JEXL, **_JEXL_ORDER} if scope.language == "jexl" else {}
        self.tokens = ["", "", "", *reversed([words.get(token, token) for token in tokens_of(text)])]
        self.unknown: list[str] = []
        if words and "/" in self.tokens:
            raise DataError('`/` rounds in JEXL but not in ECMAScript; declare datamodel="ecmascript"')

    def next(self) -> str:
        return self.tokens.pop() if self.tokens[-1] else ""

    def take(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.next()
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.surprise(self.tokens[-1])

    def surprise(self, token: str) -> DataError:
        if not token:
            return DataError("it ends too soon; complete it")
        advice = _REFUSED.get(token, "simplify it, or use a Python binding")
        return DataError(f"{token!r:.40} is not supported here; {advice}")

    def finish(self) -> None:
        """Unknown names are told last, since binding them would not help a text that has another fault."""
        self.expect("")
        for word in self.unknown:
            known = [*self.scope.fields, *map(str, self.scope.bindings), *library.FUNCTIONS, "_event"]
            if (hint := suggest(word, known, otherwise="")) or "." in word:
                raise DataError(f"the name {word!r:.80} is unknown or not supported{hint}")
        if self.unknown:
            names = " and ".join(f"{word!r:.80}" for word in list(dict.fromkeys(self.unknown))[:5])
            raise Unbound(f"nothing declares {names}; add a <data>, or pass it in `bindings`")

    def location(self, node: ast.expr) -> ast.expr:
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        word = root.id if isinstance(root, ast.Name) else ""
        if word == "event":
            raise DataError("`_event` cannot be assigned, since an event is read-only; copy its data into a <data>")
        if word not in self.scope.fields.values():
            advice = suggest(word, self.scope.fields, "name a <data>, or a part of one")
            raise DataError(f"this cannot be assigned{advice}")
        return node

    def expression(self) -> ast.expr:
        test = self.binary(0)
        if not self.take("?"):
            return test
        chosen = self.expression()
        self.expect(":")
        return ast.IfExp(test, chosen, self.expression())

    def binary(self, lowest: int) -> ast.expr:
        left = self.unary()
        while self.tokens[-1] in BINARY and BINARY[self.tokens[-1]][0] >= lowest:
            level, kind = BINARY[self.next()]
            if kind is None:
                self.expect("Array")
                left = ast.Call(_ours("js.Array.isArray"), [left], [])
                continue
            right = self.binary(level if kind is ast.Pow else level + 1)
            if isinstance(left, ast.BoolOp) and isinstance(left.op, kind):
                left.values.append(right)
            elif issubclass(kind, ast.boolop):
                left = ast.BoolOp(kind(), [left, right])
            elif issubclass(kind, ast.cmpop):
                left = ast.Compare(left, [kind()], [right])
            else:
                left = ast.BinOp(left, kind(), right)
        return left

    def unary(self) -> ast.expr:
        if self.tokens[-1] in _UNARY:
            return ast.UnaryOp(_UNARY[self.next()](), self.unary())
        if self.take("~"):
            return ast.BinOp(self.unary(), ast.BitXor(), ast.Constant(-1))
        if not self.take("typeof"):
            return self.postfix(self.atom())
        word = self.tokens[-1]
        known = word in self.scope.fields or word in self.scope.bindings or word in _CONSTANTS or word[:1] == "_"
        if is_word(word) and not known and self.tokens[-2] not in (".", "(", "[") and word not in ("typeof", "NaN"):
            self.next()
            return ast.Constant("undefined")
        return ast.Call(_ours("js.typeof"), [self.unary()], [])

    def postfix(self, node: ast.expr) -> ast.expr:
        while True:
            if self.take("["):
                node = ast.Subscript(node, self.expression(), ast.Load())
                self.expect("]")
            elif not self.take("."):
                return node
            elif not is_word(word := self.next()):
                raise self.surprise(word)
            elif self.take("("):
                if word not in _METHODS:
                    advice = suggest(word, _METHODS, "call a function from `bindings` instead")
                    raise DataError(f"the method {word!r} is not supported{advice}")
                if word in library.CHANGING and not isinstance(node, ast.Call | ast.List):
                    self.location(node)
                node = ast.Call(ast.Attribute(node, word, ast.Load()), self.arguments(word), [])
            elif re.fullmatch("[A-Za-z][A-Za-z0-9]*", word) and not keyword.iskeyword(word):
                node = ast.Attribute(node, word, ast.Load())
            else:
                node = ast.Subscript(node, ast.Constant(word), ast.Load())

    def series(self, closing: str) -> list[ast.expr]:
        items = []
        while not self.take(closing):
            items.append(self.expression())
            if self.tokens[-1] != closing:
                self.expect(",")
        return items

    def arguments(self, name: str) -> list[ast.expr]:
        """Those of a built-in function or method, some of which take fewer here than in ECMAScript."""
        given = self.series(")")
        if function := _METHODS.get(name) or library.FUNCTIONS.get(name):
            try:
                inspect.signature(function).bind(*given, *["its holder"] * (name in _METHODS))
            except TypeError:
                count = f"{len(given)} argument{'s' * (len(given) != 1)}"
                raise DataError(f"{name!r} with {count} is not supported; use a Python binding") from None
        return given

    def atom(self) -> ast.expr:
        token = self.next()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "[":
            return ast.List(self.series("]"), ast.Load())
        if token == "{":
            return self.record()
        if _is_text(token):
            return ast.Constant(_unescape(token))
        if re.fullmatch("0[xX][0-9a-fA-F]+", token):
            return ast.Constant(values.tidy(values.number(int(token, 16))))
        if re.match("0[0-9]", token):
            raise DataError(f"{token!r:.40} may be read as octal; leave out the leading zero")
        if re.match(r"\.?[0-9]", token):
            return ast.Constant(values.tidy(float(token)))
        if not is_word(token) or token in ("function", "new", "this", "var", "return", "delete", "void"):
            raise self.surprise(token)
        return self.name(token)

    def record(self) -> ast.expr:
        record = ast.Dict([], [])
        while not self.take("}"):
            key = self.next()
            if not (_is_text(key) or is_word(key) or key.isdigit()):
                raise self.surprise(key)
            self.expect(":")
            record.keys.append(ast.Constant(_unescape(key) if _is_text(key) else key))
            record.values.append(self.expression())
            if self.tokens[-1] != "}":
                self.expect(",")
        return record

    def name(self, word: str) -> ast.expr:
        scope = self.scope
        if word in scope.fields:
            return ast.Name(scope.fields[word], ast.Load())
        if word in ("Math", "Array", "Object", "JSON", "Number", "String", "console") and self.take("."):
            word = f"{word}.{self.next()}"
        if word in _LOGS and self.take("("):
            return ast.Call(_ours(f"me.log.{_LOGS[word]}"), self.series(")") or [ast.Constant("")], [])
        if word in _CONSTANTS or word == "_name":
            return ast.Constant(_CONSTANTS.get(word, scope.name))
        if word in ("_sessionid", "NaN"):
            return _ours("js.Number('NaN')" if word == "NaN" else "js.session()")
        if word == "_event":
            return self.event()
        if word == "In":
            return _ours(f"me.is_in({scope.path_of(self.state())!r})")
        if word == "Math.random" or word in library.FUNCTIONS:
            self.expect("(")
            return ast.Call(
                _ours("me.random.random" if word == "Math.random" else f"js.{word}"), self.arguments(word), []
            )
        if not (word in scope.bindings and word.isidentifier() and not keyword.iskeyword(word) and word != "js"):
            if word in _REFUSED or word in _KEYWORDS:
                raise self.surprise(word)
            self.unknown.append(word)
        bound = ast.Name(word, ast.Load())
        return ast.Call(bound, self.series(")"), []) if self.take("(") else bound

    def state(self) -> str:
        """The argument of `In`. The null datamodel, which Qt Creator starts with, has it without quotes."""
        self.expect("(")
        words = []
        while self.tokens[-1] not in (")", ""):
            words.append(self.next())
        self.expect(")")
        if len(words) == 1 and _is_text(words[0]):
            return _unescape(words[0])
        if not re.fullmatch(r"[\w.:-]+", id := "".join(words)) or words[0] in (*self.scope.fields, "_event"):
            raise DataError("`In` takes the id of a state, and cannot work one out; write the id in quotes")
        return id

    def event(self) -> ast.expr:
        key = ""
        if self.take("."):
            key = self.next()
        elif self.take("[") and _is_text(self.tokens[-1]):
            key = _unescape(self.next())
            self.expect("]")
        if key not in _EVENT:
            raise DataError("of `_event`, only `name`, `data` and `invokeid` are supported")
        return _ours(_EVENT[key])
