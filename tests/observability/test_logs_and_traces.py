"""What a running service says about itself."""

import json
import logging
import os
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from aitia_api.client import Client
from aitia_services.runtime import logs, tracing
from aitia_services.runtime.secrets import Secret
from tests.security.site import TOKENS, refusal, secure_site
from tests.services.site import Server


@pytest.fixture
def spans(monkeypatch):
    """What a collector on loopback has received, by service."""
    received = defaultdict(list)

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                name = next(
                    a.value.string_value for a in group.resource.attributes if a.key == "service.name"
                )
                received[name] += [span for scope in group.scope_spans for span in scope.spans]
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield received
        collector.shutdown()


async def test_one_trace_and_json_logs_follow_a_case_across_processes(tmp_path, spans):
    common = ["--config", secure_site(tmp_path), "--data-dir", tmp_path]
    with (
        Server("coalition", *common) as manager,
        Server("agent", "--coalition", manager.listening().address, *common) as agents,
    ):
        agents.listening().ready()
        async with Client(manager.address, token=TOKENS["noc"]) as client:
            await client.report("power", "link-7", {"volt": "yes"})
            assert (
                await refusal(client.report("power", "link-8", {"secret_sensor": "1"})) == "INVALID_ARGUMENT"
            )
        async with Client(manager.address, token="wrong-0123456789abcdef") as client:
            assert [await refusal(client.agents()) for _ in range(3)] == ["UNAUTHENTICATED"] * 3
        for server in (agents, manager):
            server.process.terminate()
            assert server.process.wait() == 0
        lines = [json.loads(line) for line in manager.log()]

    (stored,) = [line for line in lines if line["message"] == "stored revision 1"]
    assert stored["case_id"] == "link-7"
    assert len([line for line in lines if line["message"].startswith("refused")]) == 1
    trace = {
        s.span_id: s for group in spans.values() for s in group if s.trace_id.hex() == stored["trace_id"]
    }
    assert {(s.name, s.parent_span_id and trace[s.parent_span_id].name) for s in trace.values()} == {
        ("DomainService/ReportFindings", b""),
        ("CoalitionService/Diagnose", "DomainService/ReportFindings"),
        ("AgentService/Argue", "CoalitionService/Diagnose"),
    }
    assert set(spans) == {"aitia-agent", "aitia-coalition"}
    assert not [word for word in ("0123456789abcdef", "volt", "secret_sensor") if word in f"{lines}{spans}"]


def test_a_trace_crosses_kafka_headers(spans):
    assert tracing.headers() == []
    with tracing.exporting("test"):
        with tracing.span("produce"):
            headers = [(name, value.encode()) for name, value in tracing.headers()]
        with tracing.span("consume", "CONSUMER", [("other", None), *headers]):
            pass
        with tracing.span("garbled", "CONSUMER", [("traceparent", b"\xff")]):
            pass
    produce, consume, garbled = spans["aitia-test"]
    assert consume.parent_span_id == produce.span_id and not garbled.parent_span_id


def record(message, error=None):
    return logging.LogRecord("x", logging.INFO, "", 0, "%s", (message,), error and (type(error), error, None))


@given(st.text(st.characters()), st.text(min_size=1))
def test_any_text_stays_on_its_line(message, case):
    with logs.about(case):
        as_json, as_text = (logs.Formatter(style).format(record(message)) for style in (True, False))
    assert json.loads(as_json)["case_id"] == case and "\n" not in as_json and as_text.isprintable()


def test_a_secret_that_an_error_repeats_is_hidden(monkeypatch):
    monkeypatch.setenv("PASSWORD", 'swo"rdfish')
    password = Secret(env="PASSWORD").read(None, "password")
    for style in (True, False):
        line = logs.Formatter(style).format(record(f"tried {password}", ValueError(password)))
        assert line.count("[secret]") == 2 and "rdfish" not in line


def test_a_log_that_nobody_reads_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(logs, "_BACKLOG", 5)
    reading, writing = os.pipe()
    writer = logs.Writer(writing)
    for _ in range(100):
        writer.emit(record("x" * 2**17))
    with os.fdopen(reading) as lines:
        for _ in range(5):
            next(lines)
        writer.emit(record("at last"))
        assert "lines were dropped" in next(line for line in lines if not line.startswith("x"))
        writer.close()
    os.close(writing)
