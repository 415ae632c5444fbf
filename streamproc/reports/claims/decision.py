"""The rules that turn claims into a decision."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Self

from pydantic import Field

from streamproc.reports.claims.claim import Claim
from streamproc.reports.claims.criteria import ClaimsCriteria
from streamproc.reports.claims.derivation import get_verified_ids, resolve_verdicts
from streamproc.reports.claims.enums import (
    REVIEW_VERDICTS,
    ClaimsStatus,
    ValidationType,
    Verdict,
    get_tier_rank,
)
from streamproc.reports.claims.validation import ExternalValidation, InternalValidation
from streamproc.reports.enum_fields import OneOf, require_valid_choices
from streamproc.reports.wire import CamelModel, Int, Sparse


class ClaimCounts(CamelModel):
    total: Int = 0
    verified: Int = 0
    unverified: Int = 0
    needs_review: Int = 0
    rejected: Int = 0
    contested: Sparse[Int] = 0
    contradicted: Sparse[Int] = 0
    citation_gap: Sparse[Int] = 0
    refuted: Sparse[Int] = 0

    @classmethod
    def of(cls, verdicts: Sequence[str]) -> Self:
        counts = Counter(verdicts)
        return cls(total=len(verdicts), **{verdict.name.lower(): counts[verdict] for verdict in Verdict})

    def by_verdict(self) -> dict[Verdict, int]:
        return {verdict: getattr(self, verdict.name.lower()) for verdict in Verdict}


class ClaimsDecision(CamelModel):
    status: Annotated[str, OneOf(ClaimsStatus, or_empty=True)] = ""
    passed: bool = False
    rationale: str = ""
    counts: ClaimCounts = Field(default_factory=ClaimCounts)


def compute_decision(claims: Sequence[Claim], criteria: ClaimsCriteria, now: datetime) -> ClaimsDecision:
    require_valid_choices(criteria, "criteria")
    for index, claim in enumerate(claims):
        if isinstance(source := claim.details, ExternalValidation) and not get_tier_rank(source.tier):
            require_valid_choices(source, "claims", index, "validation", "external")

    verdicts = resolve_verdicts(claims)
    verified = [claim for claim, verdict in zip(claims, verdicts, strict=True) if verdict == Verdict.VERIFIED]
    verified_ids = get_verified_ids(claims, verdicts)
    verdict_counts = Counter(verdicts)
    undecided = {verdict: count for verdict, count in verdict_counts.items() if verdict in REVIEW_VERDICTS}
    blocked = {
        verdict or "without a verdict": count
        for verdict, count in verdict_counts.items()
        if verdict != Verdict.VERIFIED and verdict not in REVIEW_VERDICTS
    }
    review_counts = undecided | {
        "thinly corroborated": sum(criteria.is_thin(claim, verified_ids) for claim in verified),
        "stale": sum(criteria.is_stale(claim, now) for claim in verified),
        "weakly supported": sum(bool(criteria.shortfalls(claim)) for claim in verified),
    }
    failures = blocked | _count_criteria_violations(verified, criteria)
    if not criteria.allow_needs_review:
        failures |= review_counts
    elif criteria.require_all_verified:
        failures |= undecided

    if reasons := [*_format_counts(failures), *_find_coverage_gaps(claims, verified, criteria)]:
        status, rationale = ClaimsStatus.FAIL, f"Not passed: {', '.join(reasons)}."
    elif reasons := list(_format_counts(review_counts)):
        status, rationale = ClaimsStatus.CONDITIONAL, f"Passed, but a person should look: {', '.join(reasons)}."
    else:
        status, rationale = ClaimsStatus.PASS, "Every claim is verified."
    passed = status != ClaimsStatus.FAIL
    return ClaimsDecision(status=status, passed=passed, rationale=rationale, counts=ClaimCounts.of(verdicts))


def _count_criteria_violations(verified: Sequence[Claim], criteria: ClaimsCriteria) -> dict[str, int]:
    violations = {f"below the {criteria.min_reliability_tier} tier": sum(map(criteria.is_below_tier, verified))}
    validations = [claim.validation for claim in verified if claim.validation]
    if not criteria.allow_subjective_with_disclaimer:
        violations["subjective"] = sum(validation.type == ValidationType.SUBJECTIVE for validation in validations)
    if criteria.require_reproducible:
        tests = [validation.details for validation in validations if validation.type == ValidationType.INTERNAL]
        violations["not reproducible"] = sum(
            not (isinstance(test, InternalValidation) and test.reproducible) for test in tests
        )
    return violations


def _find_coverage_gaps(claims: Sequence[Claim], verified: Sequence[Claim], criteria: ClaimsCriteria) -> Iterator[str]:
    if not claims:
        yield "there are no claims"
    covered = {claim.category for claim in verified}
    yield from (f"no verified {name} claim" for name in criteria.required_categories if name not in covered)


def _format_counts(counts: dict[str, int]) -> Iterator[str]:
    return (f"{count} {label}" for label, count in counts.items() if count)
