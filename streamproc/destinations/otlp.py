"""Scores as OpenTelemetry `gen_ai.evaluation.result` events: log records that carry the judged trace's id."""

import re
import time
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO

from streamproc.destinations.destination import Destination
from streamproc.destinations.scores import Score
from streamproc.http.sync_client import EndpointResponse

_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")


class Otlp(Destination):
    name = "otlp"
    trace_id_format = "32 hex digits"

    def build_url(self) -> str:
        if self.settings.otlp_logs_url:
            return self.settings.otlp_logs_url
        return self.require_setting(self.settings.otlp_url, "OTEL_EXPORTER_OTLP_ENDPOINT").rstrip("/") + "/v1/logs"

    def build_headers(self) -> Mapping[str, str]:
        setting = self.settings.otlp_logs_headers or self.settings.otlp_headers
        pairs = [
            pair.partition("=") for pair in (setting.get_secret_value() if setting else "").split(",") if pair.strip()
        ]
        if not all(separator and re.fullmatch(r"\s*[\w.-]+\s*", name) for name, separator, _ in pairs):
            raise ValueError("the headers should be name=value pairs, separated by commas")
        headers = {name.strip().lower(): unquote(value).strip() for name, _, value in pairs}
        return headers | {"content-type": "application/x-protobuf"}

    def format_trace_id(self, score: Score) -> str | None:
        return score.otel_trace_id

    def encode_scores(self, scores: Sequence[Score]) -> bytes:
        request = ExportLogsServiceRequest()
        resource = request.resource_logs.add()
        resource.resource.attributes.add(key="service.name").value.string_value = "streamproc"
        records = resource.scope_logs.add(scope={"name": "streamproc"}).log_records
        for score in scores:
            attributes = records.add(
                event_name="gen_ai.evaluation.result",
                time_unix_nano=round(score.time.timestamp() * 1e6) * 1000,
                observed_time_unix_nano=time.time_ns(),
                severity_number=SEVERITY_NUMBER_INFO,
                trace_id=bytes.fromhex(score.otel_trace_id or ""),
                span_id=bytes.fromhex(score.span_id) if _SPAN_ID.fullmatch(score.span_id) else b"",
            ).attributes
            attributes.add(key="gen_ai.evaluation.score.value").value.double_value = score.value
            string_attributes = {
                "gen_ai.evaluation.name": score.name,
                "gen_ai.evaluation.score.label": score.label,
                "gen_ai.evaluation.explanation": score.explanation,
                **{f"streamproc.{key}": text for key, text in score.metadata.items()},
            }
            for key, text in string_attributes.items():
                if text:
                    attributes.add(key=key).value.string_value = text
        return request.SerializeToString()

    def count_rejected(self, response: EndpointResponse) -> int:
        try:
            return max(0, ExportLogsServiceResponse.FromString(response.body).partial_success.rejected_log_records)
        except DecodeError:  # some receivers respond in JSON regardless of the request's content type
            return 0
