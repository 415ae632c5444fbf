"""The enumerations of a claims report."""

from enum import StrEnum


class Verdict(StrEnum):
    """In the order that a rendered report groups them."""

    VERIFIED = "verified"
    CONTESTED = "contested"
    CITATION_GAP = "citation-gap"
    NEEDS_REVIEW = "needs-review"
    CONTRADICTED = "contradicted"
    REFUTED = "refuted"
    REJECTED = "rejected"
    UNVERIFIED = "unverified"


REVIEW_VERDICTS = frozenset({Verdict.NEEDS_REVIEW, Verdict.CONTESTED, Verdict.CITATION_GAP})
REJECTING_VERDICTS = frozenset({Verdict.REJECTED, Verdict.CONTRADICTED, Verdict.REFUTED})


class Stance(StrEnum):
    SUPPORTS = "supports"
    DISPUTES = "disputes"
    CONTEXT = "context"


class Confidence(StrEnum):
    """Best first."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class ClaimCategory(StrEnum):
    METADATA = "metadata"
    TECHNICAL_FINDING = "technical-finding"
    FRAMEWORK_MAPPING = "framework-mapping"
    RISK_ASSESSMENT = "risk-assessment"
    TIMELINE = "timeline"
    STATISTICAL = "statistical"
    GUIDANCE = "guidance"
    ATTRIBUTION = "attribution"


class ValidationType(StrEnum):
    EXTERNAL = "external"
    INTERNAL = "internal"
    DERIVED = "derived"
    SUBJECTIVE = "subjective"


class Tier(StrEnum):
    """Best first."""

    AUTHORITATIVE = "authoritative"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class SourceType(StrEnum):
    NVD = "nvd"
    VENDOR_ADVISORY = "vendor-advisory"
    FRAMEWORK_OFFICIAL = "framework-official"
    PEER_REVIEWED = "peer-reviewed"
    REPUTABLE_VENDOR = "reputable-vendor"
    API = "api"
    COMMUNITY = "community"
    AGGREGATOR = "aggregator"


class SourceRole(StrEnum):
    PRIMARY = "primary"
    SECONDARY_RELAY = "secondary-relay"
    SECONDARY_ANALYSIS = "secondary-analysis"
    SELF_REPORTED = "self-reported"
    SECONDARY = "secondary"


class InternalMethod(StrEnum):
    CODE_EXECUTION = "code-execution"
    LAB_TESTING = "lab-testing"
    CODE_REVIEW = "code-review"
    LOG_ANALYSIS = "log-analysis"
    CALCULATION = "calculation"
    OBSERVATION = "observation"


class Recommendation(StrEnum):
    KEEP_WITH_DISCLAIMER = "keep-with-disclaimer"
    REMOVE = "remove"
    FIND_SOURCE = "find-source"
    CONVERT_TO_INTERNAL = "convert-to-internal"


class Precision(StrEnum):
    EXACT = "exact"
    APPROXIMATE = "approximate"
    ESTIMATED = "estimated"
    RANGE = "range"


class ClaimsStatus(StrEnum):
    PASS = "pass"
    CONDITIONAL = "conditional"
    FAIL = "fail"


_DEFAULT_TIERS: dict[str, Tier] = {
    SourceType.NVD: Tier.AUTHORITATIVE,
    SourceType.VENDOR_ADVISORY: Tier.AUTHORITATIVE,
    SourceType.FRAMEWORK_OFFICIAL: Tier.AUTHORITATIVE,
    SourceType.PEER_REVIEWED: Tier.HIGH,
    SourceType.REPUTABLE_VENDOR: Tier.HIGH,
    SourceType.API: Tier.HIGH,
    SourceType.COMMUNITY: Tier.MEDIUM,
}
_RANKS: dict[str, int] = {tier: rank for rank, tier in enumerate(reversed(Tier), 1)}


def default_tier(source_type: str) -> Tier:
    return _DEFAULT_TIERS.get(source_type, Tier.LOW)


def get_tier_rank(tier: str) -> int:
    return _RANKS.get(tier, 0)


def get_confidence_rank(confidence: str) -> int:
    return 0 if confidence == Tier.AUTHORITATIVE else get_tier_rank(confidence)
