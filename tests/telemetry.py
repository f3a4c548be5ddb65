"""Reads spans and metrics through the SDK's in-memory exporters."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from fsm_actors.otel import OpenTelemetryObserver


class Collected:
    def __init__(self, **options):
        self.provider, self.exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer, self.reader = self.provider.get_tracer("user"), InMemoryMetricReader()
        meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.observer = OpenTelemetryObserver(tracer_provider=self.provider, meter_provider=meters, **options)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def lineage(self, name):
        """For each span of that name, the names from its root down to it."""
        by_id = {span.context.span_id: span for span in self.spans}

        def names(span):
            return [*names(by_id[span.parent.span_id]), span.name] if span.parent else [span.name]

        return [names(span) for span in self.spans if span.name == name]

    def errors(self):
        failed = [span for span in self.spans if span.status.status_code is StatusCode.ERROR]
        return [(span.name, event.attributes["exception.type"]) for span in failed for event in span.events]

    def points(self, name):
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        (metric,) = (metric for metric in scope.metrics if metric.name == f"fsm_actors.{name}")
        return {" ".join(point.attributes.values()): point for point in metric.data.data_points}
