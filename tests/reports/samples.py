"""One report of each type that uses most fields. `text` is put in every field that holds free text."""

from datetime import UTC, datetime

from streamproc import reports as r

NOW = datetime(2026, 8, 4, 10, tzinfo=UTC)
YEAR_NS = 365 * 86_400 * 10**9

RUBRIC_YAML = """\
id: design-review
name: Design review
version: 1.10
passCriteria:
  scoreThresholds: {pass: 80, partial: 60}
judgeInstructions:
  - Quote the passage behind each score.
categories:
  - id: security
    name: Security
    weight: 3
    blocking: true
    criteria:
      - {id: auth, name: Authentication, weight: 3, blocking: true, pass: {description: Every route names its callers}}
      - {id: secrets, name: Secrets}
  - id: ambition
    name: Ambition
    class: leadership_principle
    scale:
      type: likert
      likertConfig: {min: 1, max: 5}
"""


def make_rubric_report(text=""):
    missing_auth = r.Finding.from_code(
        "SEC-NO_AUTH",
        f"The admin routes have no sign-in{text}",
        id="f1",
        category="security",
        description=f"Anyone on the network can call /admin/refunds.{text}",
        recommendation=f"Put the admin routes behind single sign-on.{text}",
        location=f"Section 4.2{text}",
        evidence=f"“Admin endpoints are internal and need no auth.”{text}",
        owner=f"platform{text}",
        effort="medium",
    )
    no_target = r.Finding.from_code("METRIC-NO_TARGET", f"Refund time has no target{text}", id="f2", category="goals")
    report = r.RubricReport(
        metadata=r.RubricMetadata(document=f"refunds.md{text}", document_title=f"Refunds{text}", generated_at=NOW),
        review_type=f"design{text}",
        judge=r.JudgeMetadata.for_model(f"judge-model{text}", temperature=0, evaluated_at=NOW, latency_ns=10**9),
        reference=r.Reference(id="ref", annotations=[r.Annotation(name="quality", score=0.5)]),
        categories=[
            r.CategoryResult.from_int_score(
                "security", 2, confidence=0.9, reasoning=f"Admin routes are open.{text}", findings=[missing_auth]
            ),
            r.CategoryResult.from_likert(
                f"goals{text}",
                3,
                confidence=0.6,
                reasoning=f"The goals are clear, but only one of the three has a number that could be checked.{text}",
                evidence=[f"Refunds should feel instant.{text}"],
            ),
            r.CategoryResult(
                category="structure",
                score="pass",
                reasoning="読みやすい構成です。",
                checklist_results=r.ChecklistResults(required_present=[f"scope{text}"], optional_missing=["glossary"]),
            ),
        ],
        findings=[no_target],
    )
    report.coverage = r.Coverage.of({f"routes{text}": r.SectionCoverage.of(complete=7, total=9, missing=["/admin"])})
    return report.finalize(rerun_command=f"make review{text}")


def make_claims_report(text=""):
    source = r.ExternalValidation(
        url="https://example.org/ferries?year=2025&page=2",
        source_type="peer-reviewed",
        source_role="primary",
        quoted_text=f"The line carried 2,480,000 passengers in 2025.{text}",
        verified_match=True,
        accessed_at=NOW,
    )
    test = r.InternalValidation(method="calculation", output=f"6,795 a day{text}", reproducible=True, validated_at=NOW)
    disputing_evidence = r.Evidence(
        stance="disputes",
        title=f"Harbour timetable{text}",
        url="https://example.org/timetable",
        quote=f"Sonntags kein Verkehr.{text}",
        language=f"de{text}",
        translation=r.Translation(text=f"No service on Sundays.{text}", language="en"),
        locator=f"page 3{text}",
    )
    subjective = r.SubjectiveValidation(recommendation="find-source", rationale=f"No survey was found.{text}")
    claims = [
        r.Claim(
            id="c1",
            text=f"The ferry carried 2.48 million people last year.{text}",
            category="statistical",
            location=r.Location(section=f"Traffic{text}", line=12),
            statistical=r.Statistic(value=2_480_000, unit=f"passengers{text}", precision="exact", as_of_date=NOW),
            validation=r.Validation.of(source),
        ),
        r.Claim(id="c2", text=f"That is about 6,800 a day.{text}", validation=r.Validation.of(test)),
        r.Claim(
            id=f"c3{text}",
            text="It is a busy line.",
            validation=r.Validation.of(r.DerivedValidation(source_claim_ids=["c1", "c2"], derivation_method="sum")),
        ),
        r.Claim(id="c4", text="It has the best views in the city.", validation=r.Validation.of(subjective)),
        r.Claim(
            id="c5",
            text="It runs every day.",
            verdict="refuted",
            rationale=f"The timetable says otherwise.{text}",
            evidence=[disputing_evidence],
            checked_by=f"first-judge{text}",
            confidence="high",
            review=r.SecondReview(judge=f"second-judge{text}", agrees=False, first_verdict="contested"),
        ),
    ]
    return r.ClaimsReport(
        metadata=r.ClaimsMetadata(document="ferries.md", document_title=f"Harbour ferries{text}", generated_at=NOW),
        claims=claims,
        criteria=r.ClaimsCriteria(max_claim_age_ns=100 * YEAR_NS),
        inaccessible=[r.InaccessibleSource(url="https://example.org/archive", reason=f"paywall{text}")],
    ).finalize(NOW)


def make_agent_results(text=""):
    def build_result(step, *tasks, **fields):
        return r.AgentResult(agent_id=f"{step}-agent{text}", step_id=step, tasks=tasks, executed_at=NOW, **fields)

    return [
        build_result("release", error=f"the signing key expired{text}"),
        build_result("build", r.Task(id=f"compile{text}", status="GO", detail=f"214 modules{text}", duration_ms=9100)),
        build_result(
            "test", r.Task(id="unit", status="GO"), r.Task(id="coverage", status="WARN", detail="71%, goal 80%")
        ),
    ]


def make_summary_report(text=""):
    dependencies = {"release": ["test"], "test": ["build"]}
    summary = r.combine_agents(
        make_agent_results(text), dependencies, project=f"refunds{text}", version="2.1", phase="beta"
    )
    summary.generated_at = NOW
    summary.embed(f"design{text}", make_rubric_report(text))
    summary.embed("facts", make_claims_report(text))
    summary.embed(f"build{text}", {f"commit{text}": f"4faf97c{text}", "attempts": 2})
    return summary


BUILDERS = {"rubric": make_rubric_report, "claims": make_claims_report, "summary": make_summary_report}
