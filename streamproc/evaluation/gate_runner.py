"""Turns a valid trace into its decision or its judge job, for the stream, file mode and the Python API alike."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict, Unpack

from streamproc.core.contracts.records import (
    WAITING,
    DecisionDict,
    EvaluationDict,
    ExcerptDict,
    JudgeResultDict,
    PendingDict,
    Status,
    TraceDict,
)
from streamproc.core.contracts.trace_fields import get_application
from streamproc.core.pseudonyms import Pseudonymizer, is_sensitive
from streamproc.core.sampling import RiskScorer, Sampler
from streamproc.policy.gates.standard import Gate
from streamproc.policy.policy import Policies, Policy

# The order of a decision's keys in JSON.
_OTEL_ENVIRONMENT = "deployment.environment.name"
_FIELD_NAMES = (
    *("trace_id", "run_group_id", "prompt_version", "model_version", "timestamp", "overall_status", "reasons"),
    *("gate_results", "total_latency_ms", "tokens_used", "content_hash", "received_at", "received_offset"),
    *("eval_timestamp", "policy_id", "revision", "sample_rate", "application"),
)


class JudgeEvidence(TypedDict, total=False):
    judge_result: JudgeResultDict | None
    excerpt: ExcerptDict | None


class GateRunner:
    def __init__(
        self,
        policies: Policies,
        sampler: Sampler,
        rule_samplers: Mapping[str, Sampler] | None = None,
        get_pseudonymizer: Callable[[], Pseudonymizer] = Pseudonymizer,
        score_risk: RiskScorer | None = None,
    ) -> None:
        """`rule_samplers` replace `sampler` for the rules that they name.

        `get_pseudonymizer` is called only for a trace with an identifier that needs the key.
        """
        self._get_pseudonymizer = get_pseudonymizer
        self.score_risk = score_risk
        """Called for each trace that reaches the sampler. It can be replaced between traces."""
        self.policies = policies
        self._select_policy = policies.select_policy
        self._dimension_sources = [(name, name) for name in policies.dimensions]
        """Each dimension with a metadata key. Of two keys for one dimension, the later has precedence."""
        if "environment" in policies.dimensions:
            self._dimension_sources.insert(0, ("environment", _OTEL_ENVIRONMENT))
        self._prepared_policies = {
            policy.rule_name: (*_prepare_policy(policy), (rule_samplers or {}).get(policy.rule_name, sampler))
            for policy in policies.all
        }

    def run_gates(
        self, trace: TraceDict, content_hash: str, received_at: str, received_offset: int, now: str
    ) -> DecisionDict | PendingDict:
        """Run the gates and the sampler. `result["overall_status"] == WAITING` narrows the result's type."""
        policy = self._select_policy(trace)
        template, gates, checks, sample_trace = self._prepared_policies[policy.rule_name]
        result = template.copy()  # faster than a literal of this size
        reasons = []
        unjudged_reason = None
        if "error" in trace or "expected_tool_calls" in trace or "tools" in trace or "unjudged_reason" in trace:
            unjudged_reason = trace.get("unjudged_reason")
            gate_results = [gate.build_result(gate.check(trace)) for gate in policy.gates if gate.is_applicable(trace)]
            result["gate_results"] = gate_results
            reasons = [f"gate_failed:{entry['gate_name']}" for entry in gate_results if not entry["passed"]]
        else:
            for check in checks:
                failure = check(trace)
                if failure is not None:
                    index = checks.index(check)
                    gate, gate_results = gates[index], result["gate_results"].copy()
                    gate_results[index] = gate.build_result(failure)
                    result["gate_results"] = gate_results
                    reasons.append(f"gate_failed:{gate.name}")
        if reasons:
            status, revision, sample_rate = "FAIL", 1, 1.0
        elif unjudged_reason:
            status, revision, sample_rate = "UNJUDGED", 0, 1.0
            reasons.append(unjudged_reason)
        else:
            if self.score_risk is None or (risk_score := self.score_risk(trace, policy.rubric_hash)) is None:
                sample_rate, skip_reason = sample_trace(trace)
            else:
                result["risk_score"] = risk_score
                sample_rate, skip_reason = sample_trace(trace, risk_score)
            status, revision, reasons = ("UNJUDGED", 0, [skip_reason]) if skip_reason else (WAITING, 0, reasons)
        tokens = trace["tokens_used"]
        if len(tokens) > 2:  # unknown fields could hold trace text
            tokens = {"input_tokens": tokens["input_tokens"], "output_tokens": tokens["output_tokens"]}
        result["trace_id"] = trace["trace_id"]
        result["run_group_id"] = trace["run_group_id"]
        result["prompt_version"] = trace["prompt_version"]
        result["model_version"] = trace["model_version"]
        result["timestamp"] = trace["timestamp"]
        result["overall_status"] = status
        result["reasons"] = reasons
        result["total_latency_ms"] = trace["total_latency_ms"]
        result["tokens_used"] = tokens
        result["content_hash"] = content_hash
        result["received_at"] = received_at
        result["received_offset"] = received_offset
        result["eval_timestamp"] = now
        result["revision"] = revision
        result["sample_rate"] = sample_rate
        result["application"] = get_application(trace)
        if session_id := trace.get("session_id"):
            result["session_id"] = self._mask_identifier(session_id)
        if status != "UNJUDGED" and (user_id := trace.get("user_id")):
            result["user_hash"] = self._get_pseudonymizer().hash_identifier(user_id)
        if metadata := trace.get("metadata"):
            dimensions = {
                name: self._mask_identifier(metadata[key], key)
                for name, key in self._dimension_sources
                if key in metadata
            }
            if dimensions:
                result["dimensions"] = dimensions
        return result  # type: ignore[return-value]  # `cast` would add a call for each trace

    def _mask_identifier(self, value: str, metadata_key: str = "") -> str:
        return self._get_pseudonymizer().create_pseudonym(value) if is_sensitive(value, metadata_key) else value


def _prepare_policy(policy: Policy) -> tuple[dict[str, Any], list[Gate], list[Callable[[TraceDict], str | None]]]:
    """Return the result's template, and the gates that need no optional field with their checks."""
    gates = [gate for gate in policy.gates if gate.required_field is None]
    # Most traces pass every gate and share one list of results: treat it as read-only.
    passing_results = [gate.build_result(None) for gate in gates]
    template = dict.fromkeys(_FIELD_NAMES) | {"gate_results": passing_results, "policy_id": policy.id}
    if policy.rule_name:
        template["rule"] = policy.rule_name
    return template, gates, [gate.check for gate in gates]


def build_decision(
    job: EvaluationDict, status: Status, reasons: list[str], now: str, **evidence: Unpack[JudgeEvidence]
) -> DecisionDict:
    """Return the decision that ends `job`, without the job's `trace` and `thresholds`."""
    decision = {**job, "overall_status": status, "reasons": reasons, "eval_timestamp": now, **evidence}
    decision.pop("trace", None)
    decision.pop("thresholds", None)
    # A replay's job carries its revision, but an UNJUDGED result must not supersede a verdict.
    decision["revision"] = 0 if status == "UNJUDGED" else max(job["revision"], 1)
    return decision  # type: ignore[return-value]
