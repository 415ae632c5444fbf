"""Scores for Opik, as feedback scores on traces."""

import time
from collections.abc import Mapping, Sequence
from uuid import UUID

import orjson

from streamproc.destinations.destination import JSON_HEADERS, Destination
from streamproc.destinations.scores import Score

_MIN_ID_TIME_S = 1_577_836_800  # 2020-01-01
_MAX_CLOCK_SKEW_S = 86_400


class Opik(Destination):
    name = "opik"
    trace_id_format = "a version 7 UUID"
    method = "PUT"

    def build_url(self) -> str:
        base_url = self.require_setting(self.settings.opik_url, "OPIK_URL_OVERRIDE")
        return base_url.rstrip("/") + "/v1/private/traces/feedback-scores"

    def build_headers(self) -> Mapping[str, str]:
        key = self.settings.opik_key
        headers = JSON_HEADERS | {"comet-workspace": self.settings.opik_workspace}
        return headers | {"authorization": key.get_secret_value()} if key else headers

    def format_trace_id(self, score: Score) -> str | None:
        """Opik derives a new id for an OpenTelemetry trace from the first span it receives, so that id is unknown."""
        digits = score.otel_trace_id
        if not digits or (uuid := UUID(digits)).version != 7:
            return None
        # One random id in 64 has the version and variant bits, but hardly any also starts with a plausible time.
        return str(uuid) if _MIN_ID_TIME_S <= int(digits[:12], 16) / 1000 <= time.time() + _MAX_CLOCK_SKEW_S else None

    def encode_scores(self, scores: Sequence[Score]) -> bytes:
        entries = [
            {
                "id": self.format_trace_id(score),
                "project_name": self.settings.opik_project,
                "name": score.name,
                "value": round(score.value, 9),  # Opik's decimal precision
                "category_name": score.label or None,
                "reason": score.explanation or None,
                "source": "sdk",
            }
            for score in scores
        ]
        return orjson.dumps({"scores": entries})
