"""Converts a decision's checked claims to a claims report."""

from streamproc.core.contracts.records import CheckedClaimDict, DecisionDict
from streamproc.reports import Claim, ClaimsCriteria, ClaimsMetadata, ClaimsReport, Evidence

_OUTCOMES = {
    "supported": ("verified", "The context bears it out."),
    "contradicted": ("refuted", "The context says otherwise."),
    "unsupported": ("unverified", "The context does not settle it."),
    "quote_not_found": ("unverified", "The judge gave a quote that is not in the context."),
}


def build_claims_report(decision: DecisionDict) -> ClaimsReport | None:
    """Return None if no claim was checked: `judge.claims` is off, or the trace has no context or no statement."""
    result = decision.get("judge_result")
    if not result:
        return None
    checked = [entry for entry in result.get("claims") or () if entry["verdict"] != "no_claim"]
    if not checked:
        return None
    metadata = ClaimsMetadata(
        document=decision["trace_id"],
        document_id=decision["trace_id"],
        document_version=decision["prompt_version"],
        generated_at=decision["eval_timestamp"],
        validated_by=result["judge"]["model"],
    )
    claims = [_build_claim(number, entry) for number, entry in enumerate(checked, 1)]
    return ClaimsReport(
        metadata=metadata, claims=claims, criteria=ClaimsCriteria(require_quoted_support=True)
    ).finalize()


def _build_claim(number: int, entry: CheckedClaimDict) -> Claim:
    verdict, rationale = _OUTCOMES[entry["verdict"]]
    claim = Claim(id=f"claim-{number}", text=entry["claim"], verdict=verdict, rationale=rationale)
    if entry["quote"]:
        stance = "supports" if verdict == "verified" else "disputes"
        claim.evidence = [
            Evidence(source_ref="context", stance=stance, quote=entry["quote"], how_checked="found in the context")
        ]
    return claim
