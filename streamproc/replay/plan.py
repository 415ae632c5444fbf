"""Plans the replay of one trace from its stored decisions. Pure: no I/O and no clock."""

from collections.abc import Iterable
from enum import StrEnum
from operator import itemgetter
from typing import Literal

from streamproc.core.contracts.records import (
    WAITING,
    DecisionDict,
    EvaluationDict,
    JudgeResultDict,
    PendingDict,
    Status,
    TraceDict,
    get_partition_key,
)
from streamproc.core.contribution import build_contribution, build_supersedes_field, select_risk_score
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.sampling import NOT_SAMPLED, create_fixed_rate_sampler
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.policy.models import Rule
from streamproc.policy.policy import Policies
from streamproc.quota.allocation import create_rule_samplers
from streamproc.replay.sampling import LiveSampler
from streamproc.store import Store, get_current_decisions

_FIRST_REVISION = 2
_get_arrival = itemgetter("received_at", "received_offset")

History = list[DecisionDict]
Candidate = DecisionDict | PendingDict
ReplayRate = float | Literal["live"]


class SkipReason(StrEnum):
    """Why a replay skips a trace. The values appear in the command's summary."""

    UNDECIDED = "no decision in the store yet"
    OTHER_CONTENT = "the id now has other content"
    ERASED = "erased"
    REVIEWED = "decided by a reviewer"
    HAS_VERDICT = "has a verdict already"
    SAME_GATES = "fails the same gates"
    NOT_SAMPLED = "not sampled"
    DONE = "done before the interruption"
    NO_NEW_VERDICT = "the judge reached no verdict, so the old one is kept"


class Planner:
    def __init__(
        self,
        policies: Policies,
        rate: ReplayRate,
        only_unjudged: bool,
        started_at: str,
        rules: Iterable[Rule] = (),
        store: Store | None = None,
    ) -> None:
        """The `sample_rate` of one of `rules` overrides `rate`. `store` has the pseudonym key."""
        self._sampler = LiveSampler() if rate == "live" else create_fixed_rate_sampler(rate)
        self._gate_runner = GateRunner(
            policies,
            self._sampler,
            create_rule_samplers(rules),
            lambda: store.erasures.pseudonymizer if store else Pseudonymizer(),
        )
        self.policy_ids = {policy.id for policy in policies.all}
        self._only_unjudged = only_unjudged
        self._started_at = started_at

    def plan_trace(self, trace: TraceDict, content_hash: str, history: History, now: str) -> Candidate | SkipReason:
        """Return a decision, a judge job (status WAITING) or a skip reason. `assign_revision` must follow."""
        if not history:
            return SkipReason.UNDECIDED
        # Keep the original arrival: a replay is not a resend, and must not take precedence over later content.
        received_at, received_offset = max(map(_get_arrival, history))
        if isinstance(self._sampler, LiveSampler):
            self._sampler.observe_history(trace, content_hash, history)
        candidate = self._gate_runner.run_gates(trace, content_hash, received_at, received_offset, now)
        _copy_risk_score(candidate, history)
        current = get_current_decisions(history).get(candidate["policy_id"])
        if skip_reason := _find_skip_reason(candidate, history):
            return skip_reason
        if current and current.get("review"):
            return self._reweight_decision(current, candidate) or SkipReason.REVIEWED
        if current is None or current["content_hash"] != content_hash:
            return candidate
        if current.get("replayed_at") == self._started_at:
            return SkipReason.DONE
        return self._compare_with_current(candidate, current)

    def assign_revision(self, decision: DecisionDict, history: History) -> DecisionDict | SkipReason:
        """Return `decision` as the successor of the current one in `history`, which must be freshly read."""
        current = get_current_decisions(history).get(decision["policy_id"])
        if skip_reason := _find_skip_reason(decision, history):
            return skip_reason
        revision = current["revision"] if current and current["content_hash"] == decision["content_hash"] else 0
        if current and (current.get("review") or (revision and decision["overall_status"] == "UNJUDGED")):
            if not (reweighted := self._reweight_decision(current, decision)):
                return SkipReason.REVIEWED if current.get("review") else SkipReason.NO_NEW_VERDICT
            decision = reweighted
        # A reviewer's verdict keeps its revision, so that a concurrent review supersedes it.
        if decision["overall_status"] != "UNJUDGED" and not decision.get("review"):
            revision = max(revision + 1, _FIRST_REVISION)
        # Under another key it was counted on another partition, whose totals this record cannot reach.
        replaced = (
            build_supersedes_field(current)
            if current and get_partition_key(current) == get_partition_key(decision)
            else None
        )
        return {**decision, "revision": revision, "supersedes": replaced, "replayed_at": self._started_at}

    def _compare_with_current(self, candidate: Candidate, current: DecisionDict) -> Candidate | SkipReason:
        status = candidate["overall_status"]
        if current["overall_status"] == "UNJUDGED":
            return SkipReason.NOT_SAMPLED if status == "UNJUDGED" else candidate
        if self._only_unjudged or status == "UNJUDGED":
            return self._reweight_decision(current, candidate) or (
                SkipReason.HAS_VERDICT if self._only_unjudged else SkipReason.NOT_SAMPLED
            )
        if candidate["overall_status"] == WAITING and build_contribution(current).gates_passed:
            # The sampled set is monotonic in the rate, so the inclusion probability is the greater of the two.
            return candidate | {"sample_rate": max(candidate["sample_rate"], current["sample_rate"])}
        return SkipReason.SAME_GATES if status == "FAIL" and candidate["reasons"] == current["reasons"] else candidate

    def _reweight_decision(self, current: DecisionDict, new: EvaluationDict) -> DecisionDict | None:
        """Return `current` at the replay's higher sample rate, or None. Its old weight would count traces twice."""
        was_sampled = all(gate["passed"] for gate in new["gate_results"])  # a gate failure's rate is always 1
        if (
            was_sampled
            and current["content_hash"] == new["content_hash"]
            and current["sample_rate"] < new["sample_rate"]
        ):
            return current | {"sample_rate": new["sample_rate"], "eval_timestamp": new["eval_timestamp"]}
        return None


