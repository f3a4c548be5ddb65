"""Traces and metrics for OpenTelemetry: `world.observe(OpenTelemetryObserver())`.

Only the API is used here. The application sets up the SDK, and so decides what is sampled and where it goes.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter
from typing import Any, Final

from fsm_actors.extras import require

require("opentelemetry.trace", "otel")

from opentelemetry import context, metrics, trace  # noqa: E402
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator  # noqa: E402

from fsm_actors import limits  # noqa: E402
from fsm_actors.api.observer import Observer  # noqa: E402
from fsm_actors.chart.events import BUBBLE, ERROR, Event, name_of  # noqa: E402
from fsm_actors.chart.model import Action  # noqa: E402
from fsm_actors.engine import logs  # noqa: E402
from fsm_actors.engine.observers import Step, Tracer  # noqa: E402
from fsm_actors.engine.run.entity import Entity  # noqa: E402
from fsm_actors.engine.run.records import KEPT  # noqa: E402
from fsm_actors.persist.readable import readable  # noqa: E402

__all__ = ["OpenTelemetryObserver"]

_ACTOR: Final = "fsm_actors.actor"
_CHART: Final = "fsm_actors.chart"
_EVENT: Final = "fsm_actors.event"
_KIND: Final = "fsm_actors.kind"
_OUTCOME: Final = "fsm_actors.outcome"
_TRIGGER: Final = "fsm_actors.trigger"
_SECONDS: Final = (1e-5, 1e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600, 3600)
_DEPTHS: Final = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 10_000, 100_000)
_W3C: Final = TraceContextTextMapPropagator()


class OpenTelemetryObserver(Observer):
    """An observer that reports traces and metrics to OpenTelemetry. Pass it to `world.observe`.

    It makes a span for each step, async handler and task, and measures mailboxes, handlers and timers. It uses the
    global providers unless you pass your own. With `payloads`, spans include the fields of their events. A world that
    it observes carries each sender's context with its messages, which links the spans.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        payloads: bool = False,
    ) -> None:
        self._tracer = _Tracer(
            trace.get_tracer("fsm_actors", tracer_provider=tracer_provider),
            metrics.get_meter("fsm_actors", meter_provider=meter_provider),
            payloads,
        )

    def on_unhandled(self, actor: str, event: Any) -> None:
        self._tracer.note_unhandled(actor, event)

    def on_error(self, actor: str, error: BaseException) -> None:
        self._tracer.note_error(actor, error)


@contextmanager
def _harmless() -> Iterator[None]:
    """A span processor or a sampler that raises must hurt no actor."""
    try:
        yield
    except Exception as error:
        logs.report("error", "an observer raised", method="telemetry", exc_info=error)


