"""Valid traces, jobs and decisions to vary in tests."""

import orjson

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.gate_runner import GateRunner, build_decision
from streamproc.settings import load_settings

NOW = "2026-08-04T10:00:01.000Z"
_EXAMPLE = (SCHEMAS_DIRECTORY / "examples" / "eval_trace.json").read_bytes()
PSEUDONYM_KEY = "a key that only tests use"
PSEUDONYMIZER = Pseudonymizer(PSEUDONYM_KEY)
_GATE_RUNNER = GateRunner(
    load_settings({}).policy.load_policies(), create_fixed_rate_sampler(1), None, lambda: PSEUDONYMIZER
)


def make_trace(**fields):
    """A trace that passes every gate, unless `fields` say otherwise."""
    return orjson.loads(_EXAMPLE) | fields


def make_job(received_at=NOW, **fields):
    trace, content_hash, _ = parse_trace(orjson.dumps(make_trace(**fields)))
    return _GATE_RUNNER.run_gates(trace, content_hash, received_at, 0, NOW) | {"trace": trace}


def make_decision(status="PASS", score=0.9, sample_rate=1.0, **fields):
    """A decision as the judge would make it, or as the gates do if the trace fails one."""
    job = make_job(**fields)
    if job["overall_status"] == "FAIL":
        return build_decision(job, "FAIL", job["reasons"], NOW)
    job["sample_rate"] = sample_rate
    if status == "UNJUDGED":
        return build_decision(job, status, ["not_sampled"], NOW)
    reasons = {"PASS": [], "FAIL": ["below_threshold:faithfulness"], "REVIEW": ["high_variance:faithfulness"]}[status]
    judge_result = {
        "iterations": [{"faithfulness": score, "completeness": score, "reasoning": "Scripted."}],
        "mean_faithfulness": score,
        "mean_completeness": score,
        "stddev_faithfulness": 0.2 if status == "REVIEW" else 0.0,
        "stddev_completeness": 0.0,
        "high_variance": status == "REVIEW",
        "judge": {
            "provider": "test",
            "model": "scripted",
            "prompt_version": "1",
            "input_tokens": 900,
            "cost_usd": 0.001,
        },
    }
    excerpt = {"question": "refund window", "response": job["trace"]["final_response"], "context": ["30 days."]}
    return build_decision(job, status, reasons, NOW, judge_result=judge_result, excerpt=excerpt)
