"""The data of a visit that was started with `args`, in a snapshot.

Its fields go by their whole dotted names, as in the machine's own data, so the same renames and checks apply.
"""

from __future__ import annotations

from typing import Any

from fsm_actors.chart.model import Node
from fsm_actors.engine.run import calls
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import Call
from fsm_actors.persist.encoding import Encoder, flattened
from fsm_actors.stored import whole


def describe_call(me: Entity, call: Call, encoder: Encoder) -> dict[str, Any]:
    part = call.node.part
    data, prefix = calls.without_calls(me, calls.present_data(me, call), part), prefix_of(call.node)
    values = {prefix + name: value for name, value in flattened(data, part.schema).items()}
    stored = {"data": encoder.fields(values), **encoder.handed_over(data)}
    if call.stamps:
        stored["set_at"] = {name: whole(time) for name, time in call.stamps.items()}
    return stored


def prefix_of(include: Node) -> str:
    return "".join(f"{name}." for name in include.part.names)
