"""Decisions and rubric reports as scores, the input of every destination."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import DecisionDict
from streamproc.core.scores import get_scores

if TYPE_CHECKING:
    from streamproc.reports import RubricReport

Annotator = Literal["LLM", "CODE", "HUMAN"]

MAX_EXPLANATION_LENGTH = 1000
_MAX_NAME_LENGTH = 200
_ANNOTATORS: dict[str, Annotator] = {"deterministic": "CODE", "human": "HUMAN"}
_OTEL_TRACE_ID = re.compile(r"[0-9a-f]{32}")


class Score(NamedTuple):
    """Replaces an earlier score with the same `trace_id`, `name` and `judge_id`."""

    trace_id: str
    name: str
    value: float
    label: str
    explanation: str
    annotator: Annotator
    time: datetime
    metadata: dict[str, str]
    is_verdict: bool = False
    """`label` holds the verdict; `value` is 1 for a pass and otherwise 0."""
    span_id: str = ""
    judge_id: str = ""
    environment: str = ""

    @property
    def otel_trace_id(self) -> str | None:
        """32 hex digits, which a UUID is too."""
        digits = self.trace_id.replace("-", "").lower()
        return digits if _OTEL_TRACE_ID.fullmatch(digits) and digits.strip("0") else None


def build_decision_scores(decision: DecisionDict) -> list[Score]:
    """An unjudged trace has no scores. A review has its own score name, so that a redelivery cannot overwrite it."""
    status, judge_result, review = decision["overall_status"], decision.get("judge_result"), decision.get("review")
    if status == "UNJUDGED":
        return []
    failures = [f"{gate['gate_name']}: {gate['evidence']}" for gate in decision["gate_results"] if not gate["passed"]]
    verdict = Score(
        trace_id=decision["trace_id"],
        name="streamproc.verdict",
        value=float(status == "PASS"),
        label=status,
        explanation="; ".join(failures or decision["reasons"])[:MAX_EXPLANATION_LENGTH],
        annotator="LLM" if judge_result else "CODE",
        time=_parse_trace_time(decision),
        metadata={name: decision[name] for name in ("policy_id", "prompt_version", "model_version")},
        is_verdict=True,
        environment=(decision.get("dimensions") or {}).get("environment", ""),
    )
    if review:
        note = review["note"][:MAX_EXPLANATION_LENGTH]
        return [verdict._replace(name="streamproc.review", explanation=note, annotator="HUMAN")]
    if not judge_result:
        return [verdict]
    reasoning = next((sample["reasoning"][:MAX_EXPLANATION_LENGTH] for sample in judge_result["iterations"]), "")
    criterion = verdict._replace(label="", explanation=reasoning, is_verdict=False)
    return [verdict] + [
        criterion._replace(name=f"streamproc.{name}"[:_MAX_NAME_LENGTH], value=mean)
        for name, mean in get_scores(decision).items()
    ]


def build_report_scores(report: "RubricReport", trace_id: str | None = None) -> list[Score]:
    """One for each category, and the decision if the report has one. The report must be valid."""
    judge, kind = report.judge, report.review_type or "rubric"
    if not (trace_id := trace_id or (judge.trace_id if judge else "")):
        raise StreamprocError("the report names no trace: set judge.trace_id, or give a trace id")
    decision = report.decision
    verdict = Score(
        trace_id=trace_id,
        name=f"{kind}.verdict"[:_MAX_NAME_LENGTH],
        value=float(decision.passed),
        label=decision.status,
        explanation=decision.rationale[:MAX_EXPLANATION_LENGTH],
        annotator=_ANNOTATORS.get(judge.method if judge else "", "LLM"),
        time=_replace_out_of_range_time(report.metadata.generated_at),
        metadata={"rubric_id": report.rubric_id, "rubric_version": report.rubric_version} if report.rubric_id else {},
        is_verdict=True,
        span_id=judge.span_id if judge and judge.trace_id == trace_id else "",
        judge_id=report.metadata.reviewer_id or (judge.judge_id if judge else ""),
    )
    categories = [
        verdict._replace(
            name=f"{kind}.{result.category}"[:_MAX_NAME_LENGTH],
            value=float(result.rating),
            label=result.score,
            explanation=result.reasoning[:MAX_EXPLANATION_LENGTH],
            is_verdict=False,
        )
        for result in report.categories
    ]
    return [verdict, *categories] if decision.status else categories


def _parse_trace_time(decision: DecisionDict) -> datetime:
    """The trace's own time: Langfuse replaces a score only if its time is the same."""
    try:
        return _replace_out_of_range_time(datetime.fromisoformat(decision["timestamp"].upper()))
    except ValueError:  # a leap second
        return datetime.now(UTC)


def _replace_out_of_range_time(time: datetime) -> datetime:
    """No destination accepts the year 1, which represents an unset time."""
    return time if 1970 < time.year < 2200 else datetime.now(UTC)
