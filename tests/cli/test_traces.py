"""Spans over OTLP, read with OpenTelemetry's own protobuf types and a real gRPC server."""

import base64
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from support import FIX_CALC, call, reply

pytestmark = pytest.mark.any_runner


def from_json(body):
    """OTLP's JSON is protobuf's, except that ids are hexadecimal."""
    as_base64 = lambda id: id[1] + base64.b64encode(bytes.fromhex(id[2].decode()))  # noqa: E731
    return json_format.Parse(re.sub(rb'(Id":")([0-9a-f]+)', as_base64, body), ExportTraceServiceRequest())


class Collector(service.TraceServiceServicer):
    def __init__(self):
        self.received = []
        self.endpoints = {}

    def Export(self, request, context):
        self.received.append((request, dict(context.invocation_metadata())))
        return ExportTraceServiceResponse()


@pytest.fixture
def collector():
    collector = Collector()
    readers = {"application/json": from_json, "application/x-protobuf": ExportTraceServiceRequest.FromString}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/v1/traces":
                collector.received.append((readers[self.headers["content-type"]](body), self.headers))
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    http, rpc = HTTPServer(("127.0.0.1", 0), Handler), grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(collector, rpc)
    ports = {"http": http.server_port, "grpc": rpc.add_insecure_port("127.0.0.1:0")}
    collector.endpoints = {kind: f"http://127.0.0.1:{port}" for kind, port in ports.items()}
    threading.Thread(target=http.serve_forever, daemon=True).start()
    rpc.start()
    yield collector
    rpc.stop(None)
    http.shutdown()


def attributes(owner):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in owner.attributes}


@pytest.mark.parametrize("protocol", ["", "http/json", "grpc"])
def test_a_run_arrives_as_one_trace(calc, collector, protocol):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.endpoints["grpc" if protocol == "grpc" else "http"],
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b+c=,x-other=1",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "180000",
        "OTEL_SERVICE_NAME": "nightly",
        "TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01",
    }
    before = time.time_ns()
    replies = [reply(call("read", path="missing.py"), input_tokens=700), reply("It subtracts.", FIX_CALC)]
    result = calc.fix(replies=replies, env=env)
    assert result.status == 0 and "spans" not in result.stderr

    [(request, headers)] = collector.received
    assert headers["x-team"] == "a b+c=" and attributes(request.resource_spans[0].resource)["service.name"] == "nightly"
    root, *rest = request.resource_spans[0].scope_spans[0].spans
    assert (root.name, root.trace_id.hex(), root.parent_span_id.hex()) == ("invoke_agent testmend", "ab" * 16, "cd" * 8)
    assert before < root.start_time_unix_nano < root.end_time_unix_nano < time.time_ns()
    assert attributes(root)["gen_ai.conversation.id"] == result.json["run"]
    by_id = {span.span_id: span for span in [root, *rest]}
    for span in rest:
        parent = by_id[span.parent_span_id]
        assert parent.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= parent.end_time_unix_nano and span.trace_id == root.trace_id

    chats = [attributes(span) for span in rest if span.name.startswith("chat ")]
    assert [(chat["gen_ai.provider.name"], chat["gen_ai.usage.input_tokens"]) for chat in chats] == [
        ("replay", 700),
        ("replay", 100),
    ]
    tools = {attributes(span)["gen_ai.tool.name"]: span.status.code for span in rest if "execute_tool" in span.name}
    assert tools == {"read": root.status.STATUS_CODE_ERROR, "edit": root.status.STATUS_CODE_UNSET}
    assert not re.search("subtracts|a \\+ b|missing.py", str(request))


def test_export_can_be_off_and_its_failure_is_only_a_warning(calc, collector):
    endpoint = collector.endpoints["http"]
    calc.fix("--model", "nobody/nothing", env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SDK_DISABLED": "true"})
    result = calc.fix(replies=[reply(FIX_CALC)], env={"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{endpoint}/wrong"})
    assert result.status == 0 and "404" in result.stderr and collector.received == []
