"""Pairs the judge's outcomes with reference labels, from reviews or from the caller."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from streamproc.core.contracts.records import DecisionDict
from streamproc.core.contribution import compute_weight, get_judge_status, get_utc_hour
from streamproc.core.scores import get_scores
from streamproc.evaluation.verdict import TOLERANCE
from streamproc.insights.scope import Scope
from streamproc.store import Store, get_audit_slot, get_current_decisions

Label: TypeAlias = bool | Literal["PASS", "FAIL"]
"""Whether the response is faithful, or the expected status of the trace."""

_DEFAULT_PASS_SCORE = 0.7
_READ_BATCH_SIZE = 50  # holding many decisions at once doubles the time, in garbage collection


class JudgeOutcome(NamedTuple):
    trace_id: str
    policy_id: str
    group: str
    weight: float
    status: str
    """The judge's, before any review."""
    reasons: list[str]
    scores: dict[str, float]
    pass_score: float
    evaluated_at: str
    totalled_status: str
    """Its status in the totals before review: the reviewer's for a review by version 1, else the judge's."""


class LabeledOutcome(NamedTuple):
    outcome: JudgeOutcome
    judge_status: str
    """For the labelled criterion only: a trace that fails on another criterion still passes on faithfulness."""
    is_labeled_pass: bool
    score: float | None
    """The score that the threshold applies to."""
    origin: JudgeOutcome
    """The outcome by whose status the trace was drawn for labelling, possibly under another policy."""
    is_drawn: bool = True
    """False for a trace that the reviewer picked, which is biased towards errors of the judge."""
    note: str = ""
    """The reviewer's."""
    is_faithfulness_label: bool = False

    @property
    def is_decided(self) -> bool:
        return self.judge_status in ("PASS", "FAIL")

    @property
    def is_agreement(self) -> bool:
        return self.judge_status == ("PASS" if self.is_labeled_pass else "FAIL")

    @property
    def is_true_pass(self) -> bool:
        return self.is_labeled_pass and self.judge_status == self.outcome.status


def iterate_reviewed_outcomes(store: Store, scope: Scope) -> Iterator[LabeledOutcome]:
    """Yield an outcome for each policy under which the judge gave a reviewed content a verdict."""
    for history in store.reviews.iterate_reviewed_histories(scope.model_copy(update={"policy_id": None})):
        decisions = list(get_current_decisions(history).values())
        outcomes = [_build_judge_outcome(decision, history) for decision in decisions]
        for decision, outcome in zip(decisions, outcomes, strict=True):
            if not (outcome and _is_in_scope(decision, scope)):
                continue
            sources = [
                (source, review, origin)
                for source, origin in zip(decisions, outcomes, strict=True)
                if origin and (review := source.get("review")) and source["content_hash"] == decision["content_hash"]
            ]
            if sources:
                source, review, origin = min(
                    sources, key=lambda entry: (bool(entry[1].get("carried_from")), entry[0] is not decision)
                )
                if (is_drawn := review.get("drawn")) is None:  # version 1's queue
                    is_drawn = origin.status == "REVIEW" or get_audit_slot(source["trace_id"]) == 0
                labeled = _attach_status_label(outcome, source["overall_status"] == "PASS")
                yield labeled._replace(origin=origin, is_drawn=is_drawn, note=review["note"])


def iterate_labeled_outcomes(store: Store, scope: Scope, labels: Mapping[str, Label]) -> Iterator[LabeledOutcome]:
    """Yield an outcome for each policy under which the judge gave a labelled trace a verdict."""
    trace_ids = iter(labels)
    while histories := store.decisions.get_histories(islice(trace_ids, _READ_BATCH_SIZE)):
        for trace_id, history in histories.items():
            for decision in get_current_decisions(history).values():
                outcome = _is_in_scope(decision, scope) and _build_judge_outcome(decision, history)
                if outcome and (labeled := _attach_label(outcome, labels[trace_id])):
                    yield labeled


def get_labeled_status(pair: LabeledOutcome, decision: DecisionDict) -> str:
    """Return the `judge_status` that `pair` would have with another, unreviewed, decision of its trace."""
    outcome = _build_judge_outcome(decision, [])
    label: Label = pair.is_labeled_pass if pair.is_faithfulness_label else "PASS"
    labeled = outcome and _attach_label(outcome, label)
    return labeled.judge_status if labeled else "UNJUDGED"


def _is_in_scope(decision: DecisionDict, scope: Scope) -> bool:
    first, last = scope.hours
    return first <= get_utc_hour(decision["timestamp"]) <= last and scope.covers(
        decision["policy_id"], decision["prompt_version"], decision["model_version"], decision.get("application", "")
    )


def _attach_status_label(outcome: JudgeOutcome, is_pass: bool) -> LabeledOutcome:
    return LabeledOutcome(outcome, outcome.status, is_pass, min(outcome.scores.values(), default=None), outcome)


def _attach_label(outcome: JudgeOutcome, label: Label) -> LabeledOutcome | None:
    if not isinstance(label, bool):
        return _attach_status_label(outcome, label == "PASS")
    score = outcome.scores.get("faithfulness")
    if score is None:
        return None
    # A checked claim can fail a trace on faithfulness whatever its score.
    failed_on_scores = outcome.status == "FAIL" and not any("claim" in reason for reason in outcome.reasons)
    failed_on_others = failed_on_scores and score >= outcome.pass_score - TOLERANCE
    status = "PASS" if failed_on_others else outcome.status
    return LabeledOutcome(outcome, status, label, score, outcome, is_faithfulness_label=True)


def _build_judge_outcome(decision: DecisionDict, history: list[DecisionDict]) -> JudgeOutcome | None:
    result = decision.get("judge_result")
    if not result or decision["overall_status"] == "UNJUDGED":
        return None
    first_review = _find_first_review(decision, history)
    status = get_judge_status(first_review or decision)
    if status is None:
        return None
    pass_score = result.get("pass_score")
    return JudgeOutcome(
        decision["trace_id"],
        decision["policy_id"],
        decision["run_group_id"] or decision.get("session_id") or decision["trace_id"],
        compute_weight(decision["sample_rate"]),
        status,
        (first_review.get("supersedes") or {}).get("reasons", []) if first_review else decision["reasons"],
        get_scores(decision),
        _DEFAULT_PASS_SCORE if pass_score is None else pass_score,
        decision["eval_timestamp"],
        decision.get("judge_status") or decision["overall_status"],
    )


def _find_first_review(decision: DecisionDict, history: list[DecisionDict]) -> DecisionDict | None:
    """Only the first review's `supersedes` records the judge's decision."""
    for earlier in history if decision.get("review") else ():
        is_same = (earlier["policy_id"], earlier["content_hash"]) == (decision["policy_id"], decision["content_hash"])
        if is_same and earlier.get("review") and not (earlier.get("supersedes") or {}).get("reviewed"):
            return earlier
    return None
