"""What a snapshot holds of a space: its shape, its layers, and whatever the actors' own data does not tell.

The index is derived again from that data. Where an actor differs from what the others see of it, as it may in the
middle of a round, that is saved with it.
"""

from __future__ import annotations

import sys
import zlib
from array import array
from binascii import a2b_base64, b2a_base64
from contextlib import suppress
from typing import Any

from fsm_actors.errors import DataError, SnapshotError, UnknownName
from fsm_actors.json_checks import expect, integer, texts
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.space.member import Member
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.space.layers import KINDS, Layer
from fsm_actors.space.members import FIELD
from fsm_actors.space.shapes import Grid, Place, as_json


class SavedSpace(Part):
    """`space` is None in a world that has none."""

    def __init__(self, space: Tracker | None) -> None:
        self._space = space
        self._shape_hash = ""

    def ended(self) -> list[Actor]:
        """Those that have ended in this round, and are still seen."""
        if self._space is None:
            return []
        self._space.catch_up()
        return [member.actor for member in self._space.changed if not member.actor.alive and member.place is not None]

    def save(self, saved: Saved) -> None:
        if space := self._space:
            layers = {name: {"kind": layer.kind, "values": _packed(layer)} for name, layer in space.layers.items()}
            shape = space.shape._describe()
            saved["space"] = {"shape": shape, "layers": layers, "shows": sorted(space.shown), "left": list(space.left)}

    def hashed(self) -> Saved:
        if (space := self._space) is None:
            return {}
        self._shape_hash = self._shape_hash or _hash(repr(space.shape._describe()).encode())
        return {"(space)": self._shape_hash} | {
            f"(layer {name})": [layer.kind, layer.values if layer.kind == "text" else _hash(_bytes(layer.values))]
            for name, layer in space.layers.items()
        }

    def load(self, saved: Saved) -> None:
        space, entry = self._space, saved.get("space")
        theirs = entry and expect(entry["shape"], dict)
        if theirs != (space and space.shape._describe()):
            wanted = f"the space {theirs!r:.80}" if theirs else "no space"
            raise SnapshotError(f"the saved world has {wanted}; give this one the same")
        if space is None or entry is None:
            return
        space.show(texts(entry["shows"]))
        for name, one in expect(entry["layers"], dict).items():
            grid = expect(space.shape, Grid)
            if name not in space.layers or space.layers[name].kind != one["kind"]:
                space.layers[name] = Layer(name, grid.width, grid.height, KINDS[one["kind"]]())
            _unpack(one["values"], space.layers[name])
        for cell in entry["left"]:
            space.taken[integer(cell, 0)] += 1
            space.left.append(cell)

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if (space := self._space) is None or (member := space.members.get(actor)) is None:
            return
        if space.changed:
            space.catch_up()
        if actor.alive and member.held != _granted(space, actor):
            saved["place"] = as_json(member.held)
        if not member.is_up_to_date():
            saved["seen"] = None if member.place is None else _sighting(member, writer)
            if member not in space.changed:  # its data has changed outside a turn, as in an async handler
                saved["seen_stays"] = True

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        if (space := self._space) is None or not (actor.alive or saved.get("seen")):
            return
        if not (kind := space.kind_of(actor.program)).placed and actor.alive:
            return
        member = space.members[actor] = kind.new_member(actor, kind)
        if actor.alive:
            space.hold(member, _place(space, saved["place"]) if "place" in saved else _granted(space, actor))
        if "seen" not in saved:
            space.publish(member)
            return
        if not saved.get("seen_stays"):
            space.changed[member] = None
        if seen := saved["seen"]:
            member.chart, member.at = expect(seen["chart"], str), actor.program.nowhere.copy()
            for path in texts(seen["states"]):
                with suppress(UnknownName):  # the chart has changed
                    node = actor.program.find(f"/{path}")
                    member.at[node.slot] = node.index
            member.copy_fields(kind.fields)
            for name, value in expect(seen["fields"], dict).items():
                setattr(member, FIELD + name, reader.value(value))
            space.search.move(member, _place(space, seen["place"]))

    def clear(self) -> None:
        if self._space is not None:
            self._space.clear()


def _granted(space: Tracker, actor: Actor) -> Place:
    """The place that an actor's data stands for."""
    try:
        return space.fitted(space.wanted_by(actor))
    except DataError:
        return None


def _place(space: Tracker, saved: Any) -> Place:
    return space.fitted(tuple(saved) if isinstance(saved, list) else saved)


def _sighting(member: Member, writer: Writer) -> Saved:
    model = member.program.model
    lasting = [
        (name, key)
        for name, key in member.kind.fields
        if not getattr(model.schema.fields.get(name), "transient", False)
    ]
    return {
        "chart": member.chart,
        "place": as_json(member.place),
        "states": [model.nodes[leaf].path for leaf in member.at[: member.program.width] if leaf >= 0],
        "fields": {name: writer.value(getattr(member, key)) for name, key in lasting if hasattr(member, key)},
    }


def _hash(content: bytes) -> str:
    from hashlib import blake2b

    return blake2b(content, digest_size=16).hexdigest()


def _bytes(values: Any) -> bytes:
    if sys.byteorder == "big":
        values = values[:]
        values.byteswap()
    return bytes(values)


def _packed(layer: Layer) -> Any:
    """Numbers go as compressed bytes, which are small and keep NaN and infinity out of the JSON."""
    if layer.kind == "text":
        return list(layer.values)
    return b2a_base64(zlib.compress(_bytes(layer.values), 1), newline=False).decode()


def _unpack(packed: Any, layer: Layer) -> None:
    """Fills the layer in place, since a swarm may share its memory."""
    old: Any = layer.values
    if layer.kind == "text":
        values: Any = list(map(layer.checked, texts(packed)))
    else:
        try:
            content = zlib.decompressobj().decompress(a2b_base64(expect(packed, str)), len(old) * old.itemsize)
        except zlib.error as error:
            raise ValueError(f"the layer {layer.name!r} is damaged") from error
        values = array(old.typecode, _bytes(array(old.typecode, content)))
    if len(values) != len(old):
        raise ValueError(f"the layer {layer.name!r} does not fit its grid")
    old[:] = values
