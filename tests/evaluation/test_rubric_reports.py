import pytest

from streamproc import reports
from streamproc.common.errors import StreamprocError
from streamproc.evaluation.rubric_report import build_rubric_report
from tests.support.judge_harness import make_category, make_rubric, make_sample, run_judge
from tests.support.traces import make_decision

PLAN = make_rubric(
    make_category("goals", required=True, weight=3),
    make_category("risks", criteria=[{"id": "named", "name": "Named"}, {"id": "owned", "name": "Owned"}]),
)


def round_trip_report(report):
    """The report as another program would read it."""
    report = reports.parse_report(report.to_json())
    assert reports.lint_rubric(report).issues == []
    assert reports.check(report).passed is report.pass_
    return report


def make_plan_scores(goals, **fields):
    return {"goals": goals, "risks.named": 0.2, "risks.owned": 0.4, "reasoning": "Scripted.", **fields}


@pytest.mark.parametrize(
    ("responses", "fields", "status", "findings"),
    [
        ([], {}, "pass", []),
        ([make_sample(0.5)] * 3, {}, "fail", [("below_threshold:faithfulness", "DOC-INCONSISTENT", "high")]),
        ([], {"total_latency_ms": 99_999}, "fail", [("gate_failed:LATENCY_SLA", "SCALE-PERFORMANCE", "high")]),
        ([make_sample(confidence=0.4)] * 3, {}, "human_review", [("low_confidence", "OTHER", "medium")]),
        (["garbage"] * 4, {}, "human_review", [("judge_reply_invalid", "OTHER", "info")]),
    ],
)
def test_rubric_report_preserves_decision_status(harness, responses, fields, status, findings):
    report = round_trip_report(build_rubric_report(harness.evaluate_trace(*responses, **fields)))
    assert (report.decision.status, report.pass_) == (status, status == "pass")
    assert [(finding.id, finding.code, finding.severity) for finding in report.findings] == findings


@pytest.mark.parametrize(("judged", "reviewed"), [("FAIL", "PASS"), ("PASS", "FAIL")])
def test_reviewer_verdict_overrides_scores_in_report(judged, reviewed):
    decision = make_decision(judged, score=0.1 if judged == "FAIL" else 1)
    decision |= {"overall_status": reviewed, "reasons": [], "review": {"reviewer": "ada", "note": ""}}
    report = round_trip_report(build_rubric_report(decision))
    assert (report.pass_, report.metadata.reviewer_id) == (reviewed == "PASS", "ada")


def test_rubric_report_has_categories_weights_and_confidence(harness):
    decision = harness.use_policy({"rubric": PLAN}).evaluate_trace(*[make_plan_scores(1, confidence=0.8)] * 3)
    report = round_trip_report(build_rubric_report(decision, harness.policies))
    assert (report.decision.status, report.pass_, report.confidence, report.int_score) == ("conditional", True, 0.8, 4)
    assert (report.rubric_id, report.rubric_version, report.judge.model) == ("support", "2", "amazon.nova-pro-v1:0")
    risks = report.category("risks")
    assert (risks.score, risks.evidence) == ("fail", ["risks.named: 0.20", "risks.owned: 0.40"])


def test_grade_document_returns_findings(harness):
    found = [
        {
            "criterion": "risks.owned",
            "problem": "Only ada@example.com owns one.",
            "fix": "Share.",
            "code": "SCALE-SPOF",
        },
        {"criterion": "invented", "problem": "Vague.", "code": "MADE-UP"},
        "noise",
    ]
    harness.bedrock.enqueue_responses(
        make_plan_scores(0.5), make_plan_scores(0.4, findings=found), make_plan_scores(0.5)
    )
    report = round_trip_report(
        run_judge(harness.use_policy({"rubric": PLAN}).judge.grade_document, "# Plan\nAsk ada@example.com.", "plan.md")
    )
    assert (report.metadata.document, report.decision.status) == ("plan.md", "fail")
    assert report.extensions["streamproc"]["reasons"] == ["below_threshold:goals"]
    assert [(finding.category, finding.code, finding.title) for finding in report.findings[-2:]] == [
        ("risks", "SCALE-SPOF", "Only [EMAIL_1] owns one."),
        ("", "OTHER", "Vague."),
    ]
    assert "ada@" not in str(harness.bedrock.requests)


def test_truncated_or_unscored_document_does_not_pass(harness):
    judge = harness.use_policy({"rubric": PLAN}).judge
    assert run_judge(judge.grade_document, "word " * 100_000, "document").extensions["streamproc"]["reasons"] == [
        "input_truncated"
    ]
    harness.bedrock.respond = lambda body: "garbage"
    report = round_trip_report(run_judge(judge.grade_document, "A plan.", "document"))
    assert (report.decision.status, report.categories) == ("human_review", [])


@pytest.mark.parametrize(
    ("policy", "text", "cause"), [({}, "A plan.", "rubric set"), ({"rubric": PLAN}, " \n", "empty")]
)
def test_grade_document_rejects_invalid_policy_or_text(harness, policy, text, cause):
    with pytest.raises(StreamprocError, match=cause):
        run_judge(harness.use_policy(policy).judge.grade_document, text, "document")
