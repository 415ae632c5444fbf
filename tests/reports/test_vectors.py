"""Conformance with structured-evaluation: each line of `vectors.jsonl` is an operation, its input and its result."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from streamproc import reports

VECTORS = [json.loads(line) for line in Path(__file__).with_name("vectors.jsonl").read_bytes().splitlines()]
ADDITIONAL_LINT_RULES = {
    "verified-low-tier",
    "verified-unknown-validation",
    "verified-derived-unverified-source",
    "invalid-value",
}


def parse_models(model, documents):
    return [model.from_dict(document) for document in documents]


def run_rubric_finalize(inputs):
    rubric_set = reports.RubricSet.from_dict(inputs["rubricSet"]) if inputs.get("rubricSet") else None
    report = reports.RubricReport.from_dict(inputs["report"]).finalize(rubric_set)
    return report.decision.to_dict() | {
        "intScore": report.int_score,
        "confidence": report.confidence,
        "blocking": report.blocking,
        "categorySeverities": [result.severity for result in report.categories],
        "immediate": [[step.category, step.severity] for step in report.next_steps.immediate],
        "recommended": [[step.category, step.severity] for step in report.next_steps.recommended],
        "needsHumanReview": report.needs_human_review(),
    }


def run_rubric_validate(inputs):
    result = reports.lint_rubric(reports.RubricReport.from_dict(inputs["report"]))
    issues = [{"path": issue.path, "code": issue.code, "severity": issue.severity} for issue in result.issues]
    return result.to_dict() | {"issues": issues}


def run_rubricset_validate(inputs):
    result = reports.lint_rubric_set(reports.RubricSet.from_dict(inputs["rubricSet"]))
    return {"valid": result.valid, "issueCount": sum(issue.code == "RUBRIC_VALIDATION" for issue in result.issues)}


def run_judge_validate(inputs):
    return {
        "issueCounts": [int(bool(judge.problem())) for judge in parse_models(reports.JudgeMetadata, inputs["judges"])]
    }


def run_likert(inputs):
    config = reports.LikertConfig.from_dict(inputs["config"]) if inputs["config"] else None
    return {"score": reports.CategoryResult.from_likert("tone", inputs["score"], config).score}


def run_coverage(inputs):
    sections = {name: reports.SectionCoverage.of(**counts) for name, counts in inputs["sections"].items()}
    result = reports.Coverage.of(sections, inputs.get("weights"))
    percentages = {name: section.percentage for name, section in result.sections.items()}
    return {"percentages": percentages, "overall": result.overall, "allComplete": result.all_complete}


def run_multi_judge(inputs):
    result = reports.aggregate_judges(parse_models(reports.RubricReport, inputs["evaluations"]), inputs["method"])
    return result.consolidated_decision.to_dict() | {
        "categories": {category.category: category.score for category in result.aggregated_categories},
        "agreement": result.agreement,
        "disagreements": {
            disagreement.category: disagreement.model_dump(exclude={"category"})
            for disagreement in result.disagreements
        },
        "findings": {finding.id: finding.severity for finding in result.consolidated_findings},
    }


def run_pairwise(inputs):
    return reports.aggregate_pairs(parse_models(reports.PairwiseComparison, inputs["comparisons"])).to_dict()


def parse_rater_results(inputs):
    return parse_models(reports.CategoryResult, inputs["first"]), parse_models(reports.CategoryResult, inputs["second"])


def run_irr(inputs):
    return reports.inter_rater_reliability(*parse_rater_results(inputs)).to_dict()


def run_categorical_agreement(inputs):
    return reports.categorical_agreement(*parse_rater_results(inputs)).to_dict()


def run_claim_verdict(inputs):
    validation = None if inputs["validation"] is None else reports.Validation.from_dict(inputs["validation"])
    return {"verdict": reports.Claim(validation=validation).verdict}


def run_source_reliability(inputs):
    return {"tiers": [reports.default_tier(source_type) for source_type in inputs["sourceTypes"]]}


def run_claims_finalize(inputs):
    report = reports.ClaimsReport.from_dict(inputs["report"]).finalize(datetime.fromisoformat(inputs["now"]))
    return report.summary.to_dict() | report.decision.to_dict()


def run_claims_lint(inputs):
    issues = reports.lint_claims(
        reports.ClaimsReport.from_dict(inputs["report"]), datetime.fromisoformat(inputs["now"])
    )
    return {"findings": [issue.to_dict() for issue in issues if issue.rule not in ADDITIONAL_LINT_RULES]}


def run_quote_match(inputs):
    return reports.match_quote(inputs["quote"], inputs["text"]).to_dict()


def run_missing_figures(inputs):
    statement = inputs["statement"]
    return {"figures": reports.figures(statement), "missing": reports.missing_figures(statement, inputs["texts"])}


def collect_statuses(summary):
    teams = [[team.id, team.status] for team in summary.teams]
    return {"teams": teams, "status": summary.status, "isGo": summary.is_go}


def run_summary_status(inputs):
    return collect_statuses(reports.SummaryReport.from_dict(inputs).finalize())


def run_dag_order(inputs):
    return {"order": [team.id for team in reports.in_dependency_order(parse_models(reports.Team, inputs["teams"]))]}


def run_aggregate_agents(inputs):
    dependencies = {entry.id: entry.depends_on for entry in parse_models(reports.Dependency, inputs["dag"])}
    return collect_statuses(reports.combine_agents(parse_models(reports.AgentResult, inputs["results"]), dependencies))


def assert_matches(actual, expected, *, every_key):
    """A key absent from `actual` is compared as an empty value."""
    if isinstance(expected, dict):
        assert not every_key or actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_matches(actual.get(key, type(value)()), value, every_key=True)
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_matches(actual_item, expected_item, every_key=False)
    else:
        assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore::streamproc.reports.ReportWarning")
@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["op"])
def test_operation_matches_vector(vector):
    assert_matches(globals()[f"run_{vector['op']}"](vector["input"]), vector["expected"], every_key=False)
