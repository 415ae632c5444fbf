"""A decision's contribution to the totals, and the selection of a trace's current decision."""

from collections.abc import Iterable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from xxhash import xxh3_64_intdigest

from streamproc.core.contracts.records import (
    NOTICE_STATUSES,
    DecisionDict,
    NoticeStatus,
    PendingDict,
    Status,
    WaitingNoticeDict,
)
from streamproc.core.scores import get_result_scores

CLUSTER_BIN_COUNT = 64
_BIN_HASH_SEED = 2  # differs from the seeds of sampling and audits, so that bins are independent of both
_MAX_HISTORY_LENGTH = 4
# With these bounds, no sum or product of contributions can reach infinity, which JSON cannot represent.
_MAX_AMOUNT = 2**53
_MIN_SAMPLE_RATE = 1e-12
_AMOUNT = Field(ge=0, le=_MAX_AMOUNT)
_FRACTION = Field(ge=0, le=1)


class Contribution(NamedTuple):
    """Stored as a JSON array in the groups table and as an object in the supersedes field: only append fields."""

    received_at: str
    received_offset: int
    content_hash: str
    revision: int
    status: Status | NoticeStatus
    run_group_id: str
    prompt_version: str
    model_version: str
    hour: str
    reasons: list[str]
    gates_passed: bool
    weight: Annotated[float, _AMOUNT]
    """The number of gate-passing traces that this verdict represents: 1 / `sample_rate`, or 0 without a verdict."""
    latency_ms: Annotated[int, _AMOUNT]
    input_tokens: Annotated[int, _AMOUNT]
    output_tokens: Annotated[int, _AMOUNT]
    reviewed: bool
    scores: dict[str, Annotated[float, _FRACTION]] | None
    judge_usage: list[Annotated[float, _AMOUNT]] | None
    """Input tokens, output tokens and cost in USD."""
    application: str = ""
    sample_rate: Annotated[float, _FRACTION] | None = None
    """None for a trace that version 1 gated: the sums added since then omit it, so corrections must omit it too."""
    cluster_bin: Annotated[int, Field(ge=0, lt=CLUSTER_BIN_COUNT)] | None = None
    """A hash of the run group, or else of the session."""
    judge_status: Status | None = None
    """Set if a review replaced it."""
    judge_id: str | None = None
    rule: str | None = None
    replayed: bool = False
    risk_score: Annotated[float, _FRACTION] | None = None

    @property
    def prereview_pass_delta(self) -> int:
        """1 if a review failed a run that the judge passed, -1 if it passed one that the judge did not, else 0."""
        return (self.judge_status == "PASS") - (self.status == "PASS") if self.judge_status else 0


_get_arrival_order = attrgetter("received_at", "received_offset", "content_hash")
_IDENTITY_FIELDS = ("received_at", "received_offset", "content_hash", "revision")
get_aggregated_values = attrgetter(*(name for name in Contribution._fields if name not in _IDENTITY_FIELDS))
"""Return the fields that affect the totals. The others only identify the decision."""
_create_tuple = tuple.__new__  # half the cost of calling the class


def build_contribution(decision: DecisionDict | WaitingNoticeDict | PendingDict) -> Contribution:
    status = decision["overall_status"]
    gates_passed = status != "FAIL" or all(gate["passed"] for gate in decision["gate_results"])
    has_verdict = gates_passed and status in ("PASS", "FAIL", "REVIEW")
    scores = judge_usage = judge_status = judge_id = None
    result: Any = decision.get("judge_result")
    if result:
        judge = result["judge"]
        cost_usd = min(judge.get("cost_usd", 0), _MAX_AMOUNT)
        judge_usage = [judge.get("input_tokens", 0), judge.get("output_tokens", 0), cost_usd]
        if has_verdict:
            scores = get_result_scores(result)
    weight: float = 0
    if has_verdict:
        weight = compute_weight(decision["sample_rate"])
        judge_status, judge_id = decision.get("judge_status"), decision.get("judge_id")
    tokens, application = decision["tokens_used"], decision.get("application")
    run_group_id = decision["run_group_id"]
    cluster = run_group_id or decision.get("session_id")
    fields = (
        decision["received_at"],
        decision["received_offset"],
        decision["content_hash"],
        decision["revision"],
        status,
        run_group_id,
        decision["prompt_version"],
        decision["model_version"],
        get_utc_hour(decision["timestamp"]),
        decision["reasons"],
        gates_passed,
        weight,
        decision["total_latency_ms"],
        tokens["input_tokens"],
        tokens["output_tokens"],
        decision.get("review") is not None,
        scores,
        judge_usage,
        application or "",
        None if application is None else decision["sample_rate"],
        compute_cluster_bin(cluster) if cluster and application is not None else None,
        judge_status,
        judge_id,
        decision.get("rule"),
        decision.get("replayed_at") is not None,
        decision.get("risk_score"),
    )
    return _create_tuple(Contribution, fields)


