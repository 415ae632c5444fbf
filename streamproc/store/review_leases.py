"""Leases that give concurrent reviewers different traces. They are advisory: a review needs none."""

from xxhash import xxh3_128_hexdigest

from streamproc.store.database import Database
from streamproc.store.tables import TOTALS, KeyRange, TotalsRow

LEASE_DURATION_S = 600


def acquire_leases(database: Database, trace_ids: list[str], holder: str) -> set[str]:
    """Lease or renew each of `trace_ids` that no other holder has, and return those that `holder` now has."""
    now_s = int(database.clock())
    ranges = [KeyRange("lease#" + xxh3_128_hexdigest(trace_id.encode()), limit=1) for trace_id in trace_ids]
    # An expired row stays until the database deletes it, so each lease is an insert of the next generation.
    latest_rows = database.backend.read_ranges(TOTALS, ranges)
    leased_ids = set()
    for trace_id, key_range, rows in zip(trace_ids, ranges, latest_rows, strict=True):
        is_available = not rows or rows[0].record == holder or (rows[0].expires_at or 0) <= now_s
        generation = int(rows[0].sort_key) + 1 if rows else 0
        row = TotalsRow(key_range.partition, f"{generation:010d}", holder, None, now_s + LEASE_DURATION_S)
        if is_available and database.backend.put_if_absent(TOTALS, row):
            leased_ids.add(trace_id)
    return leased_ids
