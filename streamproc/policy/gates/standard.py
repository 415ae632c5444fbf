"""The five deterministic gates. A value equal to its limit passes."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from streamproc.core.contracts.records import GateResultDict, TraceDict
from streamproc.core.contracts.trace_fields import get_response
from streamproc.core.redaction import redact_names

_MAX_REPORTED_VIOLATIONS = 10
_MAX_NAME_CHARACTERS = 80


class GateLimits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    tool_timeout_ms: Annotated[int, Field(ge=0)] = 5000
    retrieval_min_score: Annotated[float, Field(ge=0, le=1)] = 0.7
    empty_retrieval_fails: bool = True
    max_latency_ms: Annotated[int, Field(ge=0)] = 10_000
    max_output_tokens: Annotated[int, Field(ge=0)] = 2048


class Gate(NamedTuple):
    name: str
    threshold: str
    passing_evidence: str
    check: Callable[[TraceDict], str | None]
    """Returns the evidence of a failure, bounded and redacted, or None for a pass."""
    required_field: str | None = None
    """The gate applies only to a trace that has this field."""
    needs_complete_run: bool = False
    """The gate does not apply to a trace that has an `unjudged_reason` or an `error`."""

    def is_applicable(self, trace: TraceDict) -> bool:
        if self.needs_complete_run and (trace.get("unjudged_reason") or trace.get("error")):
            return False
        return self.required_field is None or trace.get(self.required_field) is not None

    def build_result(self, failure: str | None) -> GateResultDict:
        evidence = self.passing_evidence if failure is None else failure
        return {
            "gate_name": self.name,
            "passed": failure is None,
            "evidence": evidence,
            "threshold_used": self.threshold,
        }


def build_standard_gates(limits: GateLimits) -> tuple[Gate, ...]:
    return (
        _build_response_schema_gate(),
        _build_tool_timeout_gate(limits.tool_timeout_ms),
        _build_retrieval_quality_gate(limits),
        _build_latency_sla_gate(limits.max_latency_ms),
        _build_token_budget_gate(limits.max_output_tokens),
    )


def format_violations(kind: str, violations: list[tuple[str, str]]) -> str:
    """Format gate evidence from pairs of a name in the trace and its problem."""
    reported = violations[:_MAX_REPORTED_VIOLATIONS]
    # Redact before truncating, which could leave a partial secret that no pattern matches.
    names = redact_names([name for name, _ in reported])
    descriptions = [
        f"{kind} {name[:_MAX_NAME_CHARACTERS]!r} {problem}" for name, (_, problem) in zip(names, reported, strict=True)
    ]
    if len(violations) > _MAX_REPORTED_VIOLATIONS:
        descriptions.append(f"and {len(violations) - _MAX_REPORTED_VIOLATIONS} more")
    return "; ".join(descriptions)


def _build_response_schema_gate() -> Gate:
    def check_trace(trace: TraceDict) -> str | None:
        response = trace["final_response"]
        if not response or response.isspace():
            return "the response is empty or only whitespace"
        if ("<" in response or response[0] == "[") and not get_response(trace):
            return "the response holds only the model's reasoning"
        return None

    return Gate("RESPONSE_SCHEMA", "non-empty", "has text", check_trace, needs_complete_run=True)


def _build_tool_timeout_gate(limit_ms: int) -> Gate:
    def check_trace(trace: TraceDict) -> str | None:
        violations = []
        for call in trace["tool_call_traces"]:
            if call["timed_out"]:
                violations.append((call["name"], f"timed out after {call['latency_ms']:.0f}ms"))
            elif call["latency_ms"] > limit_ms:
                violations.append((call["name"], f"took {call['latency_ms']:.0f}ms"))
        return format_violations("tool", violations) if violations else None

    return Gate("TOOL_TIMEOUT", f"{limit_ms}ms", "no slow tool", check_trace)


def _build_retrieval_quality_gate(limits: GateLimits) -> Gate:
    min_score, empty_fails = limits.retrieval_min_score, limits.empty_retrieval_fails
    is_explicit = "retrieval_min_score" in limits.model_fields_set

    def check_trace(trace: TraceDict) -> str | None:
        violations = []
        is_result_empty = bool(trace["retrieval_snapshots"])
        for snapshot in trace["retrieval_snapshots"]:
            for chunk in snapshot["chunks"]:
                is_result_empty = False
                score = chunk["score"]
                if score is not None and score < min_score and (is_explicit or not snapshot.get("unscaled_scores")):
                    violations.append((chunk["chunk_id"], f"scored {score}"))
        if violations:
            return format_violations("chunk", violations)
        return "retrieval ran and returned no chunk" if is_result_empty and empty_fails else None

    return Gate("RETRIEVAL_QUALITY", f"{min_score:.3f}", "no weak chunk", check_trace)


def _build_latency_sla_gate(limit_ms: int) -> Gate:
    def check_trace(trace: TraceDict) -> str | None:
        latency_ms = trace["total_latency_ms"]
        return f"total latency was {latency_ms:.0f}ms" if latency_ms > limit_ms else None

    return Gate("LATENCY_SLA", f"{limit_ms}ms", "in time", check_trace)


def _build_token_budget_gate(limit: int) -> Gate:
    def check_trace(trace: TraceDict) -> str | None:
        output_tokens = trace["tokens_used"]["output_tokens"]
        return f"the response took {output_tokens:.0f} output tokens" if output_tokens > limit else None

    return Gate("TOKEN_BUDGET", f"{limit} tokens", "within budget", check_trace)
