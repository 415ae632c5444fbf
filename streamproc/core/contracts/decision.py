"""The contracts of `decisions`, `judge-jobs` and `waiting`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from streamproc.core.contracts.records import ClaimVerdict, NoticeStatus, Status
from streamproc.core.contracts.trace import Contract, Count, Score, Timestamp, TokensUsed, Trace


class GateResult(Contract):
    gate_name: str
    passed: bool
    evidence: str
    threshold_used: str


class JudgeSample(Contract):
    """One valid judge response. Each criterion of the rubric has a field of its own name."""

    faithfulness: Score | None = None
    completeness: Score | None = None
    reasoning: str
    confidence: Score | None = None
    model: str | None = None
    """The panel member that returned it."""


class PanelVote(Contract):
    model: str
    status: Status
    reasons: list[str]


class CheckedClaim(Contract):
    claim: str
    verdict: ClaimVerdict
    quote: str
    """Text that was found in the context, or empty."""


class JudgeMetadata(Contract):
    provider: str
    model: str
    prompt_version: str
    temperature: float | None = None
    input_tokens: Count = 0
    """Of all calls for this trace, cached tokens included."""
    output_tokens: Count = 0
    cost_usd: Annotated[float, Field(ge=0)] = 0
    calls: Count = 0
    rubric_id: str | None = None
    rubric_version: str | None = None
    rubric_hash: str | None = None
    """Equal for decisions that were judged on the same criteria."""


class JudgeResult(Contract):
    """Each criterion has a `mean_` and a `stddev_` field, null where it does not apply."""

    iterations: list[JudgeSample]
    mean_faithfulness: Score | None = None
    mean_completeness: Score | None = None
    stddev_faithfulness: float | None = None
    stddev_completeness: float | None = None
    high_variance: bool
    pass_score: Score | None = None
    """The mean at which a category passes."""
    confidence: Score | None = None
    """The mean of the judge's self-reported confidence."""
    invalid_replies: Count = 0
    refusal: bool = False
    """Most samples found that the response declines to answer."""
    truncated: list[str] | None = None
    """The parts of the trace that were truncated to fit the prompt."""
    panel: list[PanelVote] | None = None
    claims: list[CheckedClaim] | None = None
    judge: JudgeMetadata


class Excerpt(Contract):
    """Bounded, redacted text for the reviewer."""

    question: str
    response: str
    context: list[str]
    omitted_passage_count: Count = 0
    """The number of passages that the judge read and `context` omits."""
    reference: str | None = None


class Review(Contract):
    reviewer: str
    note: str
    drawn: bool | None = None
    """Whether the review queue offered the trace. False if the reviewer picked it."""
    carried_from: str | None = None
    """The id of the policy under which the trace was first reviewed, if it is not this decision's."""


class OnDemandResult(Contract):
    """The judge's opinion of an UNJUDGED trace with negative feedback. It is in no pass rate."""

    status: Status
    reasons: list[str]
    eval_timestamp: Timestamp
    judge_result: JudgeResult | None


class Evaluation(Contract):
    """What the gates establish about one content of a trace under one policy."""

    trace_id: str
    run_group_id: str
    prompt_version: str
    model_version: str
    timestamp: Timestamp
    total_latency_ms: Count
    tokens_used: TokensUsed
    content_hash: str
    received_at: Timestamp
    received_offset: Count
    """The position in the source, which orders contents received within one millisecond."""
    eval_timestamp: Timestamp
    reasons: list[str]
    """Why the status is not PASS: codes such as `not_sampled` or `gate_failed:TOOL_TIMEOUT`."""
    gate_results: list[GateResult]
    policy_id: str
    revision: Count
    """0 unjudged, 1 decided by gates or judge, 2 and up a review or a replay."""
    sample_rate: Score
    """The probability with which this trace was selected for a verdict."""
    application: str = ""
    """Empty if the trace names none. Records from version 1 omit it."""
    session_id: str | None = None
    """A pseudonym if redaction would have replaced it."""
    user_hash: str | None = None
    """A keyed hash of `user_id`, by which `erase` finds the decision. Absent if the trace was not sampled."""
    dimensions: dict[str, str] = Field(default={})
    """The metadata keys that the policy file lists under `dimensions`, with values masked as `session_id` is."""
    rule: str | None = None
    """The name of the rule that selected the policy."""
    judge_id: str | None = None
    """A hash of the settings that determined the scores."""
    risk_score: Score | None = None
    """The risk model's estimate of the probability that the judge does not pass the trace. It is never a verdict."""
    supersedes: dict[str, Any] | None = None
    """The previous decision's contribution to the totals."""
    replayed_at: Timestamp | None = None
    """The start time of the replay that requested this decision."""


class Decision(Evaluation):
    """The verdict on a trace, with its evidence."""

    overall_status: Status
    judge_result: JudgeResult | None = None
    excerpt: Excerpt | None = None
    review: Review | None = None
    judge_status: Status | None = None
    """On a reviewed decision, the status that the judge gave."""
    on_demand: OnDemandResult | None = None
    required: bool | None = None
    """True for an experiment's run of a required case."""
    depends_on_redacted_value: bool | None = None
    """The required case has a redaction placeholder where the value decides whether the run is right."""


class WaitingNotice(Evaluation):
    """Records in the totals that a trace is waiting for the judge, had its job withdrawn, or became a dead letter."""

    overall_status: NoticeStatus


class JudgeThresholds(Contract):
    """The options of a policy's `judge` section that turn scores into a verdict."""

    pass_score: Score
    max_stddev: Score
    min_confidence: Score
    aggregation: Literal["majority", "conservative", "optimistic"]
    min_agreement: Score


class JudgeJob(Evaluation):
    """A trace that passed the gates and was sampled."""

    overall_status: Literal["WAITING"]
    trace: Trace
    thresholds: JudgeThresholds | None = None
    """Those of the policy that gated the trace. A worker with another policy applies them to its judge's scores."""
    unjudged_decision: Decision | None = None
    """Set on an on-demand job, which ends as this decision with `on_demand` added."""