def compute_cluster_bin(cluster_id: str) -> int:
    return xxh3_64_intdigest(cluster_id.encode(), _BIN_HASH_SEED) % CLUSTER_BIN_COUNT


def compute_weight(sample_rate: float) -> float:
    """Return the number of gate-passing traces that a trace sampled at `sample_rate` represents."""
    return 1 / max(sample_rate or 1, _MIN_SAMPLE_RATE)


def get_judge_status(decision: DecisionDict) -> Status | None:
    """Return the status before any review. It is None after a second review by version 1, which did not keep it."""
    if not decision.get("review"):
        return decision["overall_status"]
    superseded = decision.get("supersedes") or {}
    return decision.get("judge_status") or (None if superseded.get("reviewed") else superseded.get("status"))


def build_supersedes_field(current: DecisionDict) -> dict[str, Any]:
    """Return the `supersedes` field of a review or replay that replaces `current`."""
    fields, defaults = build_contribution(current)._asdict(), Contribution._field_defaults
    # During an upgrade, version 1's `groups` role rejects the fields that it does not know.
    return {name: value for name, value in fields.items() if name not in defaults or value != defaults[name]}


def get_utc_hour(timestamp: str) -> str:
    """Return `2026-08-04T10` for any RFC 3339 time within that hour."""
    if timestamp[-1] == "Z" and timestamp[10] == "T":
        return timestamp[:13]
    timestamp = timestamp.upper()
    offset = "Z" if timestamp[-1] == "Z" else timestamp[-6:]
    try:
        return datetime.fromisoformat(timestamp[:16] + offset).astimezone(UTC).isoformat()[:13]
    except (ValueError, OverflowError):  # the years 0 and 10000 are outside `datetime`'s range
        return timestamp[:13]


def merge_history(history: list[Contribution], latest: Contribution) -> list[Contribution]:
    """Add a decision to a trace's history, which has one entry for each content; the last is the current one.

    A content keeps its highest revision, and within a revision the last written. Contents are ordered by when each
    was last received. A content keeps its highest risk score, so that which score counts is independent of sampling.
    """
    other_contents = []
    for earlier in history:
        if earlier.content_hash != latest.content_hash:
            other_contents.append(earlier)
            continue
        received_at, received_offset, _ = max(_get_arrival_order(earlier), _get_arrival_order(latest))
        retained = latest if _get_rank(latest) >= _get_rank(earlier) else earlier
        risk_score = select_risk_score((earlier.risk_score, latest.risk_score))
        latest = retained._replace(received_at=received_at, received_offset=received_offset, risk_score=risk_score)
    return sorted([*other_contents, latest], key=_get_arrival_order)[-_MAX_HISTORY_LENGTH:]


def select_risk_score(risk_scores: Iterable[float | None]) -> float | None:
    """Return the score that counts for a content that was scored several times."""
    return max((score for score in risk_scores if score is not None), default=None)


def _get_rank(contribution: Contribution) -> tuple[bool, int]:
    # A replay that raced a review may carry the same revision or a higher one, and must not supersede the review.
    return contribution.reviewed, contribution.revision


def current_decision(decisions: Iterable[DecisionDict]) -> DecisionDict:
    """Return the current decision among a trace's decisions under one policy, which must be in write order."""
    history: list[Contribution] = []
    by_identity = {}
    for decision in decisions:
        contribution = build_contribution(decision)
        history = merge_history(history, contribution)
        by_identity[contribution.content_hash, _get_rank(contribution)] = decision
    return by_identity[history[-1].content_hash, _get_rank(history[-1])]


def apply_contribution(
    history: list[Contribution], latest: Contribution, superseded: Contribution | None
) -> tuple[Contribution | None, list[Contribution]]:
    """Return the trace's previous contribution and its history after `latest`, a decision or a notice.

    `superseded` is used when the history has expired.
    """
    history = history or ([superseded] if superseded else [])
    previous = history[-1] if history else None
    if previous is None or previous.status in NOTICE_STATUSES:
        return previous, [latest]
    # A notice can arrive after its decision, and a decision stays current while new content waits for the judge.
    return previous, history if latest.status in NOTICE_STATUSES else merge_history(history, latest)
