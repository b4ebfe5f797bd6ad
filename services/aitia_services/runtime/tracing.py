"""OpenTelemetry traces. They are off, and cost nothing, unless the environment names a collector."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

Kind = Literal["INTERNAL", "SERVER", "CONSUMER"]
Carrier = Iterable[tuple[str, str | bytes | None]]

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_FIELDS = ("traceparent", "tracestate")  # and no baggage, which could carry anything out of a domain
_NOTHING = nullcontext()

log = logging.getLogger(__name__)
_tracers: "list[Tracer]" = []


@contextmanager
def exporting(service: str) -> Iterator[None]:
    if not any(map(os.environ.get, _ENDPOINTS)):
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        log.warning("a collector is named, but no traces are sent; install aitia[tracing]")
    else:
        name = os.environ.get("OTEL_SERVICE_NAME") or f"aitia-{service}"
        provider = TracerProvider(resource=Resource.create({"service.name": name}), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        _tracers.append(provider.get_tracer("aitia"))
    try:
        yield
    finally:
        if _tracers:
            _tracers.pop()
            provider.shutdown()


def span(
    name: str, kind: Kind = "INTERNAL", parent: Carrier | None = None, case: str = ""
) -> AbstractContextManager[None]:
    """A span below the current one, or below the one in `parent`: gRPC metadata, HTTP or Kafka headers."""
    return _span(name, kind, parent, case) if _tracers else _NOTHING


@contextmanager
def _span(name: str, kind: Kind, parent: Carrier | None, case: str) -> Iterator[None]:
    from opentelemetry.trace import SpanKind, StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    fields = {
        key: value.decode("latin-1") if isinstance(value, bytes) else value
        for key, value in parent or ()
        if key in _FIELDS and value
    }
    context = TraceContextTextMapPropagator().extract(fields) if fields else None
    attributes = {"aitia.case_id": case} if case else {}
    # The text of an error may name private readings, so only its kind is kept.
    with _tracers[-1].start_as_current_span(
        name, context, SpanKind[kind], attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_status(StatusCode.ERROR)
            current.set_attribute("error.type", type(error).__name__)
            raise


def headers() -> list[tuple[str, str]]:
    """The current span, for the next service to continue."""
    if not _tracers:
        return []
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    fields: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(fields)
    return list(fields.items())


def ids() -> dict[str, str]:
    """The fields that tie a line of the log to the current span."""
    if parent := dict(headers()).get("traceparent"):
        _, trace_id, span_id, _ = parent.split("-")
        return {"trace_id": trace_id, "span_id": span_id}
    return {}
