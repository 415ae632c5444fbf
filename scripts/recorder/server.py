"""The one server that a recorded application talks to: it assigns scenarios, plays the model and receives OTLP."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripts.recorder.providers import encode_reply
from scripts.recorder.scenarios import SCENARIOS, STEP_LIMIT, SYSTEM_PROMPT
from tests.support.loopback_server import LoopbackServer, Request, Response

EMPTY_PROTOBUF = Response(200, b"", (("Content-Type", "application/x-protobuf"),))


@dataclass
class Run:
    name: str
    spans: ExportTraceServiceRequest = field(default_factory=ExportTraceServiceRequest)
    logs: ExportLogsServiceRequest = field(default_factory=ExportLogsServiceRequest)
    call_count: int = 0
    successful_call_count: int = 0
    outcome: dict[str, Any] = field(default_factory=dict)
    """The `answer` that the application returned, or the exception that it `raised`."""


class RecordingServer(LoopbackServer):
    def __init__(self, scenario_names: list[str]) -> None:
        super().__init__()
        self.runs: list[Run] = []
        self._pending_names = list(scenario_names)

    def handle(self, request: Request, send: Callable[[Response], None]) -> None:
        if request.path == "/scenario":
            return send(Response(200, self._start_next_run()))
        if request.path.startswith("/langfuse/"):  # its SDK always exports to a Langfuse server too
            return send(EMPTY_PROTOBUF)
        run = self.runs[-1]
        if request.path == "/outcome":
            run.outcome = json.loads(request.body)
            return send(Response(200, {}))
        if request.path in ("/v1/traces", "/v1/logs"):
            (run.spans if request.path == "/v1/traces" else run.logs).MergeFromString(request.body)
            return send(EMPTY_PROTOBUF)
        replies = SCENARIOS[run.name].replies
        reply = replies[min(run.call_count, len(replies) - 1)]
        run.call_count += 1
        run.successful_call_count += not reply.error
        return send(encode_reply(reply, json.loads(request.body), request.path))

    def _start_next_run(self) -> dict[str, Any] | None:
        if not self._pending_names:
            return None
        name = self._pending_names.pop(0)
        self.runs.append(Run(name))
        return {
            "name": SCENARIOS[name].feature or name,
            "question": SCENARIOS[name].question,
            "session_id": get_session_id(name),
            "system_prompt": SYSTEM_PROMPT,
            "step_limit": STEP_LIMIT if name == "step_limit" else 10,
        }


def get_session_id(scenario_name: str) -> str:
    return f"session-{SCENARIOS[scenario_name].follows or scenario_name}"
