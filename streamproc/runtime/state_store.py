"""A table's local state, in RocksDB. It holds committed changes only, and can always be rebuilt from the changelog."""

import fcntl
import itertools
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson
import rocksdict

from streamproc.common.errors import StreamprocError

_MEGABYTE = 1024 * 1024
_CHECKPOINT_PREFIX = b"\xff\xfe"  # a partition without a checkpoint is rebuilt, so a new prefix invalidates old state


class CorruptStateError(StreamprocError):
    """The local state is unreadable. Closing its store deletes it."""


class ChangelogCheckpoint(NamedTuple):
    """The changelog position up to which the state store holds a partition."""

    topic_id: str
    next_offset: int
    saved_at_s: float


class _CorruptionDetector:
    """A context manager for calls to RocksDB, which finds a corrupt block only on reading it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_corrupt = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and str(error).startswith("Corruption"):  # rocksdict raises plain `Exception`
            self.is_corrupt = True
            raise CorruptStateError(f"the state in {self.path} is corrupt, and is rebuilt from its changelog") from None


class RocksDBStateStore:
    def __init__(self, directory: Path, ttl_s: int) -> None:
        self._lock, path = _lock_slot(directory)
        self._detector = _CorruptionDetector(path)
        try:
            self._db = _open_database(path, ttl_s)
        except Exception:  # RocksDB has no narrower type for a corrupt database
            shutil.rmtree(path, ignore_errors=True)
            self._db = _open_database(path, ttl_s)
        # The changelog is the write-ahead log. A crash loses recent writes together with their checkpoint.
        self._write_options = rocksdict.WriteOptions()
        self._write_options.disable_wal = True  # type: ignore[method-assign, assignment]

    def get_value(self, partition: int, key: bytes) -> bytes | None:
        with self._detector:
            value: bytes | None = self._db.get(partition.to_bytes(2) + key)
        return value

    def get_values(self, partition: int, keys: list[bytes]) -> list[bytes | None]:
        with self._detector:
            values: Any = self._db.get(list(map(partition.to_bytes(2).__add__, keys)))
        return list(values)

    def scan_prefix(self, partition: int, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        start = partition.to_bytes(2) + prefix
        iterator: Any = self._db.iter()  # `items` would end silently at a corrupt block
        iterator.seek(start)
        while iterator.valid() and (key := iterator.key()).startswith(start):
            yield key[2:], iterator.value()
            iterator.next()
        with self._detector:
            iterator.status()

    def get_checkpoint(self, partition: int) -> ChangelogCheckpoint | None:
        with self._detector:
            stored = self._db.get(_CHECKPOINT_PREFIX + partition.to_bytes(2))
        return ChangelogCheckpoint(*orjson.loads(stored)) if stored else None

    def apply_changes(
        self, partition: int, changes: Mapping[bytes, bytes | None], checkpoint: ChangelogCheckpoint
    ) -> None:
        prefix, batch = partition.to_bytes(2), rocksdict.WriteBatch(raw_mode=True)
        for key, value in changes.items():
            if value is None:
                batch.delete(prefix + key)
            else:
                batch.put(prefix + key, value)
        batch.put(_CHECKPOINT_PREFIX + prefix, orjson.dumps(tuple(checkpoint)))
        with self._detector:
            self._db.write(batch, self._write_options)

    def delete_range(self, partition: int, start: bytes, end: bytes) -> None:
        with self._detector:
            self._db.delete_range(partition.to_bytes(2) + start, partition.to_bytes(2) + end, self._write_options)

    def delete_partition(self, partition: int) -> None:
        with self._detector:
            self._db.delete(_CHECKPOINT_PREFIX + partition.to_bytes(2), self._write_options)
            self._db.delete_range(partition.to_bytes(2), (partition + 1).to_bytes(2), self._write_options)

    def close(self) -> None:
        with self._lock:
            with suppress(CorruptStateError), self._detector:
                self._db.close()
            if self._detector.is_corrupt:
                shutil.rmtree(self._detector.path)


def _lock_slot(directory: Path) -> tuple[IO[str], Path]:
    """Workers that share a data directory each lock the first database that no other has open."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    for slot in itertools.count():
        lock = (directory / f"{slot}.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            lock.close()
    return lock, directory / str(slot)


def _open_database(path: Path, ttl_s: int) -> rocksdict.Rdict:
    # Unless the column family is named, rocksdict takes its options from the last open, TTL filter included.
    # That filter, inside the new one, would read the end of each value as its age and delete it.
    options = _build_options()
    return rocksdict.Rdict(str(path), options, {"default": options}, rocksdict.AccessType.with_ttl(ttl_s))


def _build_options() -> rocksdict.Options:
    """Most lookups miss, so Bloom filters serve them. The filters are in the block cache, which bounds memory."""
    table_options = rocksdict.BlockBasedOptions()
    table_options.set_block_cache(rocksdict.Cache(64 * _MEGABYTE))
    table_options.set_block_size(16 * 1024)
    table_options.set_bloom_filter(10, False)
    table_options.set_cache_index_and_filter_blocks(True)
    table_options.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    table_options.set_partition_filters(True)
    table_options.set_pin_l0_filter_and_index_blocks_in_cache(True)
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(table_options)
    options.set_compaction_style(rocksdict.DBCompactionStyle.universal())
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(32 * _MEGABYTE)
    options.set_max_write_buffer_number(2)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_keep_log_file_num(2)
    return options
