"""Converts a decision to a rubric report, which passes exactly when the decision does."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from streamproc.core.contracts.records import DecisionDict, JudgeMetadataDict, JudgeResultDict
from streamproc.core.scores import get_result_scores
from streamproc.evaluation.verdict import Verdict, compute_overall_score
from streamproc.policy.policy import Policies
from streamproc.policy.rubric import Rubric
from streamproc.reports import (
    CategoryResult,
    Finding,
    JudgeMetadata,
    PassCriteria,
    Reference,
    RubricMetadata,
    RubricReport,
    TokenUsage,
)

_DEFAULT_PASS_SCORE = 0.7
_STANDARD_CODES = {
    "below_threshold:faithfulness": "DOC-INCONSISTENT",
    "below_threshold:completeness": "DOC-INSUFFICIENT",
    "claim_contradicted": "DOC-INCONSISTENT",
    "gate_failed:RESPONSE_SCHEMA": "DOC-INSUFFICIENT",
    "gate_failed:TOOL_TIMEOUT": "SCALE-PERFORMANCE",
    "gate_failed:LATENCY_SLA": "SCALE-PERFORMANCE",
}
_SEVERITIES = {"FAIL": "high", "PASS": "medium", "REVIEW": "medium", "UNJUDGED": "info"}
_RECOMMENDATIONS = {
    "gate_failed": "Fix the cause that the gate's evidence names.",
    "below_threshold": "Fix the cause that the judge's reasoning names.",
}


def build_rubric_report(decision: DecisionDict, policies: Policies | None = None) -> RubricReport:
    """Each gate is a category beside the rubric's. If `policies` has the decision's policy, its weights apply."""
    policy = policies.get_policy(decision["policy_id"]) if policies else None
    gates = [
        CategoryResult(
            category=gate["gate_name"], score="pass" if gate["passed"] else "fail", reasoning=gate["evidence"]
        )
        for gate in decision["gate_results"]
    ]
    verdict = Verdict(decision["overall_status"], decision["reasons"])
    report = build_scored_report(verdict, decision.get("judge_result"), policy.rubric if policy else None, gates)
    report.review_type = "trace"
    report.metadata = RubricMetadata(
        document=decision["trace_id"],
        document_id=decision["trace_id"],
        document_version=decision["prompt_version"],
        generated_at=decision["eval_timestamp"],
        reviewer_id=review["reviewer"] if (review := decision.get("review")) else "",
    )
    if report.judge:
        report.judge.evaluated_at, report.judge.trace_id = report.metadata.generated_at, decision["trace_id"]
    if excerpt := decision.get("excerpt"):
        report.reference = Reference(input=excerpt["question"], context=excerpt["context"])
    report.extensions["streamproc"] |= {
        "policy_id": decision["policy_id"],
        "revision": decision["revision"],
        "run_group_id": decision["run_group_id"],
        "model_version": decision["model_version"],
    }
    return report


def build_scored_report(
    verdict: Verdict,
    result: JudgeResultDict | None,
    rubric: Rubric | None,
    gates: Sequence[CategoryResult] = (),
    remarks: Sequence[Finding] = (),
) -> RubricReport:
    """`result` is a `judge_result`. Only the reasons for a FAIL become blocking findings."""
    means = get_result_scores(result)
    categories = [*gates, *(_build_category_results(result, means) if result else ())]
    report = RubricReport(
        categories=categories,
        findings=[*_build_findings(verdict, categories, means), *remarks],
        pass_criteria=PassCriteria(min_categories_passing=""),
        judge=build_judge_metadata(result["judge"]) if result else None,
        extensions={"streamproc": {"status": verdict.status, "reasons": verdict.reasons, "scores": means}},
    )
    for category in report.categories:
        category.findings = [finding for finding in report.findings if finding.category == category.category]
        category.reason_codes = list(dict.fromkeys(finding.code for finding in category.findings))
    if rubric and result and (overall := compute_overall_score(rubric, means)) is not None:
        report.int_score = _compute_int_score(overall, result)
    report.finalize()
    if verdict.status in ("REVIEW", "UNJUDGED"):
        rationale = (
            f"{'A person should look' if verdict.status == 'REVIEW' else 'Not judged'}: {', '.join(verdict.reasons)}."
        )
        report.decision.status = report.overall_decision = "human_review"
        report.decision.passed = report.pass_ = False
        report.decision.rationale = report.summary = rationale
    return report


def build_judge_metadata(judge: JudgeMetadataDict) -> JudgeMetadata:
    """Convert the `judge` field of a `judge_result`."""
    rubric = {"rubric_id": judge.get("rubric_id") or "", "rubric_version": judge.get("rubric_version") or ""}
    if judge["provider"] == "local":
        return JudgeMetadata.for_check("local", check_version=judge["prompt_version"], **rubric)
    return JudgeMetadata.for_model(
        judge["model"],
        model_provider=judge["provider"],
        prompt_version=judge["prompt_version"],
        temperature=judge.get("temperature"),
        tokens_used=TokenUsage(input_tokens=judge.get("input_tokens", 0), output_tokens=judge.get("output_tokens", 0)),
        **rubric,
    )


def _build_category_results(result: JudgeResultDict, means: dict[str, float]) -> Iterator[CategoryResult]:
    for name, mean in means.items():
        if _get_category_name(name, means) == name:
            parts = [key for key in means if key != name and _get_category_name(key, means) == name]
            yield CategoryResult.from_int_score(
                name,
                _compute_int_score(mean, result),
                numeric_score=round(1 + 4 * mean, 2),  # reports show it out of 5
                confidence=result.get("confidence") or 0,
                reasoning=_select_typical_reasoning(result["iterations"], parts or [name], mean),
                evidence=[f"{part}: {means[part]:.2f}" for part in parts],
            )


def _get_category_name(name: str, means: dict[str, float]) -> str:
    """The criteria of a composite category are named `category.criterion`."""
    return next((other for other in means if name.startswith(f"{other}.")), name)


def _compute_int_score(mean: float, result: JudgeResultDict) -> int:
    """4 and 5 pass; 3, from half of the passing score, is partial."""
    pass_score = result.get("pass_score")
    if pass_score is None:
        pass_score = _DEFAULT_PASS_SCORE
    return 1 + sum(mean >= step for step in (pass_score / 4, pass_score / 2, pass_score, (1 + pass_score) / 2))


def _select_typical_reasoning(samples: Sequence[Mapping[str, Any]], keys: list[str], mean: float) -> str:
    def compute_distance(sample: Mapping[str, Any]) -> float:
        scores = [sample[key] for key in keys if sample.get(key) is not None]
        return abs(fmean(scores) - mean) if scores else 2

    return str(min(samples, key=compute_distance, default={}).get("reasoning", ""))


def _build_findings(verdict: Verdict, categories: list[CategoryResult], means: dict[str, float]) -> Iterator[Finding]:
    reasoning = {category.category: category.reasoning for category in categories}
    reasons = verdict.reasons or (["failed"] if verdict.status == "FAIL" else [])
    severities = dict.fromkeys(reasons, _SEVERITIES[verdict.status])
    for category in categories:
        if category.score != "pass" and category.category in means:
            severities.setdefault(f"below_threshold:{category.category}", "medium")
    for reason, severity in severities.items():
        kind, _, name = reason.partition(":")
        category_name = _get_category_name(name, means)
        yield Finding(
            id=reason,
            category=category_name,
            code=_STANDARD_CODES.get(reason, "OTHER"),
            severity=severity,
            title=kind.replace("_", " ").capitalize() + (f": {name}" if name else ""),
            description=reasoning.get(category_name, ""),
            recommendation=_RECOMMENDATIONS.get(kind, "Have a person look at it."),
            evidence=f"a mean score of {means[name]:.2f}" if name in means else "",
        )
