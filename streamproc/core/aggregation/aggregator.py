"""Sums current decisions into run groups and rollups. A correction subtracts one contribution and adds another."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeAlias

from xxhash import xxh3_64_hexdigest

from streamproc.core.aggregation.cluster_variance import (
    add_bin_sums,
    add_cross_products,
    add_group_squares,
    add_single_run_squares,
)
from streamproc.core.aggregation.risk_sums import add_risk_sums
from streamproc.core.aggregation.run_group import (
    add_run_to_group,
    add_run_to_version,
    create_group,
    is_unstable,
)
from streamproc.core.contracts.records import (
    LOST,
    NOTICE_STATUSES,
    STATUSES,
    WAITING,
    RollupDict,
    RunGroupDict,
    Totals,
    format_time,
)
from streamproc.core.contribution import Contribution, compute_weight, get_aggregated_values
from streamproc.core.sampling import NOT_SAMPLED

LATENCY_BOUNDS_MS = (100, 250, 500, 1000, 1500, 2000, 3000, 5000, 7500, 10_000, 20_000, 60_000)
_LATENCY_NAMES = [f"latency_up_to:{bound}" for bound in (*LATENCY_BOUNDS_MS, "inf")]
_STATUS_NAMES: dict[str, str] = {status: f"status:{status}" for status in STATUSES}
_JUDGE_USAGE_NAMES = ("judge_input_tokens", "judge_output_tokens", "judge_cost_usd")

RollupKey: TypeAlias = tuple[str, str, str, str, str]
"""Policy id, prompt version, model version, UTC hour and application."""
RollupChanges: TypeAlias = dict[RollupKey, Totals]


class Aggregator:
    """Accumulates changes for one call each of `collect_changed_groups` and `collect_changed_rollups`.

    `load_group(run_group_id, policy_id)` and `load_rollup(key)` return the stored record or None.
    `route_changes(changes, now_s)` can move changes to other rollups.
    """

    def __init__(
        self,
        load_group: Callable[[str, str], RunGroupDict | None],
        load_rollup: Callable[[RollupKey], RollupDict | None],
        route_changes: Callable[[RollupChanges, float], RollupChanges] = lambda changes, _: changes,
    ) -> None:
        self._load_group = load_group
        self._load_rollup = load_rollup
        self._route_changes = route_changes
        self._groups: dict[tuple[str, str], RunGroupDict] = {}
        self._changes: RollupChanges = {}

    def replace_contribution(self, policy_id: str, before: Contribution | None, after: Contribution) -> bool:
        """Subtract `before` and add `after`. Return whether the totals changed."""
        if before is not None:
            if get_aggregated_values(before) == get_aggregated_values(after):
                return False
            self._add_contribution(policy_id, before, -1)
        self._add_contribution(policy_id, after, 1)
        return True

    def collect_changed_groups(self, now_s: float) -> list[RunGroupDict]:
        now_ms, updated_at = int(now_s * 1000), format_time(now_s)
        for group in self._groups.values():
            group["unstable"] = any(map(is_unstable, group["versions"]))
            # At least the clock time, so that a group that expired and restarted still supersedes its old record.
            group["sequence"] = max(group["sequence"] + 1, now_ms)
            group["updated_at"] = updated_at
        return list(self._groups.values())

    def collect_changed_rollups(self, now_s: float, writer: str) -> dict[RollupKey, RollupDict]:
        """`writer` identifies newly created rollups. It must be unique, so that they never overwrite a stored total."""
        rollups, updated_at = {}, format_time(now_s)
        for key, changes in self._route_changes(self._changes, now_s).items():
            rollup = rollups[key] = self._load_rollup(key) or _create_rollup(key, writer)
            for name, total in rollup["totals"].items():
                changes[name] += total
            rollup["totals"] = normalize_totals(changes)
            rollup["sequence"] += 1
            rollup["updated_at"] = updated_at
        return rollups

    def _add_contribution(self, policy_id: str, run: Contribution, sign: int) -> None:
        status = run.status
        key = (policy_id, run.prompt_version, run.model_version, run.hour, run.application)
        totals = self._changes.get(key)
        if totals is None:
            totals = self._changes[key] = defaultdict(int)
        if run.risk_score is not None:
            add_risk_sums(totals, run, run.risk_score, sign)
        if status in NOTICE_STATUSES:
            totals["waiting"] += sign * (status == WAITING)
            totals["lost"] += sign * (status == LOST)
            return
        totals["traces"] += sign
        totals["gate_passed"] += sign * run.gates_passed
        totals[_STATUS_NAMES[status]] += sign
        totals["latency_ms"] += sign * run.latency_ms
        totals[_LATENCY_NAMES[bisect_left(LATENCY_BOUNDS_MS, run.latency_ms)]] += sign
        totals["input_tokens"] += sign * run.input_tokens
        totals["output_tokens"] += sign * run.output_tokens
        for reason in run.reasons:
            totals["reason:" + reason] += sign
        if run.weight or run.judge_usage or run.reviewed:
            _add_verdict(totals, run, sign)
        if run.rule:
            totals["rule:" + run.rule] += sign
        if (sample_rate := run.sample_rate) is not None:
            if (cluster_bin := run.cluster_bin) is None:
                totals["unclustered_traces"] += sign
            else:
                add_bin_sums(totals, run, sign, cluster_bin)
            if run.replayed:
                totals["replayed"] += sign
            if status == "UNJUDGED" and not (sample_rate and NOT_SAMPLED in run.reasons):
                _add_missing_verdict(totals, sample_rate, sign)
        if not (run.run_group_id and self._add_to_group(policy_id, run, sign, totals)):
            add_single_run_squares(totals, run, sign)

    def _add_to_group(self, policy_id: str, run: Contribution, sign: int, totals: Totals) -> bool:
        """Return whether the group has an entry for the run's versions."""
        key = (run.run_group_id, policy_id)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = self._load_group(*key) or create_group(*key)
        version_entry = add_run_to_group(group, run, sign)
        if version_entry is None:
            return False
        if len(group["versions"]) > 1:
            add_cross_products(totals, run, sign, group["versions"])
        add_group_squares(totals, run, sign, version_entry)
        add_run_to_version(version_entry, run, sign)
        return True


