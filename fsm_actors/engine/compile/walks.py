"""Code that visits the active states of all regions, to run their update hooks or to ask their rules.

It has the shape of the chart: regions follow each other, and the children of a compound state are told apart by a
binary search on the active leaf. So each hook and guard is written once, however many configurations there are.
A state with too much inside it becomes a table of such functions, each generated when it is first needed.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any, Final

from fsm_actors.chart.model import Node, Rule
from fsm_actors.engine.compile.rules import Writer
from fsm_actors.engine.run import choose
from fsm_actors.engine.run.program import Function, Lazy, Program, Route

_MOST_INSIDE = 64  # hooks or rules below one compound state; with more, a call costs less than the search
_MOST_LINES = 3000  # a function of this length writes no further compound state in line
_MOST_INDENTS: Final = 40  # Python allows 100
_MOST_PRIORITIES = 8  # each is a walk of its own
_INDEX: Final = attrgetter("index")

Found = Callable[[str], str]
"""Gives the line that ends a search, for the text of the rule that was found."""


class _Walk:
    """Generated code has the locals `at`, and `leafN` once it has read `at[N]`."""

    def __init__(self, program: Program, title: str, parameters: str, sizes: Mapping[Node, int]) -> None:
        self.program, self._title, self._parameters, self._sizes = program, title, parameters, sizes
        self._nodes = sorted(sizes, key=_INDEX)
        self._totals = [0, *accumulate(sizes[node] for node in self._nodes)]
        self.functions: Lazy[Node, Function] = Lazy(self._function)  # each walks one active state and all inside it

    def write(self, writer: Writer, node: Node, how: Any) -> None:
        """Writes the walk of `node`, which is active. `how` tells a subclass what to do with the result."""
        raise NotImplementedError

    def _write_call(self, writer: Writer, function: str, how: Any) -> None:
        raise NotImplementedError

    def _write_body(self, writer: Writer, node: Node) -> None:
        raise NotImplementedError

    def reaches(self, node: Node) -> bool:
        """Whether there is anything to do in `node` or inside it."""
        return node in self._sizes or self._size_inside(node) > 0

    def _span(self, node: Node) -> tuple[int, int]:
        return bisect_right(self._nodes, node.index, key=_INDEX), bisect_right(self._nodes, node.last, key=_INDEX)

    def _size_inside(self, node: Node) -> int:
        start, end = self._span(node)
        return self._totals[end] - self._totals[start]

    def _function(self, node: Node) -> Function:
        writer = Writer(self.program, f"{self._title} from {node.label} down", self._parameters)
        writer.add("at = me.at")
        writer.keep_data()
        self._write_body(writer, node)
        return writer.compile()

    def _write_inside(self, writer: Writer, node: Node, how: Any) -> None:
        if not (size := self._size_inside(node)):
            return
        if node.holds(writer.known):
            self.write(writer, node.toward(writer.known), how)
            return
        if not node.parallel and (
            size > _MOST_INSIDE or len(writer.lines) > _MOST_LINES or writer.depth > _MOST_INDENTS
        ):
            table: Lazy[int, Function] = Lazy(lambda leaf: self._function_below(node, leaf))
            self._write_call(writer, f"{writer.name(table.__getitem__, 'table')}(me.at[{node.slot}])", how)
            return
        children = list(dict.fromkeys(map(node.toward, self._nodes[slice(*self._span(node))])))
        if node.parallel:
            for child in children:
                self.write(writer, child, how)
            return
        leaf = f"leaf{node.slot}"
        reads = node.slot not in writer.slots_read
        if reads:
            writer.add(f"{leaf} = at[{node.slot}]")
            writer.slots_read.add(node.slot)

        def branch(children: Sequence[Node], possible: Sequence[Node]) -> None:
            child = children[len(children) // 2]
            if len(children) > 1:
                middle, cut = len(children) // 2, bisect_left(possible, child.index, key=_INDEX)
                with writer.block(f"if {leaf} < {child.index}:"):
                    branch(children[:middle], possible[:cut])
                with writer.block("else:"):
                    branch(children[middle:], possible[cut:])
            elif len(possible) == 1:
                self.write(writer, child, how)
            else:
                with writer.block(f"if {_among(leaf, child, possible)}:"):
                    self.write(writer, child, how)

        branch(children, node.states)
        if reads and writer.depth > writer.outermost:
            writer.slots_read.remove(node.slot)

    def _function_below(self, top: Node, leaf: int) -> Function:
        """For the child of `top` that holds `leaf`. It passes over the states that would only be further tables."""
        for node in self.program.model.nodes[leaf].lineage[len(top.lineage) :]:
            if node in self._sizes or node.parallel or self._size_inside(node) <= _MOST_INSIDE:
                break
        return self.functions[node] if self.reaches(node) else _nothing


def _among(leaf: str, child: Node, possible: Sequence[Node]) -> str:
    """A test of whether `child` is the one of its `possible` siblings that is active."""
    if not child.states:
        return f"{leaf} == {child.index}"
    if child is possible[0]:
        return f"{leaf} <= {child.last}"
    return f"{leaf} > {child.index}" + ("" if child is possible[-1] else f" and {leaf} <= {child.last}")


def _nothing(me: object, argument: object) -> None:
    return None


class Updates(_Walk):
    """The update hooks, in document order. If `how` is true, the local `ran` is set when one runs."""

    def __init__(self, program: Program) -> None:
        sizes = {node: len(node.hooks["update"]) for node in program.model.nodes if "update" in node.hooks}
        super().__init__(program, "update hooks", "me, dt", sizes)

    def write(self, writer: Writer, node: Node, how: bool) -> None:
        writer.hooks(node, "update", *["ran = True"] * how)
        self._write_inside(writer, node, how)

    def _write_call(self, writer: Writer, function: str, how: bool) -> None:
        writer.add(f"if {function}(me, dt): ran = True" if how else f"{function}(me, dt)")

    def _write_body(self, writer: Writer, node: Node) -> None:
        writer.add("ran = False")
        self.write(writer, node, True)
        writer.add("return ran")


class _Guards(_Walk):
    """The rules of one priority, innermost first, until one is enabled or its guard is interrupted."""

    def __init__(self, program: Program, title: str, rules: Mapping[Node, Sequence[Rule]]) -> None:
        super().__init__(program, title, "me, raw", {node: len(own) for node, own in rules.items()})
        self._rules = rules

    def write(self, writer: Writer, node: Node, how: Found) -> None:
        self._write_inside(writer, node, how)
        for rule in self._rules.get(node, ()):
            line = how(writer.name(rule))
            writer.ask(rule, lambda: writer.add(line), interrupted=line)  # noqa: B023  # it is called at once

    def _write_call(self, writer: Writer, function: str, how: Found) -> None:
        writer.add(f"if (found := {function}(me, raw)) is not None: {how('found')}")

    def _write_body(self, writer: Writer, node: Node) -> None:
        self.write(writer, node, "return {}".format)


class Search:
    """Chooses among the rules of a route with no handlers, as `choose` does, for the case that few are enabled.

    The walk stops at the first enabled rule. That rule's function in `firings` asks the other regions, and takes the
    step itself unless one of them answers too.
    """

    def __init__(self, route: Route) -> None:
        self._route, self._program = route, route.program
        by_priority: dict[float, dict[Node, list[Rule]]] = {}
        for node, rules in route.rules.items():
            for rule in sorted(rules, key=attrgetter("number")):
                by_priority.setdefault(rule.priority, {}).setdefault(node, []).append(rule)
        levels = sorted(by_priority, reverse=True) if len(by_priority) <= _MOST_PRIORITIES else ()
        self._walks = {level: _Guards(route.program, route.title, by_priority[level]) for level in levels}
        self.firings: Lazy[Rule, Function] = Lazy(self._firing)

    def write(self, writer: Writer, found: Found) -> None:
        """For a machine that has not finished."""
        for walk in self._walks.values():
            walk.write(writer, self._program.model.root, found)
        if not self._walks:
            first = writer.run(choose.first_enabled, "me", self._route, "raw")
            writer.add(f"if (found := {first}) is not None: {found('found')}")

    def function(self) -> Function:
        """The route's function, which serves all configurations."""
        writer = Writer(self._program, self._route.title)
        writer.add("at = me.at", "leaf0 = at[0]", "if leaf0 < 0: return BUBBLE")
        writer.slots_read.add(0)
        writer.keep_data()
        self.write(writer, lambda rule: f"return {writer.name(self.firings, 'firings')}[{rule}](me, raw)")
        writer.add("return BUBBLE")
        return writer.compile()

    def _firing(self, rule: Rule) -> Function:
        writer, route, node = (
            Writer(self._program, f"{self._route.title} fires in {rule.node.label}"),
            self._route,
            rule.node,
        )
        writer.add("if me.work is not None and me.work.fatal: return None")
        if not self._walks:
            writer.add(f"return {writer.run(choose.choose_after, 'me', route, (rule,), 'raw')}")
            return writer.compile()
        regions = [one for up in node.lineage[:-1] if up.parallel for one in up.states if not one.overlaps(node)]
        rivals = tuple(
            walk.functions[region]
            for level, walk in self._walks.items()
            for region in sorted(regions, key=_INDEX)
            if (level < rule.priority or (level == rule.priority and region.index > node.index))
            and walk.reaches(region)
        )
        if rivals:
            with writer.block(f"for find in {writer.name(rivals, 'rivals')}:"):
                both = writer.run(choose.choose_after, "me", route, f"({writer.name(rule)}, found)", "raw")
                writer.add(f"if (found := find(me, raw)) is not None: return {both}")
        writer.take(rule, None if node.states else node)
        return writer.compile()
