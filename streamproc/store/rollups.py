"""Maintains hourly and daily sums of the writers' rollups, so that a month's statistics need only a few rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

import orjson

from streamproc.core.aggregation.aggregator import RollupKey, get_stored_key, normalize_totals
from streamproc.core.contracts.records import RollupDict
from streamproc.store.backends.protocol import Backend
from streamproc.store.layout import (
    DAYS_PARTITION,
    RecordLimitError,
    build_hours_partition,
    build_writers_partition,
    decode_body,
    get_period,
    hash_series,
)
from streamproc.store.tables import TOTALS, KeyRange, TotalsRow

_MAX_TOTAL = 1e100  # keeps sums and their squares finite


class Bucket(NamedTuple):
    """The totals of all writers. Stored as a JSON array, so the field order cannot change."""

    policy_id: str
    prompt_version: str
    model_version: str
    period: str
    """A UTC day, `2026-08-04`, or hour, `2026-08-04T10`."""
    totals: dict[str, float]
    application: str = ""

    @property
    def series(self) -> tuple[str, str, str, str]:
        return self.policy_id, self.prompt_version, self.model_version, self.application


def parse_bucket(row: TotalsRow) -> Bucket:
    return Bucket(*orjson.loads(row.record))


def sum_totals(parts: Iterable[Mapping[str, float]]) -> defaultdict[str, float]:
    totals: defaultdict[str, float] = defaultdict(int)
    for part in parts:
        for name, amount in part.items():
            totals[name] += amount
    return totals


def add_square_roots(totals: Mapping[str, float]) -> dict[str, float]:
    """Add the roots of version 1's hourly sums of squares. Summed over hours, they bound those of a period."""
    roots = {f"root_{name}": sqrt(totals[name]) for name in ("hour_nn", "hour_ww") if totals.get(name, 0) > 0}
    return {**totals, **roots}


def get_rollup_key(rollup: RollupDict) -> RollupKey:
    hour, application = rollup["hour"][:13], rollup.get("application", "")
    return rollup["policy_id"], rollup["prompt_version"], rollup["model_version"], hour, application


def build_rollup_row(rollup: RollupDict, body: bytes) -> TotalsRow:
    # Raises `TypeError` for a non-numeric value, before it can break a sum.
    if max(map(abs, (*rollup["totals"].values(), rollup["sequence"]))) > _MAX_TOTAL:
        raise RecordLimitError(f"a total exceeds the store's limit of {_MAX_TOTAL:g}")
    partition = build_writers_partition(get_rollup_key(rollup))
    return TotalsRow(partition, "#" + rollup["writer"], decode_body(body), rollup["sequence"], None)


def refresh_sums(backend: Backend, keys: Sequence[RollupKey]) -> None:
    """Recompute the hourly and daily sums that include the rollups with `keys`.

    A sum's `sequence` is the sum of its parts' sequences. Workers can race here, but the last to read sees every
    part, and so writes the highest sequence. For this reason no part may expire.
    """
    writer_rows = backend.read_ranges(TOTALS, [KeyRange(build_writers_partition(key)) for key in keys])
    backend.put_unless_older(list(map(_build_hour_row, keys, writer_rows)))
    day_keys = list({(*key[:3], get_period(key)[:10], key[4]) for key in keys})
    ranges = [KeyRange.from_prefix(build_hours_partition(get_period(key)), hash_series(key)) for key in day_keys]
    backend.put_unless_older(list(map(_build_day_row, day_keys, backend.read_ranges(TOTALS, ranges))))


def _build_hour_row(key: RollupKey, writer_rows: list[TotalsRow]) -> TotalsRow:
    hour, totals = (
        get_period(key),
        add_square_roots(sum_totals(orjson.loads(row.record)["totals"] for row in writer_rows)),
    )
    return _build_sum_row(build_hours_partition(hour[:10]), f"{hash_series(key)}#{hour}", key, totals, writer_rows)


def _build_day_row(key: RollupKey, hour_rows: list[TotalsRow]) -> TotalsRow:
    totals = sum_totals(parse_bucket(row).totals for row in hour_rows)
    return _build_sum_row(DAYS_PARTITION, f"{get_period(key)}#{hash_series(key)}", key, totals, hour_rows)


def _build_sum_row(
    partition: str, sort_key: str, key: RollupKey, totals: Mapping[str, float], parts: list[TotalsRow]
) -> TotalsRow:
    record = orjson.dumps([*key[:4], normalize_totals(totals), *get_stored_key(key)[4:]])
    return TotalsRow(partition, sort_key, record.decode(), sum(part.sequence or 0 for part in parts), None)
