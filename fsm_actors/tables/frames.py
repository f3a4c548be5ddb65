"""A row for each entity, as a pandas frame."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import reduce
from itertools import groupby
from typing import Any, Final

from fsm_actors.chart.data import Schema
from fsm_actors.chart.language.sizes import SCALARS
from fsm_actors.chart.model import Model
from fsm_actors.extras import require
from fsm_actors.persist.readable import readable
from fsm_actors.runtime.core.actor import Address, actor_of
from fsm_actors.tables.entities import model_in, swarm_in

OWN_COLUMNS: Final = ("name", "id", "state")
BETWEEN_STATES: Final = ", "  # in the cell of an entity with several regions


def pandas() -> Any:
    return require("pandas", "tables")


def own_column(name: str, fields: Collection[str]) -> str:
    """The heading for an entity's name, id or state. A field that is called so keeps the plain one."""
    return f"@{name}" if name in fields else name


def frame_of(refs: Iterable[Address[Any]], models: Iterable[Model] = ()) -> Any:
    """The actors, and the entities of the swarms among them. The fields of the `models` have a column in any case."""
    refs = list(refs)
    schemas = dict.fromkeys(model.schema for model in (*models, *map(model_in, refs)))
    names = {schema: _lasting_fields(schema) for schema in schemas}
    fields = dict.fromkeys(name for listed in names.values() for name in listed)
    for ref in refs:
        if model_in(ref).schema.open and swarm_in(ref) is None:
            fields |= dict.fromkeys(_undeclared_fields(ref))
    name, number, state = (own_column(column, fields) for column in OWN_COLUMNS)

    def row(ref: Address[Any]) -> dict[str, Any]:
        model = actor_of(ref).program.model
        values = {name: ref.name, state: BETWEEN_STATES.join(ref.states)}
        for field in (*names[model.schema], *(_undeclared_fields(ref) if model.schema.open else ())):
            value = reduce(lambda data, part: getattr(data, part, None), field.split("."), ref.data)
            values[field] = value if type(value) in SCALARS else readable(value, [model])
        return values

    def of_swarm(ref: Address[Any]) -> Any:
        frame = swarm_in(ref).to_frame()
        frame.columns = [number, state, *frame.columns[2:]]
        frame.insert(0, name, ref.name)
        return frame

    pd, parts = pandas(), list[Any]()
    for are_actors, some in groupby(refs, lambda ref: swarm_in(ref) is None):
        group = list(some)
        parts += [pd.DataFrame(map(row, group))] if are_actors else map(of_swarm, group)
    frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return frame.reindex(columns=[name, *[number] * (number in frame), state, *fields])


def _lasting_fields(schema: Schema) -> list[str]:
    return [name for name in schema.names() if not schema.field(name).transient]


def _undeclared_fields(ref: Address[Any]) -> list[str]:
    parts = actor_of(ref).program.model.schema.parts
    return [name for name in getattr(ref.data, "__dict__", ()) if name not in parts and name[:1] != "_"]
