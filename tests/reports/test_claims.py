"""Claims report behaviour that the vectors do not cover, or that corrects structured-evaluation."""

import pytest

from streamproc import reports as r
from tests.reports import samples


def make_verified_claim(claim_id, details=None, **fields):
    return r.Claim(id=claim_id, verdict="verified", validation=r.Validation.of(details) if details else None, **fields)


def make_cited_claim(claim_id, quote="as stated", source_type="nvd", source_role="", **fields):
    source = r.ExternalValidation(
        url="https://example.org", source_type=source_type, source_role=source_role, quoted_text=quote
    )
    return make_verified_claim(claim_id, source, **fields)


def make_derived_claim(claim_id, *sources):
    return make_verified_claim(claim_id, r.DerivedValidation(source_claim_ids=sources))


def compute_decision(*claims, **criteria):
    return r.ClaimsReport(claims=claims, criteria=r.ClaimsCriteria(**criteria)).finalize().decision


def list_violated_rules(*claims):
    return [issue.rule for issue in r.lint_claims(r.ClaimsReport(claims=claims))]


def test_sample_report_has_expected_summary_and_no_lint_issues():
    report = samples.make_claims_report()
    assert (report.summary.rejected_claims, report.summary.needs_review_claims) == (["c5"], ["c4"])
    assert (report.decision.status, r.lint_claims(report)) == ("fail", [])


def test_reliability_defaults_to_source_type_tier_and_rejects_invalid_value():
    source = {"url": "https://example.org", "sourceType": "aggregator"}
    assert r.ExternalValidation.from_dict(source).verdict() == "rejected"
    with pytest.raises(r.ReportError, match=r"claims\[0\].validation.external.reliability"):
        compute_decision(make_verified_claim("a", r.ExternalValidation.from_dict(source | {"reliability": "hihg"})))


def test_attach_sets_verdict_from_validation():
    claim = r.Claim(id="a")
    assert claim.verdict == "unverified"
    claim.attach(r.InternalValidation(output="ok"))
    assert (claim.verdict, claim.validation.type) == ("needs-review", "internal")


@pytest.mark.parametrize(
    ("claim", "criterion"),
    [
        (r.Claim(id="a", verdict="contested"), {"require_all_verified": True}),
        (make_verified_claim("a", r.SubjectiveValidation()), {"allow_subjective_with_disclaimer": False}),
        (make_cited_claim("a", source_type="api"), {"min_reliability_tier": "authoritative"}),
        (make_verified_claim("a", r.InternalValidation(output="ok")), {"require_reproducible": True}),
        (r.Claim(id="a", verdict="citation-gap"), {"required_categories": ["timeline"]}),
    ],
)
def test_unmet_criterion_fails_decision(claim, criterion):
    assert compute_decision(claim).passed
    assert not compute_decision(claim, **criterion).passed


def test_decision_fails_without_claims_or_with_unknown_verdict():
    assert not compute_decision().passed
    assert not compute_decision(r.Claim(id="a", verdict="Verified")).passed


def test_derived_claim_requires_verified_sources_in_any_order():
    claims = [
        make_derived_claim("top", "mid"),
        make_derived_claim("mid", "a"),
        make_cited_claim("a"),
        make_derived_claim("x", "y"),
        make_derived_claim("y", "x", "a"),
    ]
    report = r.ClaimsReport(
        claims=[*claims, make_derived_claim("behind", "x"), make_derived_claim("lost", "nowhere")]
    ).finalize()
    assert report.summary.unverified_claims == ["x", "y", "behind", "lost"]


def test_long_derivation_chain_resolves():
    assert (
        compute_decision(
            *(make_derived_claim(f"c{n}", f"c{n + 1}") for n in range(5000)), make_cited_claim("c5000")
        ).status
        == "pass"
    )


@pytest.mark.parametrize(("related", "status"), [(["b", "c"], "pass"), (["b", "b", "a", "gone"], "conditional")])
def test_corroboration_counts_only_distinct_other_verified_claims(related, status):
    claims = [
        make_cited_claim("a", category="timeline", related_claim_ids=related),
        make_cited_claim("b"),
        make_cited_claim("c"),
    ]
    assert (
        compute_decision(*claims, min_corroborating_sources=3, corroboration_categories=["timeline"]).status == status
    )


@pytest.mark.parametrize(
    ("value", "quote", "is_present"),
    [
        (5, "in 2025", False),
        (5, "up 5.5%", False),
        (5, "up 5%.", True),
        (1234.5, "about 1,234.5 km", True),
        (234, "1,234", False),
        (-3, "3 degrees", False),
        (-3, "-3 degrees", True),
    ],
)
def test_lint_requires_value_as_complete_token_of_quote(value, quote, is_present):
    assert list_violated_rules(make_cited_claim("a", quote, statistical=r.Statistic(value=value))) == (
        [] if is_present else ["verified-value-in-quote"]
    )


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (
            make_cited_claim("a", "", source_role="self-reported"),
            ["verified-requires-quote", "verified-role-needs-corroboration"],
        ),
        (make_cited_claim("a", source_type="aggregator"), ["verified-low-tier"]),
        (make_derived_claim("a", "gone"), ["verified-derived-unverified-source"]),
        (
            r.Claim(id="a", verdict="verified", validation=r.Validation(type="hunch")),
            ["verified-unknown-validation", "invalid-value"],
        ),
    ],
)
def test_lint_reports_violated_rules(claim, expected):
    assert list_violated_rules(claim) == expected


def test_check_fails_when_statistic_becomes_stale_after_finalize():
    claim = make_cited_claim("a", statistical=r.Statistic(as_of_date="2020-01-01T00:00:00Z"))
    criteria = r.ClaimsCriteria(max_claim_age_ns=samples.YEAR_NS, allow_needs_review=False)
    report = r.ClaimsReport(claims=[claim], criteria=criteria).finalize(claim.statistical.as_of_date)
    assert report.decision.passed
    assert "1 stale" in str(r.check(report))
