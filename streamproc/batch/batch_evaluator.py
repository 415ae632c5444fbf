"""File mode: runs the gates and the judge without a broker."""

import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from streamproc.batch.files import ParsedTrace
from streamproc.batch.ordered_futures import iterate_in_order
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import WAITING, DecisionDict, JudgeJobDict, TraceDict, format_time
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.sampling import RiskScorer, create_fixed_rate_sampler
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.policy.models import check_model
from streamproc.policy.policy import Policies
from streamproc.quota.allocation import create_rule_samplers
from streamproc.settings import InvalidSettingError, Settings, load_settings

if TYPE_CHECKING:
    from streamproc.batch.blocking_judge import BlockingJudge
    from streamproc.reports import PairwiseComparison, RubricReport

_DUPLICATE_CACHE_SIZE = 2000

StrPath: TypeAlias = str | os.PathLike[str]


def load_settings_with_overrides(judge: str | None, policy: StrPath | None, judge_option: str = "judge") -> Settings:
    """Load the environment's settings, overridden by `judge` and `policy`. Errors name `judge` as `judge_option`."""
    if judge:
        try:
            check_model(judge)
        except ValueError as error:
            raise InvalidSettingError(f"{judge_option}: {error}") from None
    overrides = {"STREAMPROC_JUDGE": judge, "STREAMPROC_POLICY": policy}
    return load_settings({**os.environ, **{name: os.fspath(value) for name, value in overrides.items() if value}})


@dataclass
class Saving:
    calls: int = 0
    cost_usd: float | None = None


