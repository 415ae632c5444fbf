"""The layout of a claims report."""

from collections.abc import Iterator

from streamproc.reports.claims.claim import Claim, Evidence
from streamproc.reports.claims.decision import ClaimCounts
from streamproc.reports.claims.enums import Verdict
from streamproc.reports.claims.report import ClaimsReport
from streamproc.reports.claims.validation import ExternalValidation, InternalValidation, Validation
from streamproc.reports.renderers.document_model import Block, Entry, Heading, KeyValue, KeyValueList, Page, Table
from streamproc.reports.renderers.values import build_badge, build_link, format_date, format_number, join_nonempty

_ALWAYS_COUNTED = (Verdict.VERIFIED, Verdict.NEEDS_REVIEW, Verdict.REJECTED)


def build_claims_page(report: ClaimsReport) -> Page:
    metadata = report.metadata
    second_review = report.summary.second_review
    overview = [
        ("Document", join_nonempty(metadata.document, metadata.document_version, separator=" ")),
        ("Date", format_date(metadata.generated_at)),
        ("Validated by", metadata.validated_by),
        ("Standard", metadata.standard),
        ("Decision", report.decision.rationale),
        ("Second review", f"agreed with {second_review.agreed} of {second_review.reviewed}" if second_review else ""),
    ]
    blocks = [
        KeyValueList(overview),
        _build_counts_table(report),
        *_build_verdict_groups(report),
        *_build_inaccessible_section(report),
    ]
    title = metadata.document_title or metadata.document or "Claims report"
    return Page(title, build_badge(report.decision.status, "not finalized"), blocks)


def _build_counts_table(report: ClaimsReport) -> Table:
    stored = report.summary.counts
    counts = stored if stored.total else ClaimCounts.of([claim.verdict for claim in report.claims])
    displayed_counts = {
        verdict: count for verdict, count in counts.by_verdict().items() if count or verdict in _ALWAYS_COUNTED
    }
    invalid_count = counts.total - sum(displayed_counts.values())
    invalid_rows = [("Invalid verdict", str(invalid_count))] if invalid_count > 0 else []
    return Table(
        ("Verdict", "Claims"),
        [
            *((build_badge(name), str(count)) for name, count in displayed_counts.items()),
            *invalid_rows,
            ("Total", str(counts.total)),
        ],
    )


def _build_verdict_groups(report: ClaimsReport) -> Iterator[Block]:
    groups: dict[str, list[Claim]] = {verdict: [] for verdict in Verdict}
    for claim in report.claims:
        groups.setdefault(claim.verdict, []).append(claim)
    for verdict, claims in groups.items():
        if claims:
            yield Heading(f"{verdict.replace('-', ' ').capitalize() or 'No verdict'} ({len(claims)})")
            label = build_badge(verdict)
            for claim in claims:
                yield Entry(claim.text or claim.id, label, [field for field in _list_claim_fields(claim) if field[1]])


def _list_claim_fields(claim: Claim) -> Iterator[KeyValue]:
    yield "Id", claim.id
    yield "Category", join_nonempty(claim.category, "exceptional" if claim.exceptional else "")
    yield (
        "Location",
        join_nonempty(claim.location.section, f"line {claim.location.line}" if claim.location.line else ""),
    )
    yield "Rationale", claim.rationale
    if statistic := claim.statistical:
        yield (
            "Value",
            join_nonempty(
                join_nonempty(format_number(statistic.value), statistic.unit, separator=" "), statistic.precision
            ),
        )
        yield "As of", format_date(statistic.as_of_date)
    if claim.validation:
        yield from _list_validation_fields(claim.validation)
    for entry in claim.evidence:
        yield from _list_evidence_fields(entry)
    yield "Related to", join_nonempty(*claim.related_claim_ids)
    yield "Checked by", claim.checked_by
    yield "Confidence", claim.confidence
    if review := claim.review:
        agreement = f"{review.judge} {'agrees' if review.agrees else 'disagrees'}"
        first_verdict = f"the first verdict was {review.first_verdict}" if review.first_verdict else ""
        yield "Second review", join_nonempty(join_nonempty(agreement, first_verdict), review.rationale, separator=": ")


def _list_validation_fields(validation: Validation) -> Iterator[KeyValue]:
    yield "Validation", validation.type
    if validation.external:
        yield from _list_source_fields(validation.external)
    if validation.internal:
        yield from _list_test_fields(validation.internal)
    if derived := validation.derived:
        yield "Derived from", join_nonempty(*derived.source_claim_ids)
        yield "Derivation", join_nonempty(derived.derivation_method, derived.formula, derived.reasoning, separator="; ")
    if subjective := validation.subjective:
        yield (
            "Opinion",
            join_nonempty("acknowledged" if subjective.acknowledged else "not acknowledged", subjective.recommendation),
        )
        yield "Basis", join_nonempty(subjective.methodology, subjective.rationale, separator="; ")


def _list_source_fields(source: ExternalValidation) -> Iterator[KeyValue]:
    yield "Source", build_link("", source.url)
    yield "Source type", join_nonempty(source.source_type, source.source_role)
    yield "Reliability", source.tier
    yield "Accessed", format_date(source.accessed_at)
    yield "Archive", build_link("", source.archive_url)
    yield "Quote", source.quoted_text
    yield "Quote matched", "yes" if source.verified_match else ""


def _list_test_fields(test: InternalValidation) -> Iterator[KeyValue]:
    yield "Method", join_nonempty(test.method, "reproducible" if test.reproducible else "not reproducible")
    yield "Evidence", join_nonempty(test.evidence_path, test.evidence_hash)
    yield "Steps", test.reproduction_steps
    yield "Output", test.output
    if environment := test.environment:
        yield (
            "Environment",
            join_nonempty(environment.product, environment.version, environment.configuration, environment.platform),
        )
    yield "Validated by", test.validated_by
    yield "Validated on", format_date(test.validated_at)


def _list_evidence_fields(entry: Evidence) -> Iterator[KeyValue]:
    yield (
        entry.stance.capitalize() or "Evidence",
        build_link(entry.title or entry.source_ref, entry.url) or "unnamed source",
    )
    yield "Where", entry.locator
    yield "Source role", entry.source_role
    yield f"Quote ({entry.language})" if entry.language else "Quote", entry.quote
    if translation := entry.translation:
        yield f"Translation ({translation.language})" if translation.language else "Translation", translation.text
    yield "How checked", entry.how_checked


def _build_inaccessible_section(report: ClaimsReport) -> Iterator[Block]:
    if report.inaccessible:
        yield Heading("Sources that could not be opened")
        rows = [(build_link(source.source_ref, source.url), source.reason) for source in report.inaccessible]
        yield Table(("Source", "Reason"), rows)
