"""The rubric report: one judge's scores and findings for one document."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from streamproc.common.errors import prefix_errors
from streamproc.reports.enum_fields import OneOf, require_valid_choices
from streamproc.reports.metadata import DocumentMetadata
from streamproc.reports.rubric.coverage import Coverage
from streamproc.reports.rubric.criteria import PassCriteria
from streamproc.reports.rubric.decision import RubricDecision, compute_decision, compute_overall_int_score
from streamproc.reports.rubric.judges import JudgeMetadata, Reference
from streamproc.reports.rubric.next_steps import NextSteps
from streamproc.reports.rubric.results import CategoryResult, Finding, collect_findings
from streamproc.reports.rubric.rubric_set import RubricSet
from streamproc.reports.rubric.scores import DecisionStatus, get_highest_severity
from streamproc.reports.wire import CamelModel, Int, Sparse

REVIEW_CONFIDENCE = 0.7


class RubricMetadata(DocumentMetadata):
    reviewer_id: Sparse[str] = ""


class RubricReport(CamelModel):
    """One judge's scores and findings for one document."""

    kind: ClassVar[Literal["rubric"]] = "rubric"
    when_absent = {"schemaVersion": "", "metadata": {}, "passCriteria": {}}

    schema_url: Sparse[str] = Field(default="", alias="$schema")
    schema_version: Sparse[str] = "v2"
    metadata: RubricMetadata = Field(default_factory=RubricMetadata)
    review_type: str = ""
    judge: Sparse[JudgeMetadata | None] = None
    rubric_id: Sparse[str] = ""
    rubric_version: Sparse[str] = ""
    reference: Sparse[Reference | None] = None
    int_score: Sparse[Int] = 0
    confidence: Sparse[float] = 0
    pass_: bool = False
    blocking: Sparse[list[str]] = []
    categories: list[CategoryResult] = []
    findings: list[Finding] = []
    pass_criteria: PassCriteria = Field(default_factory=PassCriteria)
    decision: RubricDecision = Field(default_factory=RubricDecision)
    overall_decision: Annotated[str, OneOf(DecisionStatus, or_empty=True)] = ""
    next_steps: NextSteps = Field(default_factory=NextSteps)
    summary: str = ""
    extensions: Sparse[dict[str, Any]] = {}

    @property
    def all_findings(self) -> list[Finding]:
        return collect_findings(self.findings, self.categories)

    @property
    def coverage(self) -> Coverage | None:
        """Stored at `extensions.coverage`; assign to this property to set it."""
        stored = self.extensions.get("coverage")
        with prefix_errors("extensions.coverage"):
            return None if stored is None else Coverage.from_dict(stored)

    @coverage.setter
    def coverage(self, coverage: Coverage) -> None:
        self.extensions["coverage"] = coverage.to_dict()

    def category(self, name: str) -> CategoryResult | None:
        return next((result for result in self.categories if result.category == name), None)

    def needs_human_review(self, min_confidence: float = REVIEW_CONFIDENCE) -> bool:
        confidences = [self.confidence, *(result.confidence for result in self.categories)]
        has_low_confidence = any(0 < confidence < min_confidence for confidence in confidences)
        return has_low_confidence or self.decision.status == DecisionStatus.HUMAN_REVIEW

    def decide(self, rubric_set: RubricSet | None = None) -> RubricDecision:
        """Compute the decision without modifying the report.

        Raises `ReportError` for an unknown score or severity, or an invalid `minCategoriesPassing`.
        """
        for name, parts in (("categories", self.categories), ("findings", self.findings)):
            for index, part in enumerate(parts):
                require_valid_choices(part, name, index)
        criteria = self._resolve_criteria(rubric_set)
        return compute_decision(
            self.categories, self.all_findings, criteria, self._resolve_int_score(rubric_set), rubric_set
        )

    def finalize(self, rubric_set: RubricSet | None = None, *, rerun_command: str = "") -> Self:
        """Compute all derived fields in place, and return the report. Idempotent."""
        for result in self.categories:
            result.severity = get_highest_severity(finding.severity for finding in result.findings)
        decision = self.decide(rubric_set)
        self.decision = decision.model_copy(update=self.decision.model_extra)
        self.overall_decision, self.pass_ = decision.status, decision.passed
        self.findings = self.all_findings
        self.blocking = list(
            dict.fromkeys(finding.code for finding in self.findings if finding.is_blocking and finding.code)
        )

        if not self._is_supplied("int_score"):
            self._set_derived("int_score", self._resolve_int_score(rubric_set))
        if not self._is_supplied("confidence"):
            confidences = (result.confidence for result in self.categories if result.confidence > 0)
            self._set_derived("confidence", min(1, min(confidences, default=0)))
        self.pass_criteria = self._resolve_criteria(rubric_set)
        self._set_rubric_id(rubric_set)

        self.next_steps.rebuild(self.categories, self.findings)
        self.next_steps.rerun_command = rerun_command or self.next_steps.rerun_command
        self.summary = (
            f"Categories: {decision.category_counts}. Findings: {decision.finding_counts}. Decision: {decision.status}."
        )
        return self

    def _resolve_int_score(self, rubric_set: RubricSet | None) -> int:
        if self._is_supplied("int_score"):
            return self.int_score
        return compute_overall_int_score(self.categories, rubric_set, is_required=self.pass_criteria.min_int_score > 0)

    def _resolve_criteria(self, rubric_set: RubricSet | None) -> PassCriteria:
        """The report's own criteria or, if it was given none, the rubric set's."""
        report_criteria = self.pass_criteria
        is_explicit = "pass_criteria" in self.model_fields_set or report_criteria != PassCriteria()
        if rubric_set is None or (
            is_explicit and (report_criteria.min_categories_passing or report_criteria.max_findings_severity)
        ):
            return report_criteria
        set_criteria = rubric_set.pass_criteria
        minimum = set_criteria.min_categories_passing or (
            "" if set_criteria.score_thresholds else report_criteria.min_categories_passing
        )
        limits = set_criteria.max_findings_severity or report_criteria.max_findings_severity
        return report_criteria.model_copy(update={"min_categories_passing": minimum, "max_findings_severity": limits})

    def _set_rubric_id(self, rubric_set: RubricSet | None) -> None:
        if self.judge:
            self.rubric_id = self.judge.rubric_id or self.rubric_id
            self.rubric_version = self.judge.rubric_version or self.rubric_version
        if rubric_set and not self.rubric_id:
            self.rubric_id, self.rubric_version = rubric_set.id, rubric_set.version
