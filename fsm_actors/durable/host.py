"""What all parts of one durable world share: its options, charts, clock and observers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from secrets import token_hex
from typing import Any, Final, NamedTuple

from fsm_actors.chart.model import Model
from fsm_actors.durable.charts import DeployedChart
from fsm_actors.durable.codec import Codec
from fsm_actors.durable.deploy import deploy
from fsm_actors.durable.refs import Port
from fsm_actors.durable.sql.database import MICROSECONDS, Database
from fsm_actors.durable.sql.tables import Scope
from fsm_actors.engine.observers import Observers
from fsm_actors.errors import UsageError

_UNTRACED: Final = nullcontext()


class Options(NamedTuple):
    """The arguments of `DurableWorld`, checked."""

    version: int
    rename_states: Mapping[str, str] | None
    rename_fields: Mapping[str, str | None] | None
    timeout: float
    lease: float
    cache: int
    clock: Callable[[], float] | None
    create: bool
    keeps_unhandled: bool
    shared: Any
    seed: int
    observers: Observers


class Host:
    """`world` is the public `DurableWorld`, and `port` takes the calls of its references."""

    database: Database  # once the world is open

    def __init__(self, world: Any, port: Port, models: list[Model], options: Options) -> None:
        self.world, self.options = world, options
        self.shared, self.seed, self.observers = options.shared, options.seed, options.observers
        self.codec = Codec(models, port)
        self.scope = Scope(token_hex(12), tuple(model.name for model in models), options.version)
        self.charts: dict[str, DeployedChart] = {}
        self.unhandled: Counter[str] = Counter()  # the sent events that no rule has taken, by their name

    def deploy(self) -> None:
        """Checks the charts and the renames, and fills in `charts`."""
        self.charts = deploy(self, self.options.rename_states, self.options.rename_fields, self.options.version)

    def now(self) -> int:
        if self.options.clock is None:
            return self.database.now()
        time = self.options.clock()
        if isinstance(time, bool) or not isinstance(time, int | float) or not 0 <= time < 1e12:
            raise UsageError(f"`clock` must give the seconds since 1970, as time.time does, not {time!r:.80}")
        return round(time * MICROSECONDS)

    def trace(self) -> str | None:
        """Returns the trace context of the running code, for a message to carry."""
        return None if self.observers.tracer is None else self.observers.tracer.inject()

    def traced(self, carrier: str | None) -> AbstractContextManager[Any]:
        return _UNTRACED if self.observers.tracer is None else self.observers.tracer.extracted(carrier)
