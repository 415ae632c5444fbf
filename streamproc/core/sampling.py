"""Samples the gate-passing traces that go to the judge."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol, TypeAlias

from xxhash import xxh32_intdigest

from streamproc.core.contracts.records import TraceDict

RiskScorer: TypeAlias = Callable[[TraceDict, str], float | None]
"""Takes a trace and its policy's rubric hash. Returns the estimated probability of not passing, or None."""

NOT_SAMPLED = "not_sampled"
BUDGET_SPENT = "budget_spent"
MAX_RUNS_PER_GROUP_HASH = 64

_HASH_RANGE = 2.0**32  # a wider integer is slow to compare with a float
_MAX_USED_HASHES = 100_000
_SLOT_COUNT = 1 << 22
_SLOT_MASK = _SLOT_COUNT - 1
_MAX_USED_SLOTS = _SLOT_COUNT // 8


class Sampler(Protocol):
    def __call__(self, trace: TraceDict, risk_score: float | None = None, /) -> tuple[float, str | None]:
        """Return the trace's sampling probability, and a reason code if the trace was not sampled."""


def create_sampling_test() -> Callable[[TraceDict, float], bool]:
    """Return a function that says whether a trace is sampled at a rate: whether its hash is in that lowest fraction.

    The first `MAX_RUNS_PER_GROUP_HASH` runs of a run group, or else of a session, share one hash; later runs are hashed
    by trace id, so that a very large group is sampled like any other traffic. A run that is received again keeps its
    hash, so its inclusion probability is the highest of its rates.
    """
    # A fixed-size counter table, reset at `_MAX_USED_SLOTS`. A collision only ends a group's shared hash early.
    run_counts, free_slot_count = bytearray(_SLOT_COUNT), _MAX_USED_SLOTS
    # Only a run that one of its two hashes selects needs an entry, so they grow with the sample, not the traffic.
    used_hashes: OrderedDict[int, int] = OrderedDict()

    def is_sampled(trace: TraceDict, rate: float) -> bool:
        nonlocal run_counts, free_slot_count
        trace_hash, threshold = xxh32_intdigest(trace["trace_id"].encode()), rate * _HASH_RANGE
        if not (group := trace["run_group_id"] or trace.get("session_id")):
            return trace_hash < threshold
        group_hash = xxh32_intdigest(group.encode())
        slot = group_hash & _SLOT_MASK
        count = run_counts[slot]
        if count < MAX_RUNS_PER_GROUP_HASH:
            run_counts[slot] = count + 1
            if not count and not (free_slot_count := free_slot_count - 1):
                run_counts, free_slot_count = bytearray(_SLOT_COUNT), _MAX_USED_SLOTS
        if trace_hash >= threshold and group_hash >= threshold:
            return False
        if len(used_hashes) > _MAX_USED_HASHES:
            used_hashes.popitem(last=False)
        new_hash = group_hash if count < MAX_RUNS_PER_GROUP_HASH else trace_hash
        return used_hashes.setdefault(group_hash << 32 | trace_hash, new_hash) < threshold

    return is_sampled


def create_fixed_rate_sampler(rate: float) -> Sampler:
    sampled, skipped = (rate, None), (rate, NOT_SAMPLED)
    if rate in (0, 1):
        outcome = sampled if rate else skipped
        return lambda trace, risk_score=None: outcome
    is_sampled = create_sampling_test()
    return lambda trace, risk_score=None: sampled if is_sampled(trace, rate) else skipped
