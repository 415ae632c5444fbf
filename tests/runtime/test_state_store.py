"""The state store through restarts and compactions."""

import time
from contextlib import closing

import pytest
import rocksdict

from streamproc.kafka.topics import DAY_S
from streamproc.runtime.state_store import ChangelogCheckpoint, CorruptStateError, RocksDBStateStore
from tests.support.faults import corrupt_state_files

ENTRIES = {b"object": b'{"count":1234567890}', b"array": b'[["PASS",1234567890]]', b"number": b"12345678", b"flag": b""}
CHECKPOINT = ChangelogCheckpoint("topic", 7, 1.0)


def compact_database(state_store):
    state_store._db.flush()
    options = rocksdict.CompactOptions()
    options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
    state_store._db.compact_range(None, None, options)


def test_compaction_retains_entries_after_reopening(tmp_path):
    for partition in range(4):
        state_store = RocksDBStateStore(tmp_path, DAY_S)
        state_store.apply_changes(partition, ENTRIES, CHECKPOINT)
        compact_database(state_store)
        retained = [
            (dict(state_store.scan_prefix(index, b"")), state_store.get_checkpoint(index))
            for index in range(partition + 1)
        ]
        state_store.close()
        assert retained == [(ENTRIES, CHECKPOINT)] * (partition + 1)


def test_entries_expire_after_reopening(tmp_path):
    RocksDBStateStore(tmp_path, 1).close()
    state_store = RocksDBStateStore(tmp_path, 1)
    state_store.apply_changes(0, ENTRIES, CHECKPOINT)
    time.sleep(2.1)
    compact_database(state_store)
    assert list(state_store.scan_prefix(0, b"")) == []
    state_store.close()


def test_checkpoint_in_obsolete_format_is_ignored(tmp_path):
    """The first release stored its checkpoints under this key, and its compactions dropped live entries."""
    options = rocksdict.Options(raw_mode=True)
    with rocksdict.Rdict(str(tmp_path / "0"), options, access_type=rocksdict.AccessType.with_ttl(DAY_S)) as earlier:
        earlier[b"\xff\xff\x00\x00"] = b'["topic",7,1.0]'
    state_store = RocksDBStateStore(tmp_path, DAY_S)
    assert state_store.get_checkpoint(0) is None
    state_store.close()


@pytest.mark.parametrize(
    "read_entries",
    [
        lambda store, keys: [store.get_value(0, key) for key in keys],
        lambda store, keys: store.get_values(0, keys),
        lambda store, keys: list(store.scan_prefix(0, b"")),
    ],
    ids=["get_value", "get_values", "scan_prefix"],
)
def test_corrupt_block_raises_and_discards_the_state(tmp_path, read_entries):
    entries = {b"%d" % index: b"%d" % index**5 for index in range(10_000)}
    with closing(RocksDBStateStore(tmp_path, DAY_S)) as state_store:
        state_store.apply_changes(0, entries, CHECKPOINT)
    assert corrupt_state_files(tmp_path, 0.5) == 1

    with closing(RocksDBStateStore(tmp_path, DAY_S)) as state_store, pytest.raises(CorruptStateError):
        read_entries(state_store, list(entries))

    with closing(RocksDBStateStore(tmp_path, DAY_S)) as state_store:
        assert state_store.get_checkpoint(0) is None
