"""The pass criteria of a claims report, and their checks on one verified claim."""

from collections.abc import Container
from datetime import datetime, timedelta
from typing import Annotated, Self

from pydantic import Field

from streamproc.reports.claims.claim import Claim
from streamproc.reports.claims.enums import ClaimCategory, Confidence, Tier, get_confidence_rank, get_tier_rank
from streamproc.reports.claims.validation import ExternalValidation
from streamproc.reports.enum_fields import OneOf
from streamproc.reports.timestamps import is_time_set
from streamproc.reports.wire import CamelModel, Int, Sparse


class ClaimsCriteria(CamelModel):
    when_absent = {"allowSubjectiveWithDisclaimer": False, "allowNeedsReview": False, "minReliabilityTier": ""}

    require_all_verified: bool = False
    allow_subjective_with_disclaimer: bool = True
    allow_needs_review: bool = True
    min_reliability_tier: Annotated[str, OneOf(Tier, or_empty=True)] = "medium"
    require_reproducible: bool = False
    required_categories: Sparse[Annotated[list[str], OneOf(ClaimCategory)]] = []
    min_corroborating_sources: Sparse[Int] = 0
    corroboration_categories: Sparse[Annotated[list[str], OneOf(ClaimCategory)]] = []
    max_claim_age_ns: Sparse[Int] = Field(default=0, alias="maxClaimAge")
    require_quoted_support: Sparse[bool] = False
    min_support_confidence: Sparse[Annotated[str, OneOf(Confidence, or_empty=True)]] = ""
    exceptional_min_sources: Sparse[Int] = 0

    @classmethod
    def strict(cls) -> Self:
        return cls(
            require_all_verified=True,
            allow_subjective_with_disclaimer=False,
            allow_needs_review=False,
            min_reliability_tier=Tier.HIGH,
            require_reproducible=True,
        )

    @classmethod
    def wikipedia(cls) -> Self:
        """Every claim quotes a source, and an exceptional one quotes two."""
        quoted = {"require_quoted_support": True, "min_support_confidence": "medium", "exceptional_min_sources": 2}
        return cls.strict().model_copy(update={"require_reproducible": False, **quoted})

    def is_thin(self, claim: Claim, verified_ids: Container[str]) -> bool:
        """Return whether fewer than `min_corroborating_sources` verified claims, itself included, support `claim`."""
        if self.min_corroborating_sources <= 1:
            return False
        applies = not self.corroboration_categories or claim.category in self.corroboration_categories
        return applies and 1 + count_corroborating_claims(claim, verified_ids) < self.min_corroborating_sources

    def is_stale(self, claim: Claim, now: datetime) -> bool:
        as_of = claim.statistical.as_of_date if claim.statistical else None
        if self.max_claim_age_ns <= 0 or as_of is None or not is_time_set(as_of):
            return False
        return now - as_of > timedelta(microseconds=self.max_claim_age_ns // 1000)

    def is_below_tier(self, claim: Claim) -> bool:
        source = claim.details
        return isinstance(source, ExternalValidation) and get_tier_rank(source.tier) < get_tier_rank(
            self.min_reliability_tier
        )

    def shortfalls(self, claim: Claim) -> list[str]:
        """Return the keys of the support criteria that `claim` does not meet."""
        unmet_keys = []
        if self.require_quoted_support and not claim.supporting_quotes:
            unmet_keys.append("requireQuotedSupport")
        if get_confidence_rank(claim.confidence) < get_confidence_rank(self.min_support_confidence):
            unmet_keys.append("minSupportConfidence")
        if claim.exceptional and self.exceptional_min_sources > 1:
            sources = {(entry.source_ref, "" if entry.source_ref else entry.url) for entry in claim.supporting_quotes}
            if len(sources) < self.exceptional_min_sources:
                unmet_keys.append("exceptionalMinSources")
        return unmet_keys


def count_corroborating_claims(claim: Claim, verified_ids: Container[str]) -> int:
    """Return the number of distinct other verified claims that `claim` is related to."""
    return sum(related != claim.id and related in verified_ids for related in set(claim.related_claim_ids))
