"""Rebalances and checkpoints in a fixed order, with a scripted consumer and a fake clock."""

import asyncio
import itertools
import threading
from collections import deque
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaException, Message, TopicPartition

from streamproc import AgentContext, StreamprocError, agent
from streamproc.runtime import assignment, session
from streamproc.runtime.app import run_session
from streamproc.runtime.status import AgentStatus

TOPIC = "source"


class ScriptedConsumer:
    """One partition, assigned at the first poll. `steps` are `(method, condition, action)`, each run once in order."""

    def __init__(self, record_count, *steps):
        self.status = AgentStatus()
        self.now_s = 0.0
        self.commits = []
        self.events = []
        self.is_paused = False
        self._record_count = record_count
        self._position = None
        self._steps = deque([("poll", lambda _: True, ScriptedConsumer.assign_partition), *steps])

    def run_agent(self, function):
        context = AgentContext("scripted", None, Mock(qualify_name=str), Mock())
        topic_monitor = Mock(fetch_ids=lambda: {TOPIC: "id"})
        run_session(agent(TOPIC)(function), context, None, self.status, topic_monitor, lambda: self, lambda: self.now_s)

    def assign_partition(self):
        self._callbacks["on_assign"](self, [TopicPartition(TOPIC, 0)])

    def revoke_partition(self, callback="on_revoke"):
        self.events.append("revoke started")
        self._callbacks[callback](self, [TopicPartition(TOPIC, 0)])
        self._position = None
        self.events.append("revoke finished")

    def rebalance_and_keep_partition(self):
        self.revoke_partition()
        self.assign_partition()

    def revoke_and_stop(self):
        self.revoke_partition()
        self.status.stop_event.set()

    def is_fully_read(self):
        return self._position == self._record_count

    def subscribe(self, topics, **callbacks):
        self._callbacks = callbacks

    def poll(self, timeout_s):
        return next(iter(self._read_records("poll", 1)), None)

    def consume(self, record_count, timeout_s):
        return self._read_records("consume", record_count)

    def assign(self, partitions):
        self._position = partitions[0].offset

    def position(self, partitions):
        return [TopicPartition(TOPIC, 0, self._position)]

    def committed(self, partitions, timeout_s):
        return [TopicPartition(TOPIC, 0, self.commits[-1] if self.commits else 0)]

    def commit(self, offsets, asynchronous):
        self.commits.append(offsets[0].offset)
        self.events.append(f"commit {offsets[0].offset}")
        return []

    def get_watermark_offsets(self, partition, timeout_s, cached=False):
        return 0, self._record_count

    def pause(self, partitions):
        self.is_paused = True

    def resume(self, partitions):
        self.is_paused = False

    def close(self):
        pass

    def _read_records(self, method, max_count):
        if self._steps and self._steps[0][0] == method and self._steps[0][1](self):
            self._steps.popleft()[2](self)
            return []
        if self._position is None or self.is_paused:
            return []
        start, self._position = self._position, min(self._position + max_count, self._record_count)
        return [Message(topic=TOPIC, partition=0, offset=offset, value=b"x") for offset in range(start, self._position)]


REVOKE_AT_END = ("poll", ScriptedConsumer.is_fully_read, ScriptedConsumer.revoke_and_stop)


def test_revoke_during_a_long_batch_waits_for_the_batch_and_its_checkpoint():
    consumer = ScriptedConsumer(5, ("poll", lambda consumer: consumer.is_paused, ScriptedConsumer.revoke_and_stop))

    async def process_slowly(batches):
        async for _ in batches:
            consumer.now_s += 600
            while "revoke started" not in consumer.events:
                await asyncio.sleep(0.001)
            consumer.events.append("batch processed")

    consumer.run_agent(process_slowly)

    assert consumer.events == ["revoke started", "batch processed", "commit 1", "revoke finished"]
    assert not consumer.is_paused


def test_revoke_while_a_batch_is_fetched_neither_delivers_nor_commits_its_records():
    consumer = ScriptedConsumer(
        5,
        ("consume", lambda _: True, ScriptedConsumer.revoke_partition),
        ("poll", lambda _: True, ScriptedConsumer.assign_partition),
        REVOKE_AT_END,
    )
    offsets_by_assignment = []

    async def collect_offsets(batches):
        offsets_by_assignment.append([record.offset() async for batch in batches for record in batch])

    consumer.run_agent(collect_offsets)

    assert offsets_by_assignment == [[0], [1, 2, 3, 4]]
    assert consumer.commits == [1, 5]


