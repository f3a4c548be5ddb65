"""Writes generators over `nearby`. A kernel lists an entity's neighbours once, and each generator reads that list."""

from __future__ import annotations

import ast
from contextlib import ExitStack
from functools import partial
from typing import Any, Final, cast

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.language import names
from fsm_actors.chart.language import neighbours as words
from fsm_actors.errors import DataError, UnknownName
from fsm_actors.space.shapes import Grid, Network, checked_radius
from fsm_actors.swarm.language.batch import Batch, GiveUp
from fsm_actors.swarm.language.expressions import Compute
from fsm_actors.swarm.language.queries import checked_state, presence_of, scene_of
from fsm_actors.swarm.language.statements import Statements
from fsm_actors.swarm.native import operations
from fsm_actors.swarm.native.expressions import Expressions, Write, array_of, refusal
from fsm_actors.swarm.native.index import Search, finder, search_in
from fsm_actors.swarm.native.source import SAMPLES, ZEROS, Source, Uncompilable, Value
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space import geometry
from fsm_actors.swarm.space.geometry import MEASURES
from fsm_actors.swarm.values import HIGHEST, kind_of, varies

_TESTS: Final = {"any": ">", "all": "=="}  # `all` counts the neighbours that fail


def _scratch(room: int) -> tuple[Array, ...]:
    return np.empty(2 * room, np.int32), np.empty(3 * room)


def _search(arguments: dict[str, Compute], measured: set[int], moves: bool, batch: Batch, inputs: list[Any]) -> Search:
    """`measured` has the places among the inputs of the searches that need measures.

    `moves` says whether the kernel assigns to `node` before this search.
    """
    presence, given = presence_of(batch, "nearby"), {name: compute(batch) for name, compute in arguments.items()}
    radius: Any = given.pop("radius")
    try:
        radius = radius if varies(radius) else cast("Any", checked_radius(radius))
        scene = scene_of(presence, **given)
    except (DataError, UnknownName):
        raise GiveUp from None
    if not scene.size or (varies(radius) and (kind_of(radius) not in "if" or not radius.min() >= 0)):
        raise GiveUp
    own = np.ascontiguousarray(presence.ranks_in(scene, batch.rows), np.int64)
    radius, is_measured = radius.astype(np.float64) if varies(radius) else radius, len(inputs) in measured
    if not isinstance(presence.shape, Network):
        return search_in(scene, radius, own, is_measured)
    if np.max(radius) >= 2 or is_measured:
        raise Uncompilable("on a network it looks farther than one link, or reads `distance`")
    if moves:
        raise Uncompilable("it moves on a network before it searches")
    (nodes,) = geometry.fitted(presence.shape, presence.fields(batch.rows), batch.fail)
    return search_in(scene, radius, own, is_measured)._replace(nodes=np.ascontiguousarray(nodes, np.int64))


def _field(search: int, name: str, batch: Batch, inputs: list[Any]) -> Any:
    value, lacking = inputs[search].within.scene.field(name)
    if lacking is not None or not varies(value):
        raise Uncompilable(f"not all that it may find have the field {name!r}; give `nearby` a chart to look for")
    return value


def _is_in(search: int, state: Compute, batch: Batch, inputs: list[Any]) -> Any:
    try:
        return inputs[search].within.scene.is_in(checked_state(state(batch)))
    except UnknownName:
        raise GiveUp from None


