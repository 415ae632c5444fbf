"""Checks that each claim has the evidence that its verdict implies. Read-only, with no network access."""

from collections.abc import Container, Iterator
from datetime import datetime

from streamproc.reports.claims.claim import Claim
from streamproc.reports.claims.criteria import ClaimsCriteria, count_corroborating_claims
from streamproc.reports.claims.derivation import get_verified_ids, resolve_verdicts
from streamproc.reports.claims.enums import SourceRole, Stance, Tier, ValidationType, Verdict
from streamproc.reports.claims.matching import contains_value
from streamproc.reports.claims.report import ClaimsReport
from streamproc.reports.claims.validation import ExternalValidation, Validation
from streamproc.reports.enum_fields import find_invalid_choices
from streamproc.reports.issues import IssueLevel
from streamproc.reports.timestamps import get_utc_now
from streamproc.reports.wire import CamelModel, Sparse

RULES = {
    "claim-missing-id": "has no id",
    "claim-duplicate-id": "repeats the id of an earlier claim",
    "refuted-requires-quoted-dispute": "is refuted, but quotes nothing that disputes it",
    "verified-insufficient-corroboration": "has fewer verified related claims than minCorroboratingSources asks",
    "verified-stale-as-of-date": "states a figure older than maxClaimAge",
    "verified-requires-quoted-support": "has no supporting quote from a named source",
    "verified-low-confidence": "has a confidence below minSupportConfidence",
    "verified-exceptional-needs-sources": "is exceptional, but quotes fewer sources than exceptionalMinSources",
    "verified-requires-validation": "has neither a validation nor a supporting quote",
    "verified-requires-external": "has an external validation with no details",
    "verified-requires-url": "cites a source with no URL",
    "verified-requires-quote": "cites a source with no quoted text",
    "verified-value-in-quote": "states a value that is not in its quote",
    "verified-role-needs-corroboration": "rests on analysis or self-reporting, with no verified related claim",
    "verified-derived-needs-sources": "is derived, but names no source claims",
    "verified-internal-needs-evidence": "has an internal validation with neither an evidence path nor output",
    "verified-subjective": "is an opinion or estimate",
    "verified-low-tier": "cites a source of low reliability, or below minReliabilityTier",
    "verified-unknown-validation": "has a validation of an unknown type",
    "verified-derived-unverified-source": "derives from a claim that is missing, not verified or part of a cycle",
}
_WARNINGS = frozenset({"verified-value-in-quote", "verified-subjective"})
_SHORTFALL_RULES = {
    "requireQuotedSupport": "verified-requires-quoted-support",
    "minSupportConfidence": "verified-low-confidence",
    "exceptionalMinSources": "verified-exceptional-needs-sources",
}
_ROLES_NEEDING_CORROBORATION = (SourceRole.SECONDARY_ANALYSIS, SourceRole.SELF_REPORTED)


class ClaimIssue(CamelModel):
    claim_id: Sparse[str] = ""
    rule: str
    severity: IssueLevel = "error"
    message: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.message} [{self.rule}]"


def lint_claims(report: ClaimsReport, now: datetime | None = None) -> list[ClaimIssue]:
    now = now or get_utc_now()
    verdicts = resolve_verdicts(report.claims)
    verified = get_verified_ids(report.claims, verdicts)
    issues = []
    seen_ids: set[str] = set()
    for index, claim in enumerate(report.claims):
        rules = list(_check_general_rules(claim, seen_ids))
        seen_ids.add(claim.id)
        if claim.verdict == Verdict.VERIFIED:
            rules += _check_criteria_rules(claim, report.criteria, verified, now)
            rules += _check_evidence_rules(claim, report.criteria, verified)
            if verdicts[index] != Verdict.VERIFIED and "verified-derived-needs-sources" not in rules:
                rules.append("verified-derived-unverified-source")
        issues += [_build_issue(rule, claim, index) for rule in rules]
    for invalid in find_invalid_choices(report):
        section, claim_index = invalid.location[:2]
        claim_id = report.claims[int(claim_index)].id if section == "claims" else ""
        issues.append(ClaimIssue(claim_id=claim_id, rule="invalid-value", message=f"{invalid.path}: {invalid.message}"))
    return issues


def _build_issue(rule: str, claim: Claim, index: int) -> ClaimIssue:
    location = f"claims[{index}] ({claim.id})" if claim.id else f"claims[{index}]"
    level: IssueLevel = "warning" if rule in _WARNINGS else "error"
    return ClaimIssue(claim_id=claim.id, rule=rule, severity=level, message=f"{location} {RULES[rule]}")


def _check_general_rules(claim: Claim, earlier_ids: Container[str]) -> Iterator[str]:
    if not claim.id:
        yield "claim-missing-id"
    elif claim.id in earlier_ids:
        yield "claim-duplicate-id"
    disputes = (entry for entry in claim.evidence if entry.stance == Stance.DISPUTES and entry.quote.strip())
    if claim.verdict == Verdict.REFUTED and not any(disputes):
        yield "refuted-requires-quoted-dispute"


def _check_criteria_rules(
    claim: Claim, criteria: ClaimsCriteria, verified: Container[str], now: datetime
) -> Iterator[str]:
    if criteria.is_thin(claim, verified):
        yield "verified-insufficient-corroboration"
    if criteria.is_stale(claim, now):
        yield "verified-stale-as-of-date"
    yield from (_SHORTFALL_RULES[shortfall] for shortfall in criteria.shortfalls(claim))


def _check_evidence_rules(claim: Claim, criteria: ClaimsCriteria, verified: Container[str]) -> Iterator[str]:
    if claim.validation is None:
        if not claim.supporting_quotes:
            yield "verified-requires-validation"
    elif isinstance(source := claim.details, ExternalValidation):
        yield from _check_source_rules(claim, source, verified)
        if source.tier == Tier.LOW or criteria.is_below_tier(claim):
            yield "verified-low-tier"
    elif rule := _check_validation_rule(claim.validation):
        yield rule


def _check_source_rules(claim: Claim, source: ExternalValidation, verified: Container[str]) -> Iterator[str]:
    if not source.url.strip():
        yield "verified-requires-url"
    if not source.quoted_text.strip():
        yield "verified-requires-quote"
    elif claim.statistical and not contains_value(source.quoted_text, claim.statistical.value):
        yield "verified-value-in-quote"
    if source.source_role in _ROLES_NEEDING_CORROBORATION and not count_corroborating_claims(claim, verified):
        yield "verified-role-needs-corroboration"


def _check_validation_rule(validation: Validation) -> str | None:
    match validation.type:
        case ValidationType.EXTERNAL:
            return "verified-requires-external"
        case ValidationType.DERIVED:
            return "verified-derived-needs-sources" if validation.verdict() == Verdict.UNVERIFIED else None
        case ValidationType.INTERNAL:
            return "verified-internal-needs-evidence" if validation.verdict() == Verdict.UNVERIFIED else None
        case ValidationType.SUBJECTIVE:
            return "verified-subjective"
    return "verified-unknown-validation"
