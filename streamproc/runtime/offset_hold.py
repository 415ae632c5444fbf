"""Keeps records uncommitted after their batch is processed."""

import asyncio
from collections.abc import Iterable

from confluent_kafka import Message

from streamproc.runtime.batches import Batches


class OffsetHold:
    """It references only the first record of each partition, so its memory is constant."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._futures: dict[tuple[str | None, int | None], asyncio.Future[None]] = {}

    def add_records(self, records: Iterable[Message]) -> None:
        for record in records:
            if (topic_partition := (record.topic(), record.partition())) not in self._futures:
                future = self._futures[topic_partition] = asyncio.get_running_loop().create_future()
                self._batches.start_task(future, [record])

    def release_records(self) -> None:
        """Allow the records to be committed."""
        for future in self._futures.values():
            if not future.done():  # the end of the assignment cancels it
                future.set_result(None)
        self._futures.clear()

    def close(self) -> None:
        """Leave the records uncommitted, for the next assignment."""
        for future in self._futures.values():
            future.cancel()
