"""Input from outside, as the JSON values of a recording's log. `playback` is the way back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.persist.values import Unsavable
from fsm_actors.persist.world import saving as snapshot
from fsm_actors.persist.world.encoding import WorldEncoder, write_settings
from fsm_actors.runtime.core.options import settings_from
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.store.coroutines import RememberedCalls


class InputWriter:
    """`number_of` gives a chart's number in the recording."""

    def __init__(self, kernel: Kernel, number_of: Callable[[Model], int]) -> None:
        self.kernel, self.number_of = kernel, number_of
        self.encoder = WorldEncoder(kernel)

    def write(self, kind: str, details: tuple[Any, ...]) -> dict[str, Any]:
        """A letter, publish, result or spawn, as the journal was told of it. Raises `SnapshotError`."""
        if self.encoder.gone or self.encoder.places:
            self.encoder = WorldEncoder(self.kernel, self.encoder.models)
        try:
            try:
                content = self._encode(kind, details)
            except Unsavable:  # the chart that knows the type may have come since the encoder was made
                self.encoder = WorldEncoder(self.kernel)
                content = self._encode(kind, details)
        except Unsavable as error:
            what = {"result": "the result of me.call", "letter": "a message from outside"}.get(kind, f"a {kind}")
            raise error.of(what) from error.__cause__
        if self.encoder.gone:
            content |= snapshot.appendix(self.encoder)
        while self.encoder.swarm_charts:
            self.number_of(model_of(self.encoder.swarm_charts.pop()))
        return content

    def _encode(self, kind: str, details: tuple[Any, ...]) -> dict[str, Any]:
        encoder = self.encoder
        if kind == "letter":
            return {"to": encoder.address(details[0]), **encoder.mail(details[0], [details[1]])[0]}
        if kind == "publish":
            return encoder.letter((details[0], details[1], details[2], None))
        if kind == "result":
            number, value, error, label = details
            calls = self.kernel.calls
            signature = calls.signatures.get(number) if isinstance(calls, RememberedCalls) else None
            outcome = {"value": encoder.value(value), "error": encoder.value(error)}
            return {"call": number, "label": label, "arguments": signature, **outcome}
        chart, name, data, options, parent = details
        model = model_of(chart)
        encoder = self.encoder = WorldEncoder(self.kernel, dict.fromkeys([*encoder.models, model]))
        if isinstance(data, model.schema.cls) and not model.schema.parts:
            encoder.check_data(data, model.schema, name or model.name)
        if encoder.loss is not None:
            raise encoder.loss
        return {
            "chart": self.number_of(model),
            "name": name,
            "data": None if data is None else encoder.given(data, model),
            "options": write_settings(settings_from(options)) if options else {},
            "update": encoder.strategy(options.get("update")),
            "parent": parent and encoder.address(parent),
        }
