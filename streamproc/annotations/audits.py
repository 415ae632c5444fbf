"""Allocates audits among the judge's statuses, so that a number of reviews gives the narrowest interval."""

from math import sqrt

from streamproc.core.contracts.records import DecisionDict
from streamproc.store import Store, get_audit_slot, sum_totals

JUDGE_STATUSES = ("PASS", "FAIL", "REVIEW")

_MAX_SLOT_COUNT = 10


def compute_label_stddev(passed_count: float, label_count: float) -> float:
    """Return √(q(1-q)), where q is the smoothed fraction of labels that pass."""
    pass_fraction = (passed_count + 1) / (label_count + 2)
    return sqrt(pass_fraction * (1 - pass_fraction))


def compute_audit_slot_counts(store: Store) -> dict[str, int]:
    """Return how many of 50 verdicts of each status are audited: 1 for PASS, and Neyman's allocation for the others."""
    totals = sum_totals(bucket.totals for bucket in store.aggregates.get_daily_totals())
    stddevs = {}
    for status in JUDGE_STATUSES:
        passed_count, failed_count = (max(totals[f"review:{status}:{label}"], 0) for label in ("PASS", "FAIL"))
        stddevs[status] = compute_label_stddev(passed_count, passed_count + failed_count)
    return {status: min(max(round(stddev / stddevs["PASS"]), 1), _MAX_SLOT_COUNT) for status, stddev in stddevs.items()}


def is_queued(store: Store, decision: DecisionDict) -> bool:
    """Return whether the review queue holds the judge's `decision`."""
    status, slot = decision["overall_status"], get_audit_slot(decision["trace_id"])
    return status == "REVIEW" or (slot < _MAX_SLOT_COUNT and slot < compute_audit_slot_counts(store)[status])
