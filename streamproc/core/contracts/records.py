"""Static types of the records, which are plain dicts at run time. The pydantic model of the same name is the contract.

Do not annotate a pydantic field or a FastAPI route with these types: pydantic would drop a record's unknown keys.
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any, Final, Literal, NotRequired, TypeAlias, TypedDict, get_args

import orjson

Status: TypeAlias = Literal["PASS", "FAIL", "REVIEW", "UNJUDGED"]
NoticeStatus: TypeAlias = Literal["WAITING", "WITHDRAWN", "LOST"]
StepStatus: TypeAlias = Literal["SUCCESS", "FAILURE", "SKIPPED"]
ClaimVerdict: TypeAlias = Literal["supported", "contradicted", "unsupported", "no_claim", "quote_not_found"]
UnjudgedReason: TypeAlias = Literal["interrupted", "truncated", "response_unknown", "content_missing"]
Totals: TypeAlias = defaultdict[str, float]

STATUSES: Final[tuple[Status, ...]] = get_args(Status)

WAITING: Final = "WAITING"
"""The status of a judge job. No decision has it."""

WITHDRAWN: Final = "WITHDRAWN"
"""Ends a job under its policy without a decision, because the trace was gated again under another policy."""

LOST: Final = "LOST"
"""The status of the notice for a trace that became a dead letter."""

NOTICE_STATUSES: Final = frozenset(get_args(NoticeStatus))

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class ChunkDict(TypedDict):
    chunk_id: str
    content: str
    score: float | None


class RetrievalSnapshotDict(TypedDict):
    vector_store_id: str
    query: str
    chunks: list[ChunkDict]
    unscaled_scores: NotRequired[bool | None]


class ToolCallDict(TypedDict):
    name: str
    latency_ms: int
    timed_out: bool
    input: NotRequired[Any]
    output: NotRequired[Any]
    error: NotRequired[str | None]


class MessageDict(TypedDict):
    role: str
    content: NotRequired[Any]
    tool_calls: NotRequired[Any]
    tool_call_id: NotRequired[Any]
    name: NotRequired[Any]


class ToolDefinitionDict(TypedDict):
    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[Any]


class ExpectedToolCallDict(TypedDict):
    name: str
    input: NotRequired[Any]


class RunErrorDict(TypedDict):
    type: str
    message: NotRequired[str | None]


class TraceSpanDict(TypedDict):
    span_id: str
    parent_id: NotRequired[str | None]
    name: str
    kind: NotRequired[str | None]
    start_ms: NotRequired[float | None]
    duration_ms: NotRequired[float | None]
    status: NotRequired[str | None]
    input_tokens: NotRequired[int | None]
    output_tokens: NotRequired[int | None]


class ExecutionStepDict(TypedDict):
    step_index: int
    description: str
    status: StepStatus


class TokensUsedDict(TypedDict):
    input_tokens: int
    output_tokens: int


class TraceDict(TypedDict):
    """A trace as `parse_trace` returns it, so `trace_id` is set."""

    prompt_version: str
    model_version: str
    run_group_id: str
    retrieval_snapshots: list[RetrievalSnapshotDict]
    tool_call_traces: list[ToolCallDict]
    execution_steps: list[ExecutionStepDict]
    final_response: str
    tokens_used: TokensUsedDict
    total_latency_ms: int
    timestamp: str
    trace_id: str
    user_input: NotRequired[str | None]
    reference: NotRequired[str | None]
    metadata: NotRequired[dict[str, str] | None]
    application: NotRequired[str | None]
    session_id: NotRequired[str | None]
    user_id: NotRequired[str | None]
    messages: NotRequired[list[MessageDict] | None]
    tools: NotRequired[list[ToolDefinitionDict] | None]
    error: NotRequired[RunErrorDict | None]
    expected_tool_calls: NotRequired[list[ExpectedToolCallDict] | None]
    spans: NotRequired[list[TraceSpanDict] | None]
    unjudged_reason: NotRequired[UnjudgedReason | None]


class GateResultDict(TypedDict):
    gate_name: str
    passed: bool
    evidence: str
    threshold_used: str


class JudgeSampleDict(TypedDict):
    """Also has one key for each criterion of a custom rubric."""

    faithfulness: NotRequired[float | None]
    completeness: NotRequired[float | None]
    reasoning: str
    confidence: NotRequired[float | None]
    model: NotRequired[str | None]


class PanelVoteDict(TypedDict):
    model: str
    status: Status
    reasons: list[str]


class CheckedClaimDict(TypedDict):
    claim: str
    verdict: ClaimVerdict
    quote: str


class JudgeMetadataDict(TypedDict):
    provider: str
    model: str
    prompt_version: str
    temperature: NotRequired[float | None]
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    cost_usd: NotRequired[float]
    calls: NotRequired[int]
    rubric_id: NotRequired[str | None]
    rubric_version: NotRequired[str | None]
    rubric_hash: NotRequired[str | None]


class JudgeResultDict(TypedDict):
    """Also has two keys for each criterion of a custom rubric. Read them with `streamproc.core.scores`."""

    iterations: list[JudgeSampleDict]
    mean_faithfulness: NotRequired[float | None]
    mean_completeness: NotRequired[float | None]
    stddev_faithfulness: NotRequired[float | None]
    stddev_completeness: NotRequired[float | None]
    high_variance: bool
    pass_score: NotRequired[float | None]
    confidence: NotRequired[float | None]
    invalid_replies: NotRequired[int]
    refusal: NotRequired[bool]
    truncated: NotRequired[list[str] | None]
    panel: NotRequired[list[PanelVoteDict] | None]
    claims: NotRequired[list[CheckedClaimDict] | None]
    judge: JudgeMetadataDict


class ExcerptDict(TypedDict):
    question: str
    response: str
    context: list[str]
    omitted_passage_count: NotRequired[int]
    reference: NotRequired[str | None]


class ReviewDict(TypedDict):
    reviewer: str
    note: str
    drawn: NotRequired[bool | None]
    carried_from: NotRequired[str | None]


class EvaluationDict(TypedDict):
    """The fields that decisions, jobs and notices share. A parameter of this type accepts any of them."""

    trace_id: str
    run_group_id: str
    prompt_version: str
    model_version: str
    timestamp: str
    total_latency_ms: int
    tokens_used: TokensUsedDict
    content_hash: str
    received_at: str
    received_offset: int
    eval_timestamp: str
    reasons: list[str]
    gate_results: list[GateResultDict]
    policy_id: str
    revision: int
    sample_rate: float
    application: NotRequired[str]
    session_id: NotRequired[str | None]
    user_hash: NotRequired[str | None]
    dimensions: NotRequired[dict[str, str]]
    rule: NotRequired[str | None]
    judge_id: NotRequired[str | None]
    risk_score: NotRequired[float | None]
    supersedes: NotRequired[dict[str, Any] | None]
    replayed_at: NotRequired[str | None]


class OnDemandResultDict(TypedDict):
    status: Status
    reasons: list[str]
    eval_timestamp: str
    judge_result: JudgeResultDict | None


class DecisionDict(EvaluationDict):
    overall_status: Status
    judge_result: NotRequired[JudgeResultDict | None]
    excerpt: NotRequired[ExcerptDict | None]
    review: NotRequired[ReviewDict | None]
    judge_status: NotRequired[Status | None]
    on_demand: NotRequired[OnDemandResultDict | None]
    required: NotRequired[bool | None]
    depends_on_redacted_value: NotRequired[bool | None]


class WaitingNoticeDict(EvaluationDict):
    overall_status: NoticeStatus


class PendingDict(EvaluationDict):
    """The gates' result for a sampled trace: a judge job without its `trace`."""

    overall_status: Literal["WAITING"]


