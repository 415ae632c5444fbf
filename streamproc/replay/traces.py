"""Re-evaluates a time range of traces."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import add
from typing import cast

from confluent_kafka import Message

from streamproc.annotations.carry_over import carry_stored_review
from streamproc.core.contracts.records import WAITING, DecisionDict, JudgeJobDict, Status, format_time
from streamproc.evaluation.estimate import Estimate
from streamproc.evaluation.judge import Judge
from streamproc.replay.backlog import WaitingNotices
from streamproc.replay.plan import History, Planner, SkipReason, find_reusable_result, get_previous_status
from streamproc.replay.replay_judge import ReplayJudge
from streamproc.replay.selection import SelectedTrace
from streamproc.store import Store, get_current_decisions

_POLL_INTERVAL_S = 0.02


@dataclass
class ReplayStatistics:
    changes: Counter[tuple[Status, Status]] = field(default_factory=Counter)
    """New decisions, by the status before and after."""
    skipped: Counter[SkipReason] = field(default_factory=Counter)
    reweighted_count: int = 0
    reused_count: int = 0
    """Verdicts computed from stored scores, without a judge call."""
    carried_review_count: int = 0
    cost_usd: float = 0


class TraceReplay:
    def __init__(
        self,
        planner: Planner,
        store: Store,
        emit: Callable[[DecisionDict], None],
        notices: WaitingNotices | None = None,
    ) -> None:
        self._notices = notices
        self.statistics = ReplayStatistics()
        self._planner = planner
        self._store = store
        self._emit = emit

    def run(self, batches: Iterable[list[SelectedTrace]], replay_judge: ReplayJudge, stop: threading.Event) -> bool:
        """Return True if all `batches` were processed, or False if `stop` was set or the judge failed."""

        def is_interrupted() -> bool:
            return stop.is_set() or replay_judge.error is not None

        for batch in batches:
            for record, job, history in self._plan_jobs(batch, replay_judge.judge):
                if replay_judge.judge.is_local:
                    self._emit_decision(replay_judge.judge.judge_locally(job, log_errors=True), history)
                    continue
                while not (replay_judge.has_capacity or is_interrupted()):
                    self._collect_decisions(replay_judge, _POLL_INTERVAL_S)
                if is_interrupted():
                    break
                replay_judge.submit_job(record, job)
            self._collect_decisions(replay_judge, 0)
            if is_interrupted():
                break
        while replay_judge.is_busy:
            if is_interrupted():
                replay_judge.begin_drain()
            self._collect_decisions(replay_judge, _POLL_INTERVAL_S)
        return not is_interrupted()

    def estimate_usage(self, batches: Iterable[list[SelectedTrace]], judge: Judge) -> tuple[int, Estimate]:
        """Return the number of traces that `run` would judge and their estimated usage, without a judge call."""
        job_count, total = 0, Estimate()
        for batch in batches:
            for _, job, _ in self._plan_jobs(batch, judge):
                job_count, total = job_count + 1, Estimate(*map(add, total, judge.estimate_job(job)))
        return job_count, total

    def _plan_jobs(self, batch: list[SelectedTrace], judge: Judge) -> list[tuple[Message, JudgeJobDict, History]]:
        """Return the judge jobs of `batch`. Other decisions are emitted now, while their histories are fresh."""
        stored_histories = self._store.decisions.get_histories(selected.trace["trace_id"] for selected in batch)
        has_tombstones = self._store.erasures.refresh_tombstones()
        now = format_time(time.time())
        jobs: list[tuple[Message, JudgeJobDict, History]] = []
        for record, trace, content_hash in batch:
            stored_history = stored_histories[trace["trace_id"]]
            history = stored_history or self._get_waiting_history(trace["trace_id"])
            planned = self._planner.plan_trace(trace, content_hash, history, now)
            if isinstance(planned, SkipReason):
                self._skip_trace(planned if stored_history else SkipReason.UNDECIDED, history)
            elif has_tombstones and self._store.erasures.is_erased(planned):
                self._skip_trace(SkipReason.ERASED, history)
            elif not stored_history and planned["policy_id"] == history[0]["policy_id"]:
                self._skip_trace(SkipReason.UNDECIDED, history)  # the pipeline will decide it under this policy
            elif planned["overall_status"] != WAITING:
                self._emit_decision(planned, history, is_reweighted="judge_result" in planned)
            else:
                job = cast(JudgeJobDict, {**planned, "trace": trace, "thresholds": None})
                if not self._reuse_scores(job, history, judge):
                    jobs.append((record, job, history))
        return jobs

    def _get_waiting_history(self, trace_id: str) -> History:
        return self._notices.get_history(trace_id) if self._notices else []

    def _reuse_scores(self, job: JudgeJobDict, history: History, judge: Judge) -> bool:
        """Emit a verdict from stored scores, if they are enough for one."""
        result = find_reusable_result(job, judge.get_policy(job).judge_id, history)
        if result is None or (decision := judge.judge_from_result(job, result))["overall_status"] == "UNJUDGED":
            return False
        self.statistics.reused_count += 1
        self._emit_decision(decision, history)
        return True

    def _skip_trace(self, reason: SkipReason, history: History) -> None:
        self.statistics.skipped[reason] += 1
        # An interrupted replay may have emitted a verdict without the review that replaces it.
        if reason in (SkipReason.DONE, SkipReason.HAS_VERDICT):
            for decision in get_current_decisions(history).values():
                if decision["policy_id"] in self._planner.policy_ids:
                    self._emit_carried_review(decision, history)

    def _emit_carried_review(self, decision: DecisionDict, history: History) -> DecisionDict | None:
        if review := carry_stored_review(decision, history):
            self._emit(review)
            self.statistics.carried_review_count += 1
        return review

    def _collect_decisions(self, replay_judge: ReplayJudge, wait_s: float) -> None:
        time.sleep(wait_s)
        decisions = replay_judge.collect_decisions()
        # Re-read: a reviewer may have decided while the job waited for the judge.
        histories = (
            self._store.decisions.get_histories(decision["trace_id"] for decision in decisions) if decisions else {}
        )
        for decision in decisions:
            if result := decision.get("judge_result"):
                self.statistics.cost_usd += result["judge"].get("cost_usd", 0)
            trace_id = decision["trace_id"]
            self._emit_decision(decision, histories[trace_id] or self._get_waiting_history(trace_id))

    def _emit_decision(self, decision: DecisionDict, history: History, is_reweighted: bool = False) -> None:
        revised = self._planner.assign_revision(decision, history)
        if isinstance(revised, SkipReason):
            self.statistics.skipped[revised] += 1
            return
        # Its `supersedes` would retract a contribution that the totals never included.
        if revised.get("review") and self._store.reviews.is_unpublished(
            get_current_decisions(history)[revised["policy_id"]]
        ):
            self.statistics.skipped[SkipReason.REVIEWED] += 1
            return
        self._emit(revised)
        status = (self._emit_carried_review(revised, history) or revised)["overall_status"]
        if is_reweighted or revised.get("review") or revised["overall_status"] != decision["overall_status"]:
            self.statistics.reweighted_count += 1
        else:
            self.statistics.changes[get_previous_status(revised, history), status] += 1
