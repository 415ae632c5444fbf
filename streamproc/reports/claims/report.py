"""The claims report: a document's assertions, each with a verdict."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from typing import ClassVar, Literal, Self

from pydantic import Field

from streamproc.reports.claims.claim import Claim
from streamproc.reports.claims.criteria import ClaimsCriteria
from streamproc.reports.claims.decision import ClaimCounts, ClaimsDecision, compute_decision
from streamproc.reports.claims.derivation import resolve_verdicts
from streamproc.reports.claims.enums import REJECTING_VERDICTS, REVIEW_VERDICTS, Verdict
from streamproc.reports.claims.validation import ExternalValidation
from streamproc.reports.metadata import DocumentMetadata
from streamproc.reports.timestamps import get_utc_now
from streamproc.reports.wire import CamelModel, Int, Sparse


class ClaimsMetadata(DocumentMetadata):
    """`standard` names the rules judged by, as name@version."""

    validated_by: Sparse[str] = ""
    standard: Sparse[str] = ""


class InaccessibleSource(CamelModel):
    source_ref: Sparse[str] = ""
    url: Sparse[str] = ""
    reason: str = ""


class ReviewAgreement(CamelModel):
    reviewed: Int = 0
    agreed: Int = 0
    rate: float = 0


class ClaimsSummary(CamelModel):
    counts: ClaimCounts = Field(default_factory=ClaimCounts)
    by_category: Sparse[dict[str, Int]] = {}
    by_source_type: Sparse[dict[str, Int]] = {}
    by_reliability: Sparse[dict[str, Int]] = {}
    unverified_claims: Sparse[list[str]] = []
    needs_review_claims: Sparse[list[str]] = []
    rejected_claims: Sparse[list[str]] = []
    second_review: Sparse[ReviewAgreement | None] = None

    @classmethod
    def of(cls, claims: Sequence[Claim]) -> Self:
        def select_ids(verdicts: Container[str]) -> list[str]:
            return [claim.id for claim in claims if claim.verdict in verdicts]

        sources = (claim.details for claim in claims)
        agreements = [claim.review.agrees for claim in claims if claim.review]
        reviewed, agreed = len(agreements), sum(agreements)
        second_review = ReviewAgreement(reviewed=reviewed, agreed=agreed, rate=agreed / reviewed) if reviewed else None
        return cls(
            counts=ClaimCounts.of([claim.verdict for claim in claims]),
            by_category=_count_names(claim.category for claim in claims),
            by_source_type=_count_names(claim.validation.type for claim in claims if claim.validation),
            by_reliability=_count_names(source.tier for source in sources if isinstance(source, ExternalValidation)),
            unverified_claims=select_ids({Verdict.UNVERIFIED}),
            needs_review_claims=select_ids(REVIEW_VERDICTS),
            rejected_claims=select_ids(REJECTING_VERDICTS),
            second_review=second_review,
        )


class ClaimsReport(CamelModel):
    """A document's assertions, each with a verdict and its evidence."""

    kind: ClassVar[Literal["claims"]] = "claims"
    when_absent = {"metadata": {}, "criteria": {}}

    schema_url: Sparse[str] = Field(default="", alias="$schema")
    metadata: ClaimsMetadata = Field(default_factory=ClaimsMetadata)
    claims: list[Claim] = []
    summary: ClaimsSummary = Field(default_factory=ClaimsSummary)
    criteria: ClaimsCriteria = Field(default_factory=ClaimsCriteria)
    decision: ClaimsDecision = Field(default_factory=ClaimsDecision)
    inaccessible: Sparse[list[InaccessibleSource]] = []

    def claim(self, claim_id: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.id == claim_id), None)

    def decide(self, now: datetime | None = None) -> ClaimsDecision:
        """Compute the decision without modifying the report.

        Raises `ReportError` for an invalid reliability tier or criterion.
        """
        return compute_decision(self.claims, self.criteria, now or get_utc_now())

    def finalize(self, now: datetime | None = None) -> Self:
        """Computes the summary and decision, in place, and returns the report.

        Verdicts stay as stored, except that a derived claim whose sources are not verified becomes unverified.
        """
        self.decision = self.decide(now).model_copy(update=self.decision.model_extra)
        for claim, verdict in zip(self.claims, resolve_verdicts(self.claims), strict=True):
            if claim.verdict != verdict:
                claim.verdict = verdict
        self.summary = ClaimsSummary.of(self.claims).model_copy(update=self.summary.model_extra)
        return self


def _count_names(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))
