"""The attribute of the user's object that holds a machine's state: which value stands for which states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from fsm_actors.chart import objects, scopes
from fsm_actors.chart.data import Field
from fsm_actors.chart.declarations import declared_by
from fsm_actors.chart.hints import hints_of
from fsm_actors.chart.model import Model, Node
from fsm_actors.errors import DataError, IllegalTransition, UnknownName, suggest


class _Column(NamedTuple):
    """What a class says of the attribute."""

    choices: Sequence[tuple[Any, str]] = ()  # the only values that it takes, each with its label
    is_text: bool = False
    length: int | None = None


class StatusField:
    """It is made once for a chart and a class, and refuses an attribute that could not hold every state."""

    def __init__(self, model: Model, cls: type, name: str, kind: type) -> None:
        self.model, self.name, self.place = model, name, f"{cls.__name__}.{name}"
        column = _column_of(cls, name)
        choices = column.choices or ([(member, "") for member in kind] if issubclass(kind, Enum) else [])
        self.choices = [(value, node) for value, label in choices if (node := self._named_by(value, label))]
        self.values: dict[Node, Any] = {node: value for value, node in reversed(self.choices)}
        leaves = [node for node in model.nodes if not node.states and not node.history]
        if not choices:
            self.values = {leaf: leaf.path for leaf in leaves}
        wide = next((node for node in model.nodes if node.parallel and len(node.states) > 1), None)
        if wide and (choices or column.is_text):
            raise DataError(
                f"{self.place} holds one value, but the regions of {wide.path or wide.name!r} need a list of states; "
                "use an attribute that takes a list, such as a JSON column"
            )
        for leaf in leaves:
            if leaf not in self.values and not _is_passed_through(leaf):
                raise DataError(f"{self.place} has no choice for the state {leaf.path!r}; add one of that name")
            if column.length and isinstance(text := self.values.get(leaf), str) and len(text) > column.length:
                raise DataError(f"{self.place} holds {column.length} characters, too few for {text!r}; make it longer")

    def __deepcopy__(self, memo: object) -> StatusField:
        return self

    def value_for(self, leaves: Sequence[Node]) -> Any:
        """None for a state that has no choice of its own, since no machine rests in it."""
        return self.values.get(leaves[0]) if len(leaves) == 1 else [leaf.path for leaf in leaves]

    def states_in(self, value: Any) -> tuple[Node, ...]:
        """All the states that this value makes active, in document order. An empty value gives none."""
        content = value.value if isinstance(value, Enum) else value
        if content is None or (isinstance(content, str | list | tuple) and not content):
            return ()
        named = [self._state_for(one) for one in (value if isinstance(value, list | tuple) else [value])]
        try:
            scopes.check_together(named)
        except IllegalTransition as error:
            raise IllegalTransition(f"{self.place} holds {value!r:.80}, but {error}") from None
        return self.model.root, *scopes.inside(self.model.root, named, {})

    def _state_for(self, value: Any) -> Node:
        if node := next((node for choice, node in self.choices if choice == value), None) or self._named_by(value, ""):
            return node
        paths = [node.path for node in self.model.nodes[1:] if not node.history]
        raise UnknownName(
            f"{self.place} holds {value!r:.80}, which names no one state of the chart {self.model.name!r}; "
            f"correct the stored value, or add the state{suggest(value, paths)}"
        )

    def _named_by(self, value: Any, label: str) -> Node | None:
        """A member of an enum goes by its value or its name, and a number by its label."""
        spellings = [value.value, value.name, value.name.lower()] if isinstance(value, Enum) else [value]
        root = self.model.root
        for text in (*spellings, label.lower().replace(" ", "_")):
            for reference in (f"/{text.lstrip('/')}", text) if isinstance(text, str) and text.strip("/") else ():
                found = root.part.finder.candidates(reference, root)
                if len(found) == 1 and found[0].parent is not None and not found[0].history:
                    return found[0]
        return None


status_field: Callable[..., StatusField] = lru_cache(maxsize=256)(StatusField)


def _is_passed_through(leaf: Node) -> bool:
    return any(rule.trigger == "always" and rule.move and not rule.guard and not rule.events for rule in leaf.rules)


def _column_of(cls: Any, name: str) -> _Column:
    if objects.is_sqlalchemy(cls):
        kind: Any = getattr(cls._sa_class_manager.mapper.columns.get(name), "type", None)
        if members := getattr(kind, "enum_class", None) or getattr(kind, "enums", None):
            return _Column([(member, "") for member in members])
        with suppress(AttributeError, NotImplementedError):
            if kind.python_type is str and not hasattr(kind, "impl"):  # a type of the user's own may take anything
                return _Column((), True, kind.length)
        return _Column()
    if objects.is_row(cls):
        field = next((field for field in cls._meta.concrete_fields if field.attname == name), None)
        if field is None:
            return _Column()
        is_text = field.get_internal_type() in ("CharField", "SlugField", "TextField")
        return _Column([(value, str(label)) for value, label in field.flatchoices], is_text, field.max_length)
    hints = {one.name: one.annotation for one in declared_by(cls)} if objects.is_pydantic(cls) else hints_of(cls)
    return _Column([(choice, "") for choice in Field(name, hints.get(name), None).choices])