class JudgeThresholdsDict(TypedDict):
    pass_score: float
    max_stddev: float
    min_confidence: float
    aggregation: Literal["majority", "conservative", "optimistic"]
    min_agreement: float


class JudgeJobDict(PendingDict):
    trace: TraceDict
    thresholds: NotRequired[JudgeThresholdsDict | None]
    unjudged_decision: NotRequired[DecisionDict | None]


class FeedbackDict(TypedDict):
    trace_id: str
    name: NotRequired[str]
    value: bool | float | Literal["up", "down"]
    comment: NotRequired[str | None]
    user_id: NotRequired[str | int | None]
    timestamp: NotRequired[str | None]


class CriterionSpreadDict(TypedDict):
    count: int
    mean: float
    stddev: float
    sum: float
    sum_of_squares: float


class VersionRunsDict(TypedDict):
    prompt_version: str
    model_version: str
    count: int
    status_counts: dict[str, int]
    gate_passed: int
    judged_weight: float
    passed_weight: float
    criteria: dict[str, CriterionSpreadDict]
    last_hour: str
    hour_count: int
    hour_weight: float
    application: NotRequired[str]
    missing_verdicts: NotRequired[int]
    prereview_pass_delta: NotRequired[int]


class RunGroupDict(TypedDict):
    run_group_id: str
    policy_id: str
    count: int
    status_counts: dict[str, int]
    unstable: bool
    versions: list[VersionRunsDict]
    sequence: int
    updated_at: str


class RollupDict(TypedDict):
    policy_id: str
    prompt_version: str
    model_version: str
    application: NotRequired[str]
    hour: str
    writer: str
    totals: dict[str, float]
    sequence: int
    updated_at: str


def dump_compact_json(value: object) -> bytes:
    """Serialize for long-term retention: orjson's buffer occupies 4 KB whatever its length, and a copy does not."""
    return b"%b" % orjson.dumps(value, default=tuple)


def format_time(epoch_s: float) -> str:
    """Format as RFC 3339 in UTC with milliseconds. The width is fixed, so the strings sort chronologically."""
    return datetime.fromtimestamp(epoch_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_epoch_us(timestamp: str) -> int:
    """Convert an RFC 3339 time to microseconds since the epoch, within the years 1 to 9999. An invalid one gives 0."""
    timestamp = timestamp.upper()
    if timestamp[17:19] == "60":  # a leap second
        timestamp = f"{timestamp[:17]}59{timestamp[19:]}"
    try:
        return (datetime.fromisoformat(timestamp).astimezone(UTC) - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError):
        return 0


def format_record_time(timestamp_ms: int, now: str) -> str:
    """On a topic that `setup` did not create, the timestamp is the producer's and may be missing or out of range."""
    return format_time(timestamp_ms / 1000) if 0 <= timestamp_ms < 2**47 else now


def get_partition_key(record: TraceDict | EvaluationDict) -> str:
    """Return the key on `decisions` and `waiting`, which assigns all runs of a group to one partition."""
    return record["run_group_id"] or record["trace_id"]
