"""Polls the consumer, and pauses its partitions under backpressure so that it keeps its group membership."""

from collections.abc import Callable

from confluent_kafka import Consumer, Message

from streamproc.runtime.channel import BatchChannel
from streamproc.runtime.offset_tracker import OffsetTracker

POLL_TIMEOUT_S = 0.1

_MAX_BATCH_BYTES = 2 * 1024 * 1024  # estimated from the first record; a larger batch would not fit the CPU cache
# Pausing discards prefetched records, so for a short time without demand the consumer is not polled at all.
_PAUSE_DELAY_IDLE_S = 1.0
_PAUSE_DELAY_IN_BATCH_S = 10.0  # a rebalance would wait for the batch in any case
_RESUME_TIMEOUT_S = 1.5  # librdkafka takes up to a second to fetch again


class Fetcher:
    def __init__(self, consumer: Consumer, tracker: OffsetTracker, clock: Callable[[], float]) -> None:
        self.is_paused = False
        self._consumer = consumer
        self._tracker = tracker
        self._clock = clock
        self._last_demand_s = clock()

    def poll_record(self, channel: BatchChannel | None) -> Message | None:
        """Return the first record of a batch, if `channel` has demand. Rebalance callbacks may run."""
        if channel is None or channel.demand:
            self.reset_pause_timer()
            return self._resume_and_poll() if self.is_paused else self._consumer.poll(POLL_TIMEOUT_S)
        if not self.is_paused:
            delay_s = _PAUSE_DELAY_IDLE_S if channel.is_idle else _PAUSE_DELAY_IN_BATCH_S
            if self._clock() - self._last_demand_s < delay_s:
                return None
            self.is_paused = True
            self._consumer.pause(self._tracker.partitions)
        return self._consumer.poll(0)

    def consume_records(self, first_record: Message, max_count: int) -> list[Message]:
        """Return the prefetched records that complete the batch. Rebalance callbacks may run."""
        record_count = min(max_count, _MAX_BATCH_BYTES // (len(first_record) + 1))
        return self._consumer.consume(record_count, 0) if record_count > 0 else []

    def resume_partitions(self) -> None:
        if self.is_paused:
            self.is_paused = False
            self._consumer.resume(self._tracker.partitions)

    def reset_pause_timer(self) -> None:
        self._last_demand_s = self._clock()

    def _resume_and_poll(self) -> Message | None:
        """Resume the partition with the most lag first. Otherwise the first partition would starve the others."""
        record = None
        if partition := self._tracker.max_lag_partition:
            self._consumer.resume([partition])
            record = self._consumer.poll(_RESUME_TIMEOUT_S)
        self.resume_partitions()
        return record
