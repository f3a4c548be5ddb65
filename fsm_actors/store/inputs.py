"""Input from outside, as the JSON values of a recording's log. `playback` is the way back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.errors import SnapshotError
from fsm_actors.json_checks import expect, integer, texts
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.encoding import Unsavable
from fsm_actors.persist.world.encoding import WorldEncoder, write_settings
from fsm_actors.persist.world.saving import appendix
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.messages import Envelope
from fsm_actors.runtime.core.options import settings_from
from fsm_actors.runtime.core.saving import Saved
from fsm_actors.space.layers import Layer


class InputWriter:
    """Each method writes one kind of input, or raises `SnapshotError`.

    `new_encoder` takes the charts whose types it is to know; by default those of the living actors.
    `number_of` gives a chart's number in the recording.
    """

    def __init__(self, new_encoder: Callable[..., WorldEncoder], number_of: Callable[[Model], int]) -> None:
        self._new_encoder, self._number_of = new_encoder, number_of
        self._encoder = new_encoder()

    def envelope(self, actor: Actor, envelope: Envelope) -> Saved:
        return self._write(
            "a message from outside",
            lambda encoder: {"to": encoder.address(actor), **encoder.mail(actor, [envelope])[0]},
        )

    def publish(self, name: str, event: Any, sender: Address[Any] | None) -> Saved:
        return self._write("a publish", lambda encoder: encoder.envelope((name, event, sender, None)))

    def result(self, number: int, value: Any, error: Exception | None, label: str, signature: str | None) -> Saved:
        call = {"call": number, "label": label, "arguments": signature}
        try:
            return self._write(
                "the result of me.call",
                lambda encoder: call | {"value": encoder.value(value), "error": encoder.value(error)},
            )
        except SnapshotError as refusal:
            advice = "a recording stores each result, so return plain values, or use chart.register(cls, save=, load=)"
            raise SnapshotError(f"{str(refusal).partition(';')[0]}; {advice}") from refusal.__cause__

    def spawn(self, model: Model, name: str | None, data: Any, options: Any, parent: Actor | None) -> Saved:
        def encode(usual: WorldEncoder) -> Saved:
            encoder = self._encoder = self._new_encoder(dict.fromkeys([*usual.models, model]))
            if isinstance(data, model.schema.cls) and not model.schema.parts:
                encoder.check_data(data, model.schema, name or model.name)
            if encoder.loss is not None:
                raise encoder.loss
            return {
                "chart": self._number_of(model),
                "name": name,
                "data": None if data is None else encoder.spawn_data(data, model),
                "options": write_settings(settings_from(options)._replace(state=options.get("state")))
                if options
                else {},
                "update": encoder.strategy(options.get("update")),
                "parent": parent and encoder.address(parent),
            }

        return self._write("a spawn", encode)

    def _write(self, what: str, encode: Callable[[WorldEncoder], Saved]) -> Saved:
        if self._encoder.gone or self._encoder.places:  # these hold only for the input that they were made for
            self._encoder = self._new_encoder(self._encoder.models)
        try:
            try:
                content = encode(self._encoder)
            except Unsavable:  # the chart that knows the type may have come since the encoder was made
                self._encoder = self._new_encoder()
                content = encode(self._encoder)
        except Unsavable as error:
            raise error.of(what) from error.__cause__
        if self._encoder.gone:
            content |= appendix(self._encoder)
        while self._encoder.swarm_charts:
            self._number_of(model_of(self._encoder.swarm_charts.pop()))
        return content


def write_cell(cell: int, value: Any) -> list[Any]:
    """A value goes as text, since JSON has no NaN and rounds large integers."""
    return [cell, value.hex() if type(value) is float else str(value)]


def read_cell(layer: Layer, saved: Any) -> Callable[[], object]:
    """Returns what sets that cell."""
    cell, text = saved
    value = text == "True" if layer.kind == "bool" else (float.fromhex if layer.kind == "float" else layer.cls)(text)
    layer.values[integer(cell, 0)]  # a cell that the grid lacks shows now that the log is damaged
    return partial(layer.values.__setitem__, cell, layer.checked(value))


def write_changes(changes: Changes) -> dict[str, Any]:
    renames = {"rename_states": dict(changes.rename_states or {}), "rename_fields": dict(changes.rename_fields or {})}
    return {**renames, "fallback": bool(changes.fallback)}


def read_changes(saved: Any) -> Changes:
    changes = Changes(saved["rename_states"], saved["rename_fields"], expect(saved["fallback"], bool))
    for renames in (changes.rename_states, changes.rename_fields):
        texts([*expect(renames, dict).values()])
    return changes