@dataclass
class Forecast:
    traces: int = 0
    judged: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None if a model has no known price."""
    minutes: float = 0
    """The minimum duration under the request and token rate limits."""
    savings: dict[str, Saving] = field(default_factory=dict)
    """What each of `flex_tier`, `early_stopping` (at most) and `one_sample` would save alone, unless it is set."""


class BatchEvaluator:
    """All jobs of an instance share one quota and one budget. `close` cancels the outstanding jobs."""

    def __init__(self, settings: Settings, rubric: StrPath | None = None, policies: Policies | None = None) -> None:
        self.settings = settings
        self.policies = policies or settings.policy.load_policies(Path(rubric) if rubric else None)
        rate = settings.budget.sample_rate
        self._gates_only = rate == 0
        self.pseudonymizer = Pseudonymizer(settings.store.get_pseudonym_key())
        self._gate_runner = GateRunner(
            self.policies,
            create_fixed_rate_sampler(1.0 if rate == "auto" else rate),
            create_rule_samplers(() if self._gates_only else self.policies.rule_options),
            lambda: self.pseudonymizer,
        )
        self._received_count = 0
        if not self._gates_only:
            self.judge  # noqa: B018 (created now, to fail early on an invalid setting and to avoid a race)

    @cached_property
    def judge(self) -> "BlockingJudge":
        from streamproc.batch.blocking_judge import BlockingJudge  # lazy, so that a gates-only run starts faster

        return BlockingJudge(self.policies, self.settings)

    @property
    def spent_usd(self) -> float:
        return self.judge.spent_usd if "judge" in vars(self) else 0

    def set_risk_scorer(self, score_risk: RiskScorer | None) -> None:
        self._gate_runner.score_risk = score_risk

    def run_gates(self, traces: Iterable[ParsedTrace]) -> Iterator[DecisionDict | JudgeJobDict]:
        """Yield a judge job for each sampled trace that passes the gates, and a decision for every other trace."""
        run_gates, clock = self._gate_runner.run_gates, time.time
        now, stale_at_s = "", 0.0
        for trace, content_hash, _ in traces:
            if (now_s := clock()) >= stale_at_s:  # formatting a time costs as much as the gates do
                now, stale_at_s = format_time(now_s), now_s + 0.001
            self._received_count += 1
            result = run_gates(trace, content_hash, now, self._received_count, now)
            if result["overall_status"] == WAITING:
                yield cast(JudgeJobDict, {**result, "trace": trace, "thresholds": None})
            else:
                yield result

    def evaluate_traces(self, traces: Iterable[ParsedTrace]) -> Iterator[DecisionDict]:
        """Yield one decision per trace, in order. Raises a `JudgeError` if the judge is down or misconfigured."""
        records = self.run_gates(traces)
        if self._gates_only:
            return cast(Iterator[DecisionDict], records)  # no trace is sampled
        judge = self.judge.async_judge
        if judge.is_local:
            return (
                judge.judge_locally(record) if record["overall_status"] == WAITING else record for record in records
            )
        return iterate_in_order(self._submit_jobs(records))

    def forecast_usage(self, traces: Iterable[ParsedTrace]) -> Forecast:
        """Estimate the usage of `evaluate_traces`, without a judge call."""
        return self.forecast_records(self.run_gates(traces))

    def forecast_records(self, records: Iterable[DecisionDict | JudgeJobDict]) -> Forecast:
        """Estimate the usage of the judge jobs among `records`."""
        total, quota_tokens, cost_usd, judge = Forecast(), 0, 0.0, self.judge.async_judge
        for record in records:
            total.traces += 1
            if record["overall_status"] == WAITING:
                estimate, cheaper_estimates = judge.estimate_alternatives(record)
                for name, cheaper in cheaper_estimates.items():
                    saving = total.savings.setdefault(name, Saving())
                    saving.calls += estimate.calls - cheaper.calls
                    saving.cost_usd = (saving.cost_usd or 0) + estimate.cost_usd - cheaper.cost_usd
                total.judged += 1
                total.calls += estimate.calls
                total.input_tokens += estimate.input_tokens
                total.output_tokens += estimate.output_tokens
                quota_tokens += estimate.quota_tokens
                cost_usd += estimate.cost_usd
        limits = self.settings.budget
        total.minutes = round(max(total.calls / limits.requests_per_minute, quota_tokens / limits.tokens_per_minute), 2)
        total.cost_usd = None if judge.unpriced_models else round(cost_usd, 6)
        for saving in total.savings.values():
            saving.cost_usd = None if judge.unpriced_models else round(saving.cost_usd or 0, 6)
        return total

    def compare_versions(
        self, traces: Iterable[ParsedTrace], baseline: str, candidate: str
    ) -> Iterator["PairwiseComparison"]:
        """In each comparison, A is the baseline's response and B is the candidate's."""
        from streamproc.evaluation.evaluators.pairwise import pair_traces

        pairs = list(pair_traces((trace for trace, _, _ in traces), baseline, candidate))
        if not pairs:
            raise StreamprocError(f"no run group has traces of both prompt versions {baseline!r} and {candidate!r}")
        return self.compare_pairs(pairs)

    def compare_pairs(self, pairs: Iterable[tuple[TraceDict, TraceDict]]) -> Iterator["PairwiseComparison"]:
        return iterate_in_order(self.judge.submit_comparison(a, b) for a, b in pairs)

    def grade_documents(self, documents: Iterable[tuple[str, str]]) -> Iterator["RubricReport"]:
        """Yield one report per pair of text and name, in order."""
        return iterate_in_order(self.judge.submit_document(text, name) for text, name in documents)

    def begin_drain(self) -> None:
        """Cancel the judge jobs that have sent no request."""
        if "judge" in vars(self):
            self.judge.begin_drain()

    def close(self) -> None:
        if "judge" in vars(self):
            self.judge.close()

    def _submit_jobs(
        self, records: Iterable[DecisionDict | JudgeJobDict]
    ) -> Iterator[DecisionDict | Future[DecisionDict]]:
        futures_by_hash: dict[str, Future[DecisionDict]] = {}
        for record in records:
            if record["overall_status"] != WAITING:
                yield record
            elif original := futures_by_hash.get(record["content_hash"]):
                yield self.judge.submit_duplicate(record, original)
            else:
                future = futures_by_hash[record["content_hash"]] = self.judge.submit_trace(record)
                if len(futures_by_hash) > _DUPLICATE_CACHE_SIZE:
                    del futures_by_hash[next(iter(futures_by_hash))]
                yield future