def _copy_risk_score(candidate: Candidate, history: History) -> None:
    """A replay scores nothing. Without the live scores, their unequal rates would only widen the intervals."""
    risk_score = select_risk_score(
        decision.get("risk_score") for decision in history if decision["content_hash"] == candidate["content_hash"]
    )
    if risk_score is not None and (candidate["overall_status"] == WAITING or NOT_SAMPLED in candidate["reasons"]):
        candidate["risk_score"] = risk_score


def find_reusable_result(job: PendingDict, judge_id: str, history: History) -> JudgeResultDict | None:
    """Return the scores that `judge_id` gave this content under another policy, unless the job's policy has its own."""
    verdicts = {
        policy_id: decision
        for policy_id, decision in get_current_decisions(history).items()
        if decision["content_hash"] == job["content_hash"] and decision["overall_status"] != "UNJUDGED"
    }
    if job["policy_id"] in verdicts:
        return None
    results = (decision.get("judge_result") for decision in verdicts.values() if decision.get("judge_id") == judge_id)
    return next(filter(None, results), None)


def get_previous_status(decision: DecisionDict, history: History) -> Status:
    """Return the current status under the policy of `decision`, or else under the workers' policy."""
    current = get_current_decisions(history)
    live = next((stored for stored in reversed(history) if not stored.get("replayed_at")), history[-1])
    return (current.get(decision["policy_id"]) or current[live["policy_id"]])["overall_status"]


def _find_skip_reason(decision: EvaluationDict, history: History) -> SkipReason | None:
    if not history:
        return SkipReason.UNDECIDED
    if any("erased_at" in stored for stored in history):
        return SkipReason.ERASED
    if max(history, key=_get_arrival)["content_hash"] != decision["content_hash"]:
        return SkipReason.OTHER_CONTENT
    return None
