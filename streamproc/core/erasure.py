"""Which records an erasure covers, and what remains of a decision: its ids, statuses and scores."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, cast

from streamproc.core.contracts.decision import Decision, JudgeResult, Review
from streamproc.core.contracts.records import DecisionDict, EvaluationDict, parse_epoch_us
from streamproc.core.pseudonyms import Pseudonymizer

ERASED = "[erased]"

SubjectKind = Literal["trace", "content", "user", "session"]
_RETAINED_FIELDS = frozenset(Decision.model_fields) - {"excerpt", "user_hash"}
_RETAINED_RESULT_FIELDS = frozenset(JudgeResult.model_fields) - {"claims"}
_REVIEW_FIELDS = frozenset(Review.model_fields)


class Subjects(NamedTuple):
    """The keyed hashes by which one record can be erased."""

    trace: str
    content: str
    user: str | None
    session: str | None
    time_us: int
    """The earlier of the trace's `timestamp` and its arrival. A resend changes only the arrival."""
    is_annotation: bool = False
    """An annotation, such as feedback, is erased with its trace even if it is later than the erasure."""


class Tombstone(NamedTuple):
    """Stored as a JSON array, so the field order cannot change."""

    kind: SubjectKind
    subject_hash: str
    erased_at_us: int


class TombstoneSet:
    def __init__(self, tombstones: Iterable[Tombstone] = ()) -> None:
        self._times_us: dict[tuple[SubjectKind, str], int] = {}
        self.add_tombstones(tombstones)

    def add_tombstones(self, tombstones: Iterable[Tombstone]) -> None:
        for kind, subject_hash, erased_at_us in tombstones:
            self._times_us[kind, subject_hash] = max(erased_at_us, self._times_us.get((kind, subject_hash), 0))

    def get_erasure_time(self, subjects: Subjects) -> int | None:
        """Return the time in microseconds of an erasure that covers the record. None covers a later trace."""
        times_us = self._times_us
        keys: Any = ("trace", subjects.trace), ("user", subjects.user), ("session", subjects.session)
        for key in keys:
            if (erased_at_us := times_us.get(key)) and (
                subjects.time_us <= erased_at_us or (subjects.is_annotation and key[0] == "trace")
            ):
                return erased_at_us
        return times_us.get(("content", subjects.content))  # a resent chat log gets a new `timestamp`


def build_subjects(record: EvaluationDict, pseudonymizer: Pseudonymizer) -> Subjects:
    session_id, received_at_us = record.get("session_id"), parse_epoch_us(record["received_at"])
    return Subjects(
        pseudonymizer.hash_identifier(record["trace_id"]),
        hash_content(record["trace_id"], record["content_hash"], pseudonymizer),
        record.get("user_hash"),
        pseudonymizer.hash_identifier(session_id) if session_id else None,
        min(parse_epoch_us(record["timestamp"]), received_at_us),
    )


def hash_content(trace_id: str, content_hash: str, pseudonymizer: Pseudonymizer) -> str:
    return pseudonymizer.hash_identifier(f"{content_hash}#{trace_id}")


def can_hold_text(decision: DecisionDict) -> bool:
    return (
        decision["overall_status"] != "UNJUDGED"
        or "excerpt" in decision
        or "judge_result" in decision
        or "on_demand" in decision
    )


def erase_decision(decision: DecisionDict, erased_at: str) -> DecisionDict:
    return cast(DecisionDict, remove_text(decision) | {"erased_at": erased_at})


def remove_text(decision: Mapping[str, Any]) -> dict[str, Any]:
    # Unknown fields are dropped, because another producer could have put text in them.
    retained = {name: value for name, value in decision.items() if name in _RETAINED_FIELDS}
    retained["gate_results"] = [
        gate if gate["passed"] else gate | {"evidence": ERASED} for gate in decision["gate_results"]
    ]
    if review := decision.get("review"):
        retained["review"] = {name: value for name, value in review.items() if name in _REVIEW_FIELDS}
        retained["review"]["note"] = review["note"] and ERASED
    if on_demand := decision.get("on_demand"):
        retained["on_demand"] = {name: on_demand[name] for name in ("status", "reasons", "eval_timestamp")}
        retained["on_demand"]["judge_result"] = None
    if result := decision.get("judge_result"):
        model_fields = {name: value for name, value in result.items() if name in _RETAINED_RESULT_FIELDS}
        samples = [
            _filter_numeric_fields(sample)
            | {"reasoning": ERASED}
            | ({"model": sample["model"]} if "model" in sample else {})
            for sample in result["iterations"]
        ]
        retained["judge_result"] = _filter_numeric_fields(result) | model_fields | {"iterations": samples}
    return retained


def _filter_numeric_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is None or isinstance(value, int | float)}
