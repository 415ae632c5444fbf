"""Limits the records in a batch by the time that the agent took over earlier batches."""

import math

MAX_BATCH_RECORDS = 2000

_TARGET_DURATION_S = 0.5
_MAX_GROWTH_FACTOR = 8
# An agent that awaits one slow call per batch is no faster with fewer records, so it may exceed the target duration.
_MIN_DURATION_FACTOR = 2.5


class BatchSizer:
    """Starts at one record, so that an agent of any speed reaches its first checkpoint."""

    def __init__(self, target_duration_s: float = _TARGET_DURATION_S, growth_factor: int = _MAX_GROWTH_FACTOR) -> None:
        self._growth_factor = growth_factor
        self._target_duration_s = target_duration_s
        self.max_records = 1
        self._min_duration_s = math.inf

    def record_duration(self, record_count: int, duration_s: float) -> None:
        self._min_duration_s = duration_s if record_count == 1 else min(self._min_duration_s, duration_s)
        target_s = max(self._target_duration_s, _MIN_DURATION_FACTOR * self._min_duration_s)
        estimate = int(record_count * target_s / duration_s) if duration_s > 0 else MAX_BATCH_RECORDS
        self.max_records = max(1, min(estimate, self._growth_factor * self.max_records, MAX_BATCH_RECORDS))
