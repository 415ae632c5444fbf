from .checks import Outcome, check, validate
from .claims.claim import Claim, Evidence, Location, SecondReview, Statistic, Translation
from .claims.criteria import ClaimsCriteria
from .claims.decision import ClaimCounts, ClaimsDecision
from .claims.enums import (
    ClaimCategory,
    ClaimsStatus,
    Confidence,
    InternalMethod,
    Precision,
    Recommendation,
    SourceRole,
    SourceType,
    Stance,
    Tier,
    ValidationType,
    Verdict,
    default_tier,
)
from .claims.lint import ClaimIssue, lint_claims
from .claims.matching import QuoteMatch, figures, match_quote, missing_figures, normalize_text, quote_fragments
from .claims.report import ClaimsMetadata, ClaimsReport, ClaimsSummary, InaccessibleSource, ReviewAgreement
from .claims.validation import (
    DerivedValidation,
    Environment,
    ExternalValidation,
    InternalValidation,
    SubjectiveValidation,
    Validation,
)
from .comparison.agreement import (
    LabelAgreement,
    RatingAgreement,
    categorical_agreement,
    cohens_kappa,
    inter_rater_reliability,
    label_agreement,
    paired_results,
    rating_agreement,
)
from .comparison.multi_judge import (
    AggregationMethod,
    Disagreement,
    JudgeScore,
    MultiJudgeResult,
    aggregate_judges,
    combine_votes,
)
from .comparison.pairwise import CategoryWinner, PairwiseComparison, PairwiseResult, Winner, aggregate_pairs
from .errors import ReportError, ReportWarning
from .issues import Issue, LintResult
from .loading import load_report, parse_report
from .rendering import render, wants_colour
from .rubric.coverage import Coverage, SectionCoverage
from .rubric.criteria import FindingLimits, PassCriteria
from .rubric.decision import CategoryCounts, FindingCounts, RubricDecision
from .rubric.judges import Annotation, JudgeMetadata, Reference, ReferenceDataset, TokenUsage
from .rubric.lint import lint_rubric
from .rubric.next_steps import Action, NextSteps
from .rubric.reason_codes import ReasonCode, find_reason_code, reason_codes
from .rubric.repair import repair_prompt
from .rubric.report import RubricMetadata, RubricReport
from .rubric.results import CategoryResult, Finding
from .rubric.rollup import RollUp, roll_up
from .rubric.rubric_set import (
    Category,
    Criterion,
    CriterionClass,
    EvaluationType,
    Example,
    Examples,
    Level,
    RubricSet,
    ScoreThresholds,
    SetCriteria,
    SetMetadata,
)
from .rubric.scales import (
    ChecklistResults,
    ChecklistThreshold,
    LikertAnchor,
    LikertConfig,
    Scale,
    ScaleOption,
    ScaleType,
)
from .rubric.scores import DecisionStatus, EvaluationMethod, Score, Severity
from .rubric.set_lint import lint_rubric_set
from .schemas import report_schemas
from .summary.agents import AgentResult, Dependency, combine_agents
from .summary.lint import lint_summary
from .summary.report import EmbeddedReports, SummaryReport
from .summary.teams import Status, Task, Team, in_dependency_order

__all__ = [
    "Action",
    "AgentResult",
    "AggregationMethod",
    "Annotation",
    "Category",
    "CategoryCounts",
    "CategoryResult",
    "CategoryWinner",
    "ChecklistResults",
    "ChecklistThreshold",
    "Claim",
    "ClaimCategory",
    "ClaimCounts",
    "ClaimIssue",
    "ClaimsCriteria",
    "ClaimsDecision",
    "ClaimsMetadata",
    "ClaimsReport",
    "ClaimsStatus",
    "ClaimsSummary",
    "Confidence",
    "Coverage",
    "Criterion",
    "CriterionClass",
    "DecisionStatus",
    "Dependency",
    "DerivedValidation",
    "Disagreement",
    "EmbeddedReports",
    "Environment",
    "EvaluationMethod",
    "EvaluationType",
    "Evidence",
    "Example",
    "Examples",
    "ExternalValidation",
    "Finding",
    "FindingCounts",
    "FindingLimits",
    "InaccessibleSource",
    "InternalMethod",
    "InternalValidation",
    "Issue",
    "JudgeMetadata",
    "JudgeScore",
    "LabelAgreement",
    "Level",
    "LikertAnchor",
    "LikertConfig",
    "LintResult",
    "Location",
    "MultiJudgeResult",
    "NextSteps",
    "Outcome",
    "PairwiseComparison",
    "PairwiseResult",
    "PassCriteria",
    "Precision",
    "QuoteMatch",
    "RatingAgreement",
    "ReasonCode",
    "Recommendation",
    "Reference",
    "ReferenceDataset",
    "ReportError",
    "ReportWarning",
    "ReviewAgreement",
    "RollUp",
    "RubricDecision",
    "RubricMetadata",
    "RubricReport",
    "RubricSet",
    "Scale",
    "ScaleOption",
    "ScaleType",
    "Score",
    "ScoreThresholds",
    "SecondReview",
    "SectionCoverage",
    "SetCriteria",
    "SetMetadata",
    "Severity",
    "SourceRole",
    "SourceType",
    "Stance",
    "Statistic",
    "Status",
    "SubjectiveValidation",
    "SummaryReport",
    "Task",
    "Team",
    "Tier",
    "TokenUsage",
    "Translation",
    "Validation",
    "ValidationType",
    "Verdict",
    "Winner",
    "aggregate_judges",
    "aggregate_pairs",
    "categorical_agreement",
    "check",
    "cohens_kappa",
    "combine_agents",
    "combine_votes",
    "default_tier",
    "figures",
    "find_reason_code",
    "in_dependency_order",
    "inter_rater_reliability",
    "label_agreement",
    "lint_claims",
    "lint_rubric",
    "lint_rubric_set",
    "lint_summary",
    "load_report",
    "match_quote",
    "missing_figures",
    "normalize_text",
    "paired_results",
    "parse_report",
    "quote_fragments",
    "rating_agreement",
    "reason_codes",
    "render",
    "repair_prompt",
    "report_schemas",
    "roll_up",
    "validate",
    "wants_colour",
]
