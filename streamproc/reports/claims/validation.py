"""The four validation types of a claim, and the verdict that each yields."""

from typing import Annotated, Self

from pydantic import Field

from streamproc.reports.claims.enums import (
    InternalMethod,
    Recommendation,
    SourceRole,
    SourceType,
    Tier,
    ValidationType,
    Verdict,
    default_tier,
    get_tier_rank,
)
from streamproc.reports.enum_fields import OneOf
from streamproc.reports.errors import ReportError
from streamproc.reports.timestamps import Time, get_utc_now
from streamproc.reports.wire import CamelModel, Sparse


class ExternalValidation(CamelModel):
    """A published source."""

    when_absent = {"reliability": "", "accessedAt": None}

    url: str = ""
    source_type: Annotated[str, OneOf(SourceType, or_empty=True)] = ""
    source_role: Sparse[Annotated[str, OneOf(SourceRole, or_empty=True)]] = ""
    reliability: Annotated[str, OneOf(Tier, or_empty=True)] = Field(
        default_factory=lambda fields: default_tier(fields["source_type"]).value
    )
    accessed_at: Sparse[Time | None] = Field(default_factory=get_utc_now)
    archived: Sparse[bool] = False
    archive_url: Sparse[str] = ""
    quoted_text: Sparse[str] = ""
    verified_match: Sparse[bool] = False

    @property
    def tier(self) -> str:
        """The stated reliability, else the source type's default."""
        return self.reliability or default_tier(self.source_type)

    def verdict(self) -> Verdict:
        if not get_tier_rank(self.tier):
            raise ReportError(f"external.reliability: {self.tier!r} is not one of {', '.join(Tier)}")
        if not self.url:
            return Verdict.UNVERIFIED
        return {"medium": Verdict.NEEDS_REVIEW, "low": Verdict.REJECTED}.get(self.tier, Verdict.VERIFIED)


class Environment(CamelModel):
    product: Sparse[str] = ""
    version: Sparse[str] = ""
    configuration: Sparse[str] = ""
    platform: Sparse[str] = ""


class InternalValidation(CamelModel):
    """The author's own test or observation."""

    when_absent = {"validatedAt": None}

    method: Annotated[str, OneOf(InternalMethod, or_empty=True)] = ""
    evidence_path: Sparse[str] = ""
    evidence_hash: Sparse[str] = ""
    reproducible: bool = False
    reproduction_steps: Sparse[str] = ""
    validated_by: Sparse[str] = ""
    validated_at: Sparse[Time | None] = Field(default_factory=get_utc_now)
    environment: Sparse[Environment | None] = None
    output: Sparse[str] = ""

    def verdict(self) -> Verdict:
        if not (self.evidence_path or self.output):
            return Verdict.UNVERIFIED
        return Verdict.VERIFIED if self.reproducible else Verdict.NEEDS_REVIEW


class DerivedValidation(CamelModel):
    """A conclusion from other claims. Finalizing the report checks that those are verified."""

    source_claim_ids: list[str] = []
    derivation_method: str = ""
    formula: Sparse[str] = ""
    reasoning: Sparse[str] = ""

    def verdict(self) -> Verdict:
        return Verdict.VERIFIED if self.source_claim_ids else Verdict.UNVERIFIED


class SubjectiveValidation(CamelModel):
    """An opinion or estimate."""

    acknowledged: bool = False
    methodology: Sparse[str] = ""
    recommendation: Annotated[str, OneOf(Recommendation, or_empty=True)] = ""
    rationale: Sparse[str] = ""

    def verdict(self) -> Verdict:
        if self.recommendation == Recommendation.REMOVE:
            return Verdict.REJECTED
        disclaimed = self.acknowledged and self.recommendation == Recommendation.KEEP_WITH_DISCLAIMER
        return Verdict.VERIFIED if disclaimed else Verdict.NEEDS_REVIEW


ValidationDetails = ExternalValidation | InternalValidation | DerivedValidation | SubjectiveValidation
_KINDS: dict[str, type[ValidationDetails]] = {
    "external": ExternalValidation,
    "internal": InternalValidation,
    "derived": DerivedValidation,
    "subjective": SubjectiveValidation,
}


class Validation(CamelModel):
    type: Annotated[str, OneOf(ValidationType)] = ""
    external: Sparse[ExternalValidation | None] = None
    internal: Sparse[InternalValidation | None] = None
    derived: Sparse[DerivedValidation | None] = None
    subjective: Sparse[SubjectiveValidation | None] = None

    @classmethod
    def of(cls, details: ValidationDetails) -> Self:
        kind = next(name for name, model in _KINDS.items() if isinstance(details, model))
        return cls.model_validate({"type": kind, kind: details})

    @property
    def details(self) -> ValidationDetails | None:
        """The member that `type` names."""
        return getattr(self, self.type) if self.type in _KINDS else None

    def verdict(self) -> Verdict:
        if details := self.details:
            return details.verdict()
        return Verdict.REJECTED if self.type == ValidationType.SUBJECTIVE else Verdict.UNVERIFIED
