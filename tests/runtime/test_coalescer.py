"""The buffer in which the store role keeps the latest rollup of each key."""

from confluent_kafka import Message

from streamproc.runtime.coalescer import IDLE_DELAY_S, MAX_DELAY_S, Coalescer


def make_record(key, offset, topic="rollups", value=b"{}"):
    return Message(topic=topic, partition=0, offset=offset, key=key, value=value)


def test_steady_traffic_is_flushed_at_once_and_then_every_max_delay():
    now_s, flushes = 0, {}
    coalescer = Coalescer("rollups", lambda: now_s)
    for now_s in range(25):
        decision = make_record(b"a", now_s, "decisions")
        assert coalescer.buffer_records([make_record(b"a", now_s), decision])[1] == [decision]
        if coalescer.is_due:
            flushes[now_s] = [record.offset() for record in coalescer.take_records()]
    assert flushes == {0: [0], MAX_DELAY_S: [10], 2 * MAX_DELAY_S: [20]}

    now_s += IDLE_DELAY_S
    assert coalescer.is_due


def test_records_of_other_topics_postpone_the_idle_flush():
    now_s = 0
    coalescer = Coalescer("rollups", lambda: now_s)
    coalescer.take_records()
    coalescer.buffer_records([make_record(b"a", 0)])
    now_s += IDLE_DELAY_S
    coalescer.buffer_records([make_record(b"a", 0, "decisions")])
    assert not coalescer.is_due


def test_full_buffer_is_due_and_records_without_a_key_are_retained():
    coalescer = Coalescer("rollups", lambda: 0)
    coalescer.take_records()
    coalescer.buffer_records([make_record(b"a", offset, value=bytes(2**20)) for offset in range(20)])
    assert not coalescer.is_due
    coalescer.buffer_records([make_record(None, offset, value=bytes(2**20)) for offset in range(20, 27)])
    assert coalescer.is_due
    assert [record.offset() for record in coalescer.take_records()] == list(range(19, 27))
