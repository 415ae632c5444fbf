"""Propagates verdicts from source claims to the claims derived from them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from streamproc.reports.claims.claim import Claim
from streamproc.reports.claims.enums import ValidationType, Verdict
from streamproc.reports.claims.validation import DerivedValidation


def resolve_verdicts(claims: Sequence[Claim]) -> list[str]:
    """Return each claim's verdict, or unverified for a derived claim with a transitive source that is not verified.

    Verification propagates from non-derived claims, so a cycle stays unverified. An id that several claims share counts
    only once all of them are verified.
    """
    unresolved_counts = Counter(claim.id for claim in claims)
    dependents = defaultdict(list)
    pending_source_counts: dict[int, int] = {}
    resolved = []
    for index, claim in enumerate(claims):
        if claim.verdict != Verdict.VERIFIED:
            continue
        if claim.validation is None or claim.validation.type != ValidationType.DERIVED:
            resolved.append(index)
            continue
        sources = set(claim.details.source_claim_ids) if isinstance(claim.details, DerivedValidation) else set()
        pending_source_counts[index] = len(sources)
        for source in sources:
            dependents[source].append(index)

    while resolved:
        source = claims[resolved.pop()].id
        unresolved_counts[source] -= 1
        for index in () if unresolved_counts[source] else dependents.get(source, ()):
            pending_source_counts[index] -= 1
            if not pending_source_counts[index]:
                del pending_source_counts[index]
                resolved.append(index)
    return ["unverified" if index in pending_source_counts else claim.verdict for index, claim in enumerate(claims)]


def get_verified_ids(claims: Sequence[Claim], verdicts: Sequence[str]) -> set[str]:
    return {claim.id for claim, verdict in zip(claims, verdicts, strict=True) if verdict == Verdict.VERIFIED}