def _add_missing_verdict(totals: Totals, sample_rate: float, sign: int) -> None:
    if sample_rate:
        totals["missing"] += sign
        totals["missing_weight"] += sign * compute_weight(sample_rate)
    else:
        totals["zero_rate"] += sign


def _add_verdict(totals: Totals, run: Contribution, sign: int) -> None:
    weight = sign * run.weight
    totals["reviewed"] += sign * run.reviewed
    totals["judged"] += sign * bool(weight)
    totals["judged_weight"] += weight
    totals["passed_weight"] += weight * (run.status == "PASS")
    totals["review_weight"] += weight * (run.status == "REVIEW")
    for name, amount in zip(_JUDGE_USAGE_NAMES, run.judge_usage or (), strict=False):
        totals[name] += sign * amount
    for criterion, score in (run.scores or {}).items():
        totals["score_weight:" + criterion] += weight
        totals["score_sum:" + criterion] += weight * score
    if run.sample_rate is not None:
        totals["trace_ww"] += weight * run.weight
        totals["trace_wp"] += weight * run.weight * (run.status == "PASS")
    if run.judge_id:
        totals["judge_id:" + run.judge_id] += sign
    if run.judge_status:
        # Stored as differences, so that unreviewed runs and totals from version 1 need no further sums.
        totals["prereview_known"] += sign
        totals[f"review:{run.judge_status}:{run.status}"] += sign
        totals["trace_wo"] += weight * run.weight * run.prereview_pass_delta
        for status, direction in ((run.judge_status, 1), (run.status, -1)):
            totals[f"prereview:{status}"] += direction * sign
            totals[f"prereview_weight:{status}"] += direction * weight


def normalize_totals(totals: Mapping[str, float]) -> dict[str, float]:
    """Omit zeros and rounding residues, and convert large integers, because orjson rejects those over 64 bits."""
    return {
        name: total if magnitude < 2**53 else float(total)
        for name, total in totals.items()
        if (magnitude := abs(total)) > 1e-9
    }


def get_stored_key(key: RollupKey) -> tuple[str, ...]:
    """Return `key` as it is serialized: without an empty application, as version 1 stored it."""
    return key if key[4] else key[:4]


def _create_rollup(key: RollupKey, writer: str) -> RollupDict:
    policy_id, prompt_version, model_version, hour, application = key
    return {
        "policy_id": policy_id,
        "prompt_version": prompt_version,
        "model_version": model_version,
        "application": application,
        "hour": f"{hour}:00:00Z",
        # The topic's key has no application.
        "writer": f"{writer}-{xxh3_64_hexdigest(application.encode())}" if application else writer,
        "totals": {},
        "sequence": 0,
        "updated_at": "",
    }
