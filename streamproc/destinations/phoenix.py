"""Scores for Phoenix, as trace annotations. Phoenix queues them, so the trace itself may arrive later."""

from collections.abc import Mapping, Sequence

import orjson

from streamproc.destinations.destination import JSON_HEADERS, Destination
from streamproc.destinations.scores import Score


class Phoenix(Destination):
    name = "phoenix"
    trace_id_format = "32 hex digits"

    def build_url(self) -> str:
        return self.require_setting(self.settings.phoenix_url, "PHOENIX_ENDPOINT").rstrip("/") + "/v1/trace_annotations"

    def build_headers(self) -> Mapping[str, str]:
        key = self.settings.phoenix_key
        return JSON_HEADERS | ({"authorization": f"Bearer {key.get_secret_value()}"} if key else {})

    def format_trace_id(self, score: Score) -> str | None:
        return score.otel_trace_id

    def encode_scores(self, scores: Sequence[Score]) -> bytes:
        annotations = [
            {
                "trace_id": score.otel_trace_id,
                "name": score.name,
                "identifier": score.judge_id or "streamproc",
                "annotator_kind": score.annotator,
                "result": {"score": score.value, "explanation": score.explanation}
                | ({"label": score.label} if score.label else {}),
                "metadata": score.metadata,
            }
            for score in scores
        ]
        return orjson.dumps({"data": annotations})
