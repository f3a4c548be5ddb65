"""What a space keeps for each actor (`Member`), and for all the actors of one chart (`Kind`)."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any, Final

from fsm_actors.chart.copying import copied
from fsm_actors.chart.language.sizes import SCALARS
from fsm_actors.engine.run.program import Program
from fsm_actors.errors import UnknownName
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.space.members import FIELD, Sighting
from fsm_actors.space.shapes import Place, Space

_ABSENT: Final = object()


def deep_copy(value: Any) -> Any:
    """A copy of containers and dataclasses. Other objects are known by their identity, and so are shared."""
    return copied(value, lambda one: getattr(type(one), "__dataclass_fields__", None))


class Kind:
    """What the members of one program have in common."""

    __slots__ = (
        "program",
        "chart",
        "placed",
        "locate",
        "fields",
        "read",
        "new_member",
        "_position",
        "_is_pair",
        "_nodes",
    )

    def __init__(self, program: Program, shape: Space, shown: Iterable[str]) -> None:
        schema = program.model.schema
        self.program, self.chart = program, program.model.name
        self.placed = schema.open or all(name in schema.fields for name in shape.fields)
        self.locate, self._position = attrgetter(*shape.fields), shape.fields
        self._is_pair = len(shape.fields) == 2
        self.fields: list[tuple[str, str]] = []  # those that it shows beside its position, and their attributes
        self._nodes: dict[Any, tuple[int, int, int]] = {}
        self.show(name for name in shown if name not in shape.fields)
        # A field in a slot lies beside the rest of its member, which saves a search a cache miss for each neighbour.
        slots = [attribute for _, attribute in self.fields if not hasattr(Member, attribute)]
        self.new_member: type[Member] = type("Member", (Member,), {"__slots__": slots})

    def show(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """Returns what that adds to `fields`."""
        schema = self.program.model.schema
        new = [(name, FIELD + name) for name in names if schema.open or name in schema.fields or name in schema.parts]
        self.fields += new
        position = self._position if self._is_pair else self._position * 2  # so that the result is always a tuple
        self.read = attrgetter(*(name for name, _ in self.fields), *position)
        return new

    def publish(self, member: Member, actor: Actor) -> None:
        """Copies the states and the fields. `values` is left at None unless equal ones would mean no change."""
        if member.at != actor.at:
            member.at = actor.at[:]
        if not self.fields:
            member.values = member.place if self._is_pair else (member.place,) * 2
            return
        try:
            values = self.read(actor.root)
        except AttributeError:
            member.copy_fields(self.fields)
            return
        if not SCALARS.issuperset(map(type, values)):
            member.copy_fields(self.fields)
            return
        for (_, attribute), value in zip(self.fields, values):  # noqa: B905
            setattr(member, attribute, value)
        if self.locate(actor.root) == member.place:
            member.values = values

    def span_of(self, state: Any) -> tuple[int, int, int]:
        """The slot of a state and the range of its leaves, which is empty if the chart has no such state."""
        if state not in self._nodes:
            if len(self._nodes) > 2 * len(self.program.model.nodes) + 1000:
                self._nodes.clear()
            root = self.program.model.root
            try:
                node = self.program.find(state)
                self._nodes[state] = node.slot, node.index, node.last
            except UnknownName:
                if isinstance(state, str) and len(root.part.finder.candidates(state, root)) > 1:
                    raise
                self._nodes[state] = 0, 1, 0
        return self._nodes[state]


class Member(Sighting):
    """`held` is the place that the space has granted it. All else is as it last published, or None before that."""

    __slots__ = ("order", "f_x", "f_y", "f_node", "place", "held", "actor", "kind", "chart", "at", "values", "__dict__")
    f_x: Any
    f_y: Any
    f_node: Any

    def __init__(self, actor: Actor, kind: Kind) -> None:
        self.actor, self.order, self.kind, self.chart = actor, actor.order, kind, kind.chart
        self.held: Place = None
        self.place = None
        self.at: list[int] = []
        self.values: tuple[Any, ...] | None = None  # what `kind.read` gave, while nothing has changed since

    @property
    def ref(self) -> Any:
        return self.actor.ref

    @property
    def program(self) -> Program:
        return self.kind.program

    def is_in(self, state: Any, /) -> bool:
        slot, first, last = self.kind.span_of(state)
        return first <= self.at[slot] <= last

    def field_names(self) -> Collection[str]:
        schema = self.program.model.schema
        return [*(vars(self.actor.root) if schema.open else schema.fields), *schema.parts]

    def copy_of(self, value: Any) -> Any:
        return value if type(value) in SCALARS else deep_copy(value)

    def copy_fields(self, fields: list[tuple[str, str]]) -> None:
        data = self.actor.root
        for name, attribute in fields:
            value = getattr(data, name, _ABSENT)
            if type(value) in SCALARS:
                setattr(self, attribute, value)
            elif value is not _ABSENT:
                setattr(self, attribute, deep_copy(value))
            elif hasattr(self, attribute):
                delattr(self, attribute)

    def change_kind(self, kind: Kind) -> None:
        for _, attribute in self.kind.fields:
            if hasattr(self, attribute):
                delattr(self, attribute)
        self.kind = kind

    def is_up_to_date(self) -> bool:
        """Whether publishing would change nothing."""
        actor = self.actor
        if self.place != self.held or self.place is None:
            return bool(self.place == self.held)
        if self.at[: self.program.width] != actor.at[: actor.program.width]:
            return False
        return all(
            _same(getattr(self, key, _ABSENT), getattr(actor.root, name, _ABSENT)) for name, key in self.kind.fields
        )


def _same(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # two arrays are neither equal nor unequal
        return False
