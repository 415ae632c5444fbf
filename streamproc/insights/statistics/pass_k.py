"""pass^k: the probability that k runs of one input all pass."""

from collections import Counter
from collections.abc import Sequence
from math import comb
from typing import NamedTuple

from streamproc.insights.group_runs import GroupRuns

MAX_K = 20


class PassK(NamedTuple):
    by_k: dict[str, float]
    group_count: int
    excluded_group_count: int


class _Outcome(NamedTuple):
    verdict_count: int
    pass_count: int
    reached_sampler: bool


class PassKEstimator:
    """Accumulates the run groups of one row, in memory that does not grow with their number."""

    def __init__(self) -> None:
        self._outcomes = Counter[_Outcome]()
        self._entry_count = self._excluded_count = 0

    def add_group(self, entries: Sequence[GroupRuns]) -> None:
        """`entries` are those of one run group that the row pools."""
        self._entry_count += len(entries)
        verdict_count = sum(entry.run_count - entry.unjudged for entry in entries)
        if verdict_count > 0 and all(entry.is_fully_sampled for entry in entries):
            pass_count = sum(entry.passed for entry in entries)
            self._outcomes[_Outcome(verdict_count, pass_count, any(entry.gate_passed for entry in entries))] += 1
        else:
            self._excluded_count += 1

    def compute_pass_k(self, total_entry_count: int, unjudged_count: int) -> PassK:
        """The arguments come from the row's totals, which also count the groups that have no verdict and no index."""
        excluded_count = self._excluded_count + max(min(total_entry_count - self._entry_count, unjudged_count), 0)
        sampled_count = sum(count for outcome, count in self._outcomes.items() if outcome.reached_sampler)
        # Sampling never excludes a group whose runs all failed a gate, so it is weighted down as much as the others.
        gate_failure_weight = sampled_count / (sampled_count + excluded_count) if excluded_count else 1
        if not gate_failure_weight:
            return PassK({}, 0, excluded_count + self._outcomes.total())
        weights = {
            outcome: count * (1 if outcome.reached_sampler else gate_failure_weight)
            for outcome, count in self._outcomes.items()
        }
        max_k = min(max((outcome.verdict_count for outcome in weights), default=0), MAX_K)
        by_k = {str(k): _compute_mean_probability(weights, k) for k in range(1, max_k + 1)}
        return PassK(by_k, self._outcomes.total(), excluded_count)


def _compute_mean_probability(weights: dict[_Outcome, float], k: int) -> float:
    """Average C(passes, k) / C(runs, k) over the groups with at least `k` verdicts."""
    terms = [
        (weight, comb(outcome.pass_count, k) / comb(outcome.verdict_count, k))
        for outcome, weight in weights.items()
        if outcome.verdict_count >= k
    ]
    return sum(weight * probability for weight, probability in terms) / sum(weight for weight, _ in terms)
