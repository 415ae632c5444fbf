"""A reviewer's verdict belongs to the trace's content, so it carries over to other policies with the same rubric."""

from collections.abc import Iterable

from streamproc.core.contracts.records import DecisionDict, ReviewDict, Status
from streamproc.core.contribution import build_contribution, build_supersedes_field, get_judge_status
from streamproc.core.scores import get_scores
from streamproc.policy.criteria import BUILT_IN
from streamproc.store import get_current_decisions

FAILED_REVIEW = "failed_review"


def build_review_decision(current: DecisionDict, status: Status, review: ReviewDict, now: str) -> DecisionDict:
    """Return the decision that replaces `current` with a reviewer's verdict."""
    return {
        **current,
        "overall_status": status,
        "reasons": [] if status == "PASS" else [FAILED_REVIEW],
        "eval_timestamp": now,
        "revision": max(current["revision"], 1) + 1,
        "supersedes": build_supersedes_field(current),
        "judge_status": get_judge_status(current),
        "review": review,
    }


def carry_review(source: DecisionDict, target: DecisionDict) -> DecisionDict | None:
    """Return `target` with the verdict of `source`, or None if that is no review or does not apply to `target`."""
    review = source.get("review")
    if not review or not _is_same_judgement(source, target):
        return None
    # How the trace came to be reviewed is a fact of its first review.
    origin: ReviewDict = target.get("review") or (
        review | {"carried_from": review.get("carried_from") or source["policy_id"]}
    )
    now = max(source["eval_timestamp"], target["eval_timestamp"])
    return build_review_decision(
        target, source["overall_status"], origin | {"reviewer": review["reviewer"], "note": review["note"]}, now
    )


def carry_stored_review(decision: DecisionDict, history: Iterable[DecisionDict]) -> DecisionDict | None:
    """Return the unreviewed `decision` with the verdict that a reviewer gave under another policy, if there is one."""
    current = get_current_decisions(history)
    own = current.pop(decision["policy_id"], None)
    if decision.get("review") or (own and own.get("review") and own["content_hash"] == decision["content_hash"]):
        return None
    latest_first = sorted(current.values(), key=lambda stored: stored["eval_timestamp"], reverse=True)
    return next(filter(None, (carry_review(source, decision) for source in latest_first)), None)


def _is_same_judgement(source: DecisionDict, target: DecisionDict) -> bool:
    source_result, target_result = source.get("judge_result"), target.get("judge_result")
    if not (source_result and target_result and build_contribution(target).weight):
        return False
    if source["content_hash"] != target["content_hash"]:
        return False
    first, second = source_result["judge"], target_result["judge"]
    if first.get("rubric_hash") and second.get("rubric_hash"):
        return first["rubric_hash"] == second["rubric_hash"]
    # Version 1 stored no hash.
    has_same_criteria = first.get("rubric_id") == second.get("rubric_id") and (
        get_scores(source).keys() == get_scores(target).keys()
    )
    return has_same_criteria and (
        first.get("rubric_id") == BUILT_IN["id"] or first.get("rubric_version") == second.get("rubric_version")
    )
