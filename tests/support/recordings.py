"""The runs that `make recordings` recorded from agent frameworks, with the values that their scripts imply."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

RECORDINGS = Path(__file__).parents[1] / "frameworks" / "recordings"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(RECORDINGS.glob("*/expected.json"))}
# A recorded run is as slow as the machine that recorded it.
NO_LATENCY_LIMITS = {"MAX_LATENCY_MS": "600000", "TOOL_TIMEOUT_MS": "600000"}


class RecordedRun(NamedTuple):
    framework: str
    scenario: str

    def __str__(self):
        return f"{self.framework}/{self.scenario}"

    @property
    def expected(self):
        return EXPECTED[self.framework]["scenarios"][self.scenario]

    @property
    def trace_id(self):
        (trace_id,) = self.expected["trace_ids"]
        return trace_id

    @property
    def is_failed(self):
        is_tripwire = self == ("openai-agents", "blocking_guardrail")  # an exception, which the application catches
        return is_tripwire or (self.expected["answer"] is None and not self.expected["interrupted"])

    @property
    def unjudged_reason(self):
        if self.scenario == "blocking_guardrail" and not self.is_failed and not self.get_if_exported("answer"):
            return "response_unknown"
        return "interrupted" if self.expected["interrupted"] else None

    @property
    def expected_outcome(self):
        """The status and the last reason, under a judge that passes everything."""
        if self.unjudged_reason:
            return "UNJUDGED", self.unjudged_reason
        return ("FAIL", "gate_failed:RUN_ERROR") if self.is_failed else ("PASS",)

    @property
    def paths(self):
        return sorted((RECORDINGS / self.framework).glob(f"{self.scenario}.*.pb.gz"))

    def get_if_exported(self, key):
        """Return the expected text, or `None` if the framework exported it nowhere."""
        text = self.expected[key]
        return text if any(text.encode() in request for request in self.read_requests().values()) else None

    def read_requests(self):
        """Map `traces`, and `logs` if the framework exports any, to an export request in protobuf."""
        return {
            "logs" if ".logs." in path.name else "traces": gzip.decompress(path.read_bytes()) for path in self.paths
        }


def list_spans(request):
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def get_outcome(decision):
    return decision["overall_status"], *decision["reasons"][-1:]


RUNS = [RecordedRun(framework, scenario) for framework in EXPECTED for scenario in EXPECTED[framework]["scenarios"]]