class _Tracer(Tracer):
    """Names of spans and attributes of metrics come from the chart alone, so that there are only so many."""

    def __init__(self, spans: trace.Tracer, meter: metrics.Meter, payloads: bool) -> None:
        def histogram(name: str, unit: str, description: str, bounds: tuple[float, ...]) -> metrics.Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=bounds)

        self._spans, self._payloads = spans, payloads
        self._open: dict[Entity, trace.Span] = {}  # of the machines that are in a step
        # An error comes by again as an event, and as a failure. These keys keep no traceback alive.
        self._recorded: deque[tuple[int, type, str]] = deque(maxlen=1024)
        self._depth = histogram(
            "fsm_actors.mailbox.depth", "{message}", "The mail that waits for an actor when an event joins it", _DEPTHS
        )
        self._duration = histogram(
            "fsm_actors.handler.duration", "s", "The real time that a step, an async handler or a task took", _SECONDS
        )
        self._lateness = histogram("fsm_actors.timer.lateness", "s", "How long after its time a timer fired", _SECONDS)

    # Spans

    def run_step(self, me: Entity, trigger: str, event: Any, run: Callable[[], Any]) -> Any:
        if me in self._open:  # choosing and taking are one step
            return run()
        earlier_errors, earlier_failure = (len(me.work.errors), me.work.failure) if me.work else (0, None)
        with self._span(me, "step", trigger, event) as span:
            self._open[me] = span
            try:
                outcome = run()
            finally:
                del self._open[me]
            if outcome is BUBBLE or outcome is KEPT:
                span.set_attribute(_OUTCOME, "declined" if outcome is BUBBLE else "deferred")
            if (work := me.work) is not None:
                for error, _ in work.errors[earlier_errors:]:
                    self._record(span, error)
                if work.failure is not None and work.failure is not earlier_failure:
                    self._record(span, work.failure)
            # An error in an update hook or a polled guard has had no span of its own.
            cause = getattr(event, "error", None) if isinstance(event, Event) and event.type == ERROR else None
            if isinstance(cause, BaseException) and not self._is_recorded(cause):
                self._record(span, cause)
            return outcome

    def note_step(self, me: Entity, step: Step) -> None:
        if (span := self._open.get(me)) is not None and span.is_recording():
            paths = {key: getattr(step, key) for key in ("exited", "paused", "entered", "resumed", "states")}
            span.set_attributes({f"fsm_actors.{key}": states for key, states in paths.items() if states})
            span.set_attribute(_OUTCOME, "taken")

    @contextmanager
    def around_job(self, me: Entity, action: Action, event: Any) -> Iterator[None]:
        with self._span(me, action.kind, action.label, event) as span:
            try:
                yield
            except Exception as error:
                self._record(span, error)
                raise
            except BaseException:
                span.set_attribute(_OUTCOME, "cancelled")
                raise

    def note_unhandled(self, actor: str, event: Any) -> None:
        span = self._spans.start_span("unhandled", attributes={_ACTOR: actor, _OUTCOME: "unhandled"})
        self._describe(span, event)
        span.end()

    def note_error(self, actor: str, error: BaseException) -> None:
        if not self._is_recorded(error):
            span = self._spans.start_span("error", attributes={_ACTOR: actor})
            self._record(span, error)
            span.end()

    @contextmanager
    def _span(self, me: Entity, kind: str, trigger: str, event: Any) -> Iterator[trace.Span]:
        chart = me.program.model.name
        labels = {_CHART: chart, _KIND: kind, _TRIGGER: trigger}
        span: trace.Span = trace.INVALID_SPAN
        with _harmless():
            span = self._spans.start_span(f"{chart} {trigger}", attributes=labels | {_ACTOR: me.name})
            self._describe(span, event)
        began = perf_counter()
        try:
            with _current(trace.set_span_in_context(span)):
                yield span
        finally:
            with _harmless():
                self._duration.record(perf_counter() - began, labels, trace.set_span_in_context(span))
                span.end()

    def _describe(self, span: trace.Span, event: Any) -> None:
        if event is not None and span.is_recording():
            span.set_attribute(_EVENT, name_of(event)[: limits.SPAN_TEXT])
            if self._payloads:
                span.set_attribute("fsm_actors.payload", json.dumps(readable(event))[: limits.SPAN_TEXT])

    def _record(self, span: trace.Span, error: BaseException) -> None:
        with _harmless():
            span.set_status(trace.StatusCode.ERROR)
            span.set_attribute("error.type", type(error).__qualname__)
            self._recorded.append(_key_of(error))
            span.record_exception(error)

    def _is_recorded(self, error: BaseException) -> bool:
        with _harmless():
            return _key_of(error) in self._recorded
        return True

    # Metrics

    def note_mail(self, chart: str, waiting: int) -> None:
        with _harmless():
            self._depth.record(waiting, {_CHART: chart})

    def note_timer(self, chart: str, kind: str, lateness: float) -> None:
        with _harmless():
            self._lateness.record(max(lateness, 0.0), {_CHART: chart, _TRIGGER: kind})

    # Between processes

    def inject(self) -> str | None:
        headers: dict[str, str] = {}
        _W3C.inject(headers)
        return " ".join(filter(None, map(headers.get, ("traceparent", "tracestate")))) or None

    def extracted(self, carrier: str | None) -> AbstractContextManager[None]:
        parent, _, state = (carrier or "").partition(" ")
        headers: Mapping[str, str] = {"traceparent": parent, "tracestate": state}
        return _current(_W3C.extract(headers, context.Context()))


@contextmanager
def _current(values: context.Context) -> Iterator[None]:
    token = context.attach(values)
    try:
        yield
    finally:
        context.detach(token)


def _key_of(error: BaseException) -> tuple[int, type, str]:
    return id(error), type(error), str(error)[:100]