class Neighbours(Expressions):
    def __init__(self, language: Statements) -> None:
        super().__init__(language)
        self.searches: dict[str, int] = {}  # the place among the inputs of each search, by its text
        self._fields: dict[tuple[int, str], int] = {}
        self._measured: set[int] = set()  # the searches of which `dx`, `dy` or `distance` is read
        self._variable: str | None = None  # of the generator that is being read
        self._search = -1

    def _is_own(self, node: ast.AST) -> bool:
        return super()._is_own(node) or self._is_neighbour(node)

    def _is_neighbour(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == self._variable

    def condition(self, node: ast.expr) -> Write:
        if self._is_neighbour(node):
            return lambda _: Value(True)
        if isinstance(node, ast.Call) and self.language.word_of(node) == "nearby":
            return self.loop(words.Loop("any", ast.Constant(True), "", node, [], None))
        return super().condition(node)

    def value(self, node: ast.expr) -> Write:
        if loop := words.loop_in(node):
            return self.loop(loop)
        match node:
            case ast.Call(ast.Name("len" | "bool" as word), [ast.Call() as call]):
                if self.language.word_of(call) == "nearby" and names.is_builtin(self.language.scope, node.func, word):
                    return self.loop(
                        words.Loop("count" if word == "len" else "any", ast.Constant(True), "", call, [], None)
                    )
            case ast.Attribute(ast.Attribute(holder, "data"), field) if self._is_neighbour(holder):
                return self._shown(field)
            case ast.Attribute(holder, field) if self._is_neighbour(holder) and field != "ref":
                return self._measure(field) if field in MEASURES else self._shown(field)
            case ast.Call(ast.Attribute(holder, "is_in"), [state], []) if self._is_neighbour(holder):
                return partial(_of_neighbour, self.input(partial(_is_in, self._search, self._fixed(state))))
        return super().value(node)

    def _draw(self, node: Any, word: str) -> Write:
        if self._variable is not None:
            raise Uncompilable("it draws for each neighbour")
        return super()._draw(node, word)

    def _fixed(self, node: ast.expr) -> Compute:
        """An argument of a search, which must be known before the kernel runs."""
        parts = [one for one in ast.walk(node) if isinstance(one, ast.Name | ast.Attribute)]
        changes = any(self._is_neighbour(one) or self.language.column(one) in self.assigned for one in parts)
        if changes or (compute := self._pure(node, self.language.value)) is None:
            raise Uncompilable(f"`{ast.unparse(node):.50}` is not known before the search begins")
        return compute

    def _shown(self, name: str) -> Write:
        if (self._search, name) not in self._fields:
            self._fields[self._search, name] = self.input(partial(_field, self._search, name))
        return partial(_of_neighbour, self._fields[self._search, name])

    def _measure(self, name: str) -> Write:
        self._measured.add(self._search)

        def write(source: Source) -> Value:
            _, slots, measures, room = source.known["listed"]
            item = f"{measures}[{slots}[{room} + k] + {MEASURES.index(name)} * {room}]"
            is_whole = isinstance(source.batch.crowd.presence.shape, Grid)
            return source.new("i", f"int64({item})") if is_whole else source.new("f", item)

        return write

    def loop(self, found: words.Loop) -> Write:
        if self._variable is not None:
            raise Uncompilable("it searches for each neighbour")
        self.works, self.is_light, word = True, False, found.word
        arguments = {name: self._fixed(node) for name, node in words.arguments_of(found.search, "nearby").items()}
        if "radius" not in arguments:
            raise refusal(found.search)
        moves = any(column.name == "node" for column in self.assigned)
        if (text := f"{ast.dump(found.search)} {moves}") not in self.searches:
            self.searches[text] = self.input(partial(_search, arguments, self._measured, moves))
        self._variable, self._search = found.variable, (search := self.searches[text])
        tests, element = [self.condition(node) for node in found.conditions], None
        if word in ("count", "any", "all"):
            tests.append(self.condition(ast.UnaryOp(ast.Not(), found.element) if word == "all" else found.element))
        else:
            element = self.value(found.element)
        self._variable = None
        default = self.value(found.default) if found.default else None

        def write(source: Source) -> Value:
            count, total = _tally(source, _listed(source, search, search in self._measured), word, tests, element)
            if total is None:
                return source.new("i", count) if word == "count" else source.new("b", f"{count} {_TESTS[word]} 0")
            if word == "sum":
                return total
            if word == "mean":
                total = source.new("f", f"{source.text(total, 'f')} / float64({count})")
            if default is not None:
                return operations.select(source, source.new("b", f"{count} > 0"), total, default(source))
            source.decline(f"{count} == 0")
            return total

        return write


def _of_neighbour(place: int, source: Source) -> Value:
    if ("shown", place) not in source.known:
        source.known["shown", place] = array_of(source, source.inputs[place], place)
    return source.item(source.inputs[place], f"{source.known['shown', place]}[slot]")


def _origin(source: Source, name: str, length: Any) -> str:
    """One coordinate of the entity, fitted to the space as `geometry.fitted` does it."""
    shape = source.batch.crowd.presence.shape
    field = source.field(source.batch.crowd.plan.columns[name])
    if isinstance(shape, Grid) and field.kind == "i":
        value, end = source.text(field), source.constant(length)
        held = f"pick({value} < 0, 0, pick({value} < {end}, {value}, {end} - 1))"
        return source.let(f"{value} if 0 <= {value} < {end} else {value} % {end}" if shape.wrap else held)
    value = source.let(operations.real(source, field))
    wrong = f"not abs({value}) <= {limits.COORDINATE}"
    source.decline(
        wrong := source.let(f"({wrong}) | ({value} != np.floor({value}))" if isinstance(shape, Grid) else wrong)
    )
    value = source.let(f"pick({wrong}, 0.0, {value})")
    if length is None:
        return value
    end = source.constant(float(length))
    if shape.wrap:
        return source.let(f"{value} if 0 <= {value} < {end} else {value} % {end} % {end}")
    return source.let(
        f"pick({value} < 0, 0.0, pick({value} >= {end}, {end} - {float(isinstance(shape, Grid))}, {value}))"
    )


def _listed(source: Source, place: int, is_measured: bool) -> tuple[str, ...]:
    """The names of the result, the arrays and the `room` of `find`. An earlier list serves if it can."""
    crowd = source.batch.crowd
    shape, search = crowd.presence.shape, source.inputs[place]
    on_network = isinstance(shape, Network)
    key = ("listed", place, *(source.field(crowd.plan.columns[name]).name for name in "xy" if not on_network))
    for depth in range(len(source.conditions) + 1):
        if listed := source.known.get((*key, *source.conditions[:depth])):
            return (source.changed("0", listed[0]), *listed[1:])

    letters = "iI" + ("F" if varies(search.radius) else "f") + "IJFJFFi" + ("IIII" if on_network else "iiii")
    given = source.group(letters, lambda _, inputs: inputs[place].arguments())
    is_sorted, order, radius, rank, slot_of, frame, starts, xs, ys, room, *table = given
    source.order = f"{order}[turn] if {is_sorted} else turn"
    slots, measures = source.group("JF", lambda _, inputs: _scratch(inputs[place].room), per_thread=True)
    asker = f"{radius}{'[i]' * varies(search.radius)}, int64({slot_of}[{rank}[i] + 1]) - 1"
    x, y = ("", "") if on_network else (_origin(source, "x", shape.width), _origin(source, "y", shape.height))
    if on_network:
        nodes, *links = table
        count = source.text(source.costly("i", f"follow({nodes}[i], {asker}, {starts}, {', '.join(links)}, {slots})"))
    elif search.within.is_exact and not is_measured:
        first_x, first_y, wide, high = table
        cell, grid = f"int64({x}) - {first_x}, int64({y}) - {first_y}", f"{starts}, {wide}, {high}, {bool(shape.wrap)}"
        count = source.text(source.costly("i", f"gather({cell}, {asker}, {grid}, {slots})"))
    else:
        arguments = f"float64({x}), float64({y}), {asker}, {frame}, {starts}, {xs}, {ys}, {room}, {slots}, {measures}"
        count = source.text(source.costly("i", f"call({source.constant(finder().address)}, ({arguments}))"))
        source.decline(f"{count} < 0")
    source.known[(*key, *source.conditions)] = count, slots, measures, room
    return count, slots, measures, room


def _tally(
    source: Source, listed: tuple[str, ...], word: str, tests: list[Write], element: Write | None
) -> tuple[str, Value | None]:
    """Writes the loop. Returns how many neighbours pass the tests, and the sum or the extreme of their elements."""
    length, slots, *_ = source.known["listed"] = listed
    outer = source.lines, source.doubts, source.conditions
    source.lines, source.doubts, source.conditions = [], [], []
    count, total, doubt, result = source.fresh(), source.fresh(), source.fresh(), None
    starts = [f"{count} = 0", f"{doubt} = False", "k = 0", f"slot = pick({length} > 0, {slots}[0], -1)"]
    with ExitStack() as conditions:
        for test in tests:
            conditions.enter_context(source.only_if(source.text(test(source))))
        if element is not None:
            value, adds = element(source), word in ("sum", "mean")
            value = operations.number(source, value) if adds or value.kind != "b" else value
            kind, one = value.kind, source.text(value)
            # The order of the neighbours decides whether a sum overflows, and whether a nan is the extreme.
            if adds and kind == "i":
                source.decline(f"abs(float64({one})) > {HIGHEST / limits.NEIGHBOURS / 2}")
            elif kind == "f" and not adds:
                source.decline(f"{one} != {one}")
            if adds:
                term = source.changed(ZEROS[kind], one)
                new = f"plus({total}, {term})" if kind == "i" else f"{total} + {term}"
            else:
                beats = f"({count} == 0) | ({one} {'<' if word == 'min' else '>'} {total})"
                new = f"pick({source.reached(beats)}, {one}, {total})"
            starts.append(f"{total} = {ZEROS[kind]}")
            source.lines.append(f"{total} = {new}")
            result = Value(SAMPLES[kind], total)
        source.lines.append(f"{count} += {source.changed('0', '1')}")
    body = [*source.lines, f"{doubt} = {' | '.join([doubt, *source.doubts])}", "k += 1", f"slot = {slots}[k]"]
    source.lines, source.doubts, source.conditions = outer
    # A loop of a known length would be unrolled, which costs more than it saves on so few items.
    source.lines += [*starts, "while slot >= 0:", *(f"    {line}" for line in body)]
    source.doubts.append(doubt)
    return count, result