def test_revoke_and_assign_within_one_fetch_restart_the_session():
    consumer = ScriptedConsumer(5, ("consume", lambda _: True, ScriptedConsumer.rebalance_and_keep_partition))

    async def ignore_records(batches):
        async for _ in batches:
            pass

    with pytest.raises(KafkaException, match="REBALANCE_IN_PROGRESS"):
        consumer.run_agent(ignore_records)
    assert consumer.commits == [1]


def test_lost_partition_cancels_the_agent_without_a_checkpoint():
    consumer = ScriptedConsumer(
        5, ("poll", ScriptedConsumer.is_fully_read, lambda lost: lost.revoke_partition("on_lost"))
    )
    cancelled = threading.Event()

    async def report_cancellation(batches):
        try:
            async for _ in batches:
                pass
        except asyncio.CancelledError:
            cancelled.set()
            raise

    with pytest.raises(KafkaException, match="ASSIGNMENT_LOST"):
        consumer.run_agent(report_cancellation)
    assert (cancelled.is_set(), consumer.commits) == (True, [])


def test_session_ends_while_closing_the_consumer_blocks(monkeypatch):
    monkeypatch.setattr(session, "_CLOSE_TIMEOUT_S", 0)
    consumer, unblocked, closed = ScriptedConsumer(5, REVOKE_AT_END), threading.Event(), threading.Event()
    consumer.close = lambda: (unblocked.wait(10), closed.set())

    async def ignore_records(batches):
        async for _ in batches:
            pass

    consumer.run_agent(ignore_records)

    assert not closed.is_set()
    unblocked.set()
    assert closed.wait(10)


@pytest.mark.parametrize(("is_finishing", "expected_commit"), [(True, 5), (False, 2)])
def test_revoke_commits_held_records_only_if_their_task_finishes(monkeypatch, is_finishing, expected_commit):
    monkeypatch.setattr(assignment, "DRAIN_TIMEOUT_S", 60 if is_finishing else 0)
    consumer = ScriptedConsumer(5, REVOKE_AT_END)

    async def hold_record(batches):
        loop_ended = asyncio.Event()
        async for batch in batches:
            batches.start_task(loop_ended.wait(), [record for record in batch if record.offset() == 2])
        if is_finishing:
            asyncio.get_running_loop().call_later(0.01, loop_ended.set)

    consumer.run_agent(hold_record)

    assert consumer.commits == [expected_commit]


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (KeyError, KeyError),
        (SystemExit, StreamprocError),
        (asyncio.CancelledError, StreamprocError),
        (None, StreamprocError),
    ],
)
def test_exception_or_return_during_a_batch_fails_the_agent_without_committing_it(error, expected_type):
    consumer = ScriptedConsumer(5)

    async def leave_second_batch(batches):
        async for batch in batches:
            consumer.now_s += 1
            if batch[0].offset() and error:
                raise error
            if batch[0].offset():
                return

    with pytest.raises(expected_type):
        consumer.run_agent(leave_second_batch)
    assert consumer.commits == [1]


def test_exception_in_a_task_fails_the_agent():
    consumer = ScriptedConsumer(5)

    async def raise_error():
        raise KeyError

    async def start_failing_tasks(batches):
        async for batch in batches:
            batches.start_task(raise_error(), batch)

    with pytest.raises(KeyError):
        consumer.run_agent(start_failing_tasks)
    assert consumer.commits == []


def test_slow_agent_checkpoints_about_once_a_second():
    consumer = ScriptedConsumer(200, REVOKE_AT_END)
    record_duration_s = 0.2

    async def process_slowly(batches):
        async for batch in batches:
            consumer.now_s += record_duration_s * len(batch)

    consumer.run_agent(process_slowly)

    assert consumer.commits[-1] == 200
    assert max(end - start for start, end in itertools.pairwise([0, *consumer.commits])) * record_duration_s <= 1.5
