"""TOML. The standard library gives the values but no lines, so a pass over the tokens finds those.

That pass comes first, since it also refuses nesting that would take `tomllib` too long. It need not notice
bad syntax: `tomllib` will.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from typing import Any, Final, TypeAlias

from fsm_actors.chart.formats import nesting
from fsm_actors.chart.formats.items import DEEPEST, Composer, Item, too_deep
from fsm_actors.errors import ChartError, Fault, Where

Lines: TypeAlias = "dict[Any, tuple[int, Lines]]"

_TOKEN: Final = re.compile(
    r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+|[\n.,={}\[\]]|[^\s.,={}\[\]#"']++"""
)


def parse_toml(text: str, file: str, faults: list[Fault]) -> Item:
    nesting.check_toml(text, file)
    lines = _Locator(text, file).run()
    try:
        values = tomllib.loads(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        where = Where(file, int(line[1]) if line else text.rstrip().count("\n") + 1)
        advice = "give each key once" if re.search("twice|overwrite|Duplicate", cause) else "put text in quotes"
        raise ChartError(f"this is not valid TOML: {cause:.200}; {advice}, and check the brackets", where) from None
    except RecursionError:
        raise too_deep(Where(file, 1)) from None
    composer = Composer(file, faults)
    composer.walk(values, Where(file, 1), lines)
    return composer.root


class _Locator:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.line = 1
        self.tokens = self._tokens(text)
        self.token = next(self.tokens, "")

    def _tokens(self, text: str) -> Iterator[str]:
        for found in _TOKEN.finditer(text):
            if found[0][0] != "#":
                yield found[0]
                self.line += found[0].count("\n")

    def advance(self) -> str:
        token, self.token = self.token, next(self.tokens, "")
        return token

    def run(self) -> Lines:
        root: Lines = {}
        table = root
        while self.token:
            if self.token == "[":
                self.advance()
                repeated = self.token == "[" and self.advance()
                table = self.key(root, adding=bool(repeated))
            elif self.token in ("\n", "]"):
                self.advance()
            else:
                self.entry(table, 0)
        return root

    def key(self, table: Lines, *, adding: bool = False) -> Lines:
        """The table that a dotted key names. In an array of tables that is the last, or a new one if `adding`."""
        for _ in range(DEEPEST):
            line = self.line
            table = table.setdefault(_name(self.advance()), (line, {}))[1]
            last = self.token != "."
            if last and adding:
                return table.setdefault(len(table), (line, {}))[1]
            if 0 in table and len(table) - 1 in table:
                table = table[len(table) - 1][1]
            if last:
                return table
            self.advance()
        raise too_deep(Where(self.file, self.line))

    def entry(self, table: Lines, depth: int) -> None:
        inner = self.key(table)
        if self.token == "=":
            self.advance()
            self.value(inner, depth)

    def value(self, lines: Lines, depth: int) -> None:
        if depth > DEEPEST:
            raise too_deep(Where(self.file, self.line))
        opening = self.advance()
        if opening not in ("[", "{"):
            while self.token not in ("", "\n", ",", "]", "}"):
                self.advance()
            return
        while self.token not in ("", "]", "}"):
            if self.token in ("\n", ","):
                self.advance()
            elif opening == "{":
                self.entry(lines, depth + 1)
            else:
                self.value(lines.setdefault(len(lines), (self.line, {}))[1], depth + 1)
        self.advance()


def _name(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    try:
        return str(tomllib.loads(f"name = {token}")["name"]) if "\\" in token else token[1:-1]
    except ValueError:
        return token
