"""One assertion in a document, with its verdict and evidence."""

from typing import Annotated, Any

from pydantic import Field

from streamproc.reports.claims.enums import ClaimCategory, Confidence, Precision, SourceRole, Stance, Verdict
from streamproc.reports.claims.validation import Validation, ValidationDetails
from streamproc.reports.enum_fields import OneOf
from streamproc.reports.timestamps import Time
from streamproc.reports.wire import CamelModel, Int, Sparse


class Location(CamelModel):
    section: Sparse[str] = ""
    line: Sparse[Int] = 0
    start_offset: Sparse[Int] = 0
    end_offset: Sparse[Int] = 0


class Statistic(CamelModel):
    value: float = 0
    unit: Sparse[str] = ""
    precision: Sparse[Annotated[str, OneOf(Precision, or_empty=True)]] = ""
    as_of_date: Sparse[Time | None] = None


class Translation(CamelModel):
    text: str = ""
    language: Sparse[str] = ""


class Evidence(CamelModel):
    """What one source says for or against a claim. `source_ref` is an id in the caller's own list of sources."""

    source_ref: Sparse[str] = ""
    url: Sparse[str] = ""
    title: Sparse[str] = ""
    stance: Annotated[str, OneOf(Stance)] = ""
    quote: Sparse[str] = ""
    locator: Sparse[str] = ""
    language: Sparse[str] = ""
    translation: Sparse[Translation | None] = None
    source_role: Sparse[Annotated[str, OneOf(SourceRole, or_empty=True)]] = ""
    how_checked: Sparse[str] = ""


class SecondReview(CamelModel):
    """A second judge's check. The claim holds the final verdict; `first_verdict` is the one overruled."""

    judge: str = ""
    agrees: bool = False
    first_verdict: Sparse[Annotated[str, OneOf(Verdict, or_empty=True)]] = ""
    rationale: Sparse[str] = ""


def _compute_default_verdict(fields: dict[str, Any]) -> str:
    validation: Validation | None = fields.get("validation")
    return (validation.verdict() if validation else Verdict.UNVERIFIED).value


class Claim(CamelModel):
    """Unless given a verdict, a new claim has the one that its validation earns."""

    when_absent = {"verdict": ""}

    id: str = ""
    text: str = ""
    location: Location = Field(default_factory=Location)
    category: Annotated[str, OneOf(ClaimCategory, or_empty=True)] = ""
    validation: Sparse[Validation | None] = None
    statistical: Sparse[Statistic | None] = None
    verdict: Annotated[str, OneOf(Verdict)] = Field(default_factory=_compute_default_verdict)
    rationale: Sparse[str] = ""
    related_claim_ids: Sparse[list[str]] = []
    evidence: Sparse[list[Evidence]] = []
    checked_by: Sparse[str] = ""
    confidence: Sparse[Annotated[str, OneOf(Confidence, or_empty=True)]] = ""
    review: Sparse[SecondReview | None] = None
    exceptional: Sparse[bool] = False

    @property
    def details(self) -> ValidationDetails | None:
        return self.validation.details if self.validation else None

    @property
    def supporting_quotes(self) -> list[Evidence]:
        """The evidence that supports the claim with a quote from a named source."""
        return [
            entry
            for entry in self.evidence
            if entry.stance == Stance.SUPPORTS and entry.quote.strip() and (entry.source_ref + entry.url).strip()
        ]

    def attach(self, details: ValidationDetails) -> None:
        """Set the validation and its resulting verdict."""
        self.verdict = details.verdict().value
        self.validation = Validation.of(details)
