"""Converts a swarm to and from a pandas DataFrame, and summarises it for a notebook."""

from __future__ import annotations

import sys
from collections import Counter
from functools import lru_cache
from typing import Any, Final

import numpy as np

from fsm_actors.errors import DataError
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.population import tally
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.state import SwarmState
from fsm_actors.tables import display
from fsm_actors.tables.cells import Cells
from fsm_actors.tables.frames import BETWEEN_STATES, own_column, pandas
from fsm_actors.tables.population import NAME, STATE, Headings, converter

_FITS: Final = {"bool": "b", "int": "i", "float": "iuf"}  # the kinds of array that need no look at each cell


def outcomes(crowd: SwarmState, removed: bool = False) -> Counter[str]:
    """How many entities each final state has ended. With `removed`, those that have lost their rows count too."""
    return Counter(tally(crowd, crowd.outcome)) + Counter(crowd.removed if removed else {})


def to_frame(crowd: SwarmState) -> Any:
    fields = crowd.plan.columns
    columns: dict[str, Any] = {own_column("id", fields): crowd.ids, own_column("state", fields): _states(crowd)}
    for name, column in fields.items():
        if not column.field.transient:
            choices = np.array([getattr(choice, "value", choice) for choice in column.choices], object)
            columns[name] = choices[crowd.data[name].astype(np.intp)] if column.choices else crowd.data[name]
            if column.refers:
                columns[name] = [getattr(ref, "name", ref) for ref in column.shown(crowd.data[name], crowd.book)]
    return pandas().DataFrame(columns, copy=True).infer_objects()


def _states(crowd: SwarmState) -> Array:
    """Each entity's leaves as text, or the final state that has ended it. Each distinct text is made once."""
    nodes, codes, texts = crowd.model.nodes, np.zeros(crowd.size, np.int64), [""]
    base = len(nodes) + 1
    for leaves in (*crowd.table.slots(), crowd.outcome):
        pairs, codes = np.unique(codes * base + leaves + 1, return_inverse=True)
        found = (divmod(pair, base) for pair in pairs.tolist())
        texts = [BETWEEN_STATES.join(filter(None, (texts[old], leaf and nodes[leaf - 1].path))) for old, leaf in found]
    return np.array(texts, object).take(codes)


def is_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def from_frame(plan: Plan, frame: Any, size: int, state: Any) -> tuple[dict[str, Any], Any]:
    """The `data` and the `state` of a swarm. The `state` that is given is for the rows that name none."""
    if len(frame) != size:
        raise DataError(f"the frame has {len(frame):,} rows for {size:,} entities; give len(frame) as the size")
    places = Headings(plan.model.schema).columns(list(map(str, frame.columns)))
    places.pop(NAME, None)
    data = {column: _values(plan, column, frame.iloc[:, place]) for column, place in places.items()}
    if STATE in data:
        each = state if np.ndim(state) and len(state) == size > plan.program.width else [state] * size
        state = np.fromiter((own or usual for own, usual in zip(data.pop(STATE), each, strict=True)), object, size)
    return data, state


def _values(plan: Plan, column: str, series: Any) -> Any:
    field = None if column == STATE else plan.model.schema.field(column)
    gaps, array = series.isna().to_numpy(), series.to_numpy()
    if field is not None and array.dtype.kind in _FITS.get(field.kind, "") and not gaps.any():
        return array
    convert = converter(plan.program, column, Cells(",", ""), swarm=True)
    remembered = lru_cache(4096, typed=True)(convert)
    default = lru_cache(1)(lambda: None if field is None else plan.model.schema.defaults([column])[column])
    values: list[Any] = []
    try:
        for cell, gap in zip(series.tolist(), gaps.tolist(), strict=True):
            cell = cell.strip() if isinstance(cell, str) else cell
            if gap or (isinstance(cell, str) and not cell):
                values.append(None if field is not None and field.optional else default())
            else:
                values.append((remembered if isinstance(cell, str | int | float) else convert)(cell))
    except DataError as error:
        label = series.index.tolist()[len(values)]
        raise DataError(f"in row {label!r:.80} of the frame, in the column {series.name!r:.80}: {error}") from None
    return values


def html(crowd: SwarmState, counts: Counter[str]) -> str:
    """The count in each state, and the range of each field."""
    rows: list[tuple[Any, ...]] = []
    for name, column in crowd.plan.columns.items() if crowd.size else ():
        values = crowd.data[name]
        if column.choices:
            tally = zip(column.choices, np.bincount(values).tolist(), strict=False)
            shown = (f"{getattr(choice, 'value', choice)} {count:,}" for choice, count in tally if count)
            rows.append((name, None, None, None, ", ".join(shown)))
        elif not column.refers:
            with np.errstate(all="ignore"):
                rows.append((name, values.min().item(), values.mean().item(), values.max().item(), None))
    title = f"Swarm of {crowd.size:,} {crowd.model.name}"
    fields = display.table(("field", "min", "mean", "max", ""), rows)
    return display.page(title, display.counts_table(counts + outcomes(crowd)), fields)
