"""Faust tables whose changelog is written in one transaction per checkpoint.

Faust's own changelog is produced one write at a time, and lets a zombie consumer overwrite newer values.
These subclasses keep the table's mapping interface and replace its store and its transport.
"""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import faust

from streamproc.common.errors import StreamprocError
from streamproc.kafka.topics import MAX_RECORD_BYTES
from streamproc.runtime.changelog import PACK_PREFIX, Changes, TableChanges, pack_entries
from streamproc.runtime.state_store import RocksDBStateStore

Key = tuple[int, bytes]
"""The source partition that owns the entry, and the entry's name."""

_MAX_ENTRY_BYTES = MAX_RECORD_BYTES - 64 * 1024  # the rest is for Kafka's framing
_MISSING: Any = object()


class PartitionedTable(faust.Table[tuple[int, Any], Any]):
    """Maps `Key` to bytes. It contains the entries of the assigned partitions only."""

    # Faust's versions of these read its own store.
    keys = MutableMapping.keys
    items = MutableMapping.items
    values = MutableMapping.values
    update = MutableMapping.update

    def __init__(
        self, app: faust.App, *, state_store: RocksDBStateStore, assigned: Sequence[int], **options: Any
    ) -> None:
        super().__init__(app, **options)
        self._state_store = state_store
        self._assigned = assigned
        # A read consults `_changes`, then `_detached` while a checkpoint commits it, then the state store.
        self._changes = TableChanges.create_empty(assigned)
        self._detached = TableChanges.create_empty(assigned)

    def get(self, key: tuple[int, Any], default: Any = None) -> Any:
        partition, name = key
        value = self._get_entries(partition).get(name, _MISSING)
        if value is _MISSING:
            value = self._detached.entries.get(partition, {}).get(name, _MISSING)
        if value is _MISSING:
            value = self._state_store.get_value(partition, name)
        return default if value is None else value

    def __getitem__(self, key: tuple[int, Any]) -> Any:
        value = self.get(key, _MISSING)
        return self.__missing__(key) if value is _MISSING else value

    def __contains__(self, key: Any) -> bool:
        return self.get(key, _MISSING) is not _MISSING

    def __setitem__(self, key: tuple[int, Any], value: Any) -> None:
        if not (isinstance(key[1], bytes) and isinstance(value, bytes)) or key[1].startswith(PACK_PREFIX):
            raise StreamprocError(f"a raw table takes bytes names and values, and reserves the prefix {PACK_PREFIX!r}")
        self._write_entry(key, value)

    def __delitem__(self, key: tuple[int, Any]) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        return ((partition, name) for partition in self._assigned for name, _ in self.scan_prefix(partition, b""))

    def __len__(self) -> int:
        """Scans the table."""
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def pop(self, key: tuple[int, Any], default: Any = _MISSING) -> Any:
        if (value := self.get(key, _MISSING)) is not _MISSING:
            self._write_entry(key, None)
            return value
        if default is _MISSING:
            raise KeyError(key)
        return default

    def setdefault(self, key: tuple[int, Any], default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def clear(self) -> None:
        for key in self:
            self._write_entry(key, None)

    def copy(self) -> dict[tuple[int, Any], Any]:
        return dict(self.items())

    def get_values(self, partition: int, names: list[bytes]) -> list[bytes | None]:
        detached = self._detached.entries.get(partition)
        values: Iterable[bytes | None] = self._state_store.get_values(partition, names)
        if detached:
            values = map(detached.get, names, values)
        return list(map(self._get_entries(partition).get, names, values))

    def scan_prefix(self, partition: int, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the names that start with `prefix`, with their values: committed ones in order, then the rest."""
        layers = (self._detached.entries.get(partition, {}), self._get_entries(partition))
        uncommitted = {name: value for layer in layers for name, value in layer.items() if name.startswith(prefix)}
        yield from (entry for entry in self._state_store.scan_prefix(partition, prefix) if entry[0] not in uncommitted)
        yield from ((name, value) for name, value in uncommitted.items() if value is not None)

    def set_packed(self, partition: int, pack_name: bytes, entries: Mapping[bytes, bytes]) -> None:
        """Set many entries with one changelog record. Names and values must not contain a tab or a line feed."""
        self._get_entries(partition).update(entries)
        self._changes.changelog_records[partition][PACK_PREFIX + pack_name] = pack_entries(entries)

    def delete_pack(self, partition: int, pack_name: bytes) -> None:
        """Delete a pack from the changelog. Its entries stay in the state store until `delete_packed_range`."""
        self._changes.changelog_records[partition][PACK_PREFIX + pack_name] = None

    def delete_packed_range(self, partition: int, start: bytes, end: bytes) -> None:
        """Delete packed entries from the state store immediately. No committed state may still need them."""
        self._state_store.delete_range(partition, start, end)

    def send_records(self, topic: str, records: Sequence[tuple[bytes | None, Any]]) -> None:
        """Produce `(value, key)` pairs exactly once, in the transaction of the next checkpoint."""
        if records:
            self._changes.output_records[topic].extend(records)

    def detach_changes(self) -> TableChanges:
        """Return the changes since the last call, for a checkpoint. They stay readable until it has stored them."""
        self._detached, self._changes = self._changes, TableChanges.create_empty(self._assigned)
        return self._detached

    def _get_entries(self, partition: int) -> Changes:
        try:
            return self._changes.entries[partition]
        except KeyError:
            raise StreamprocError(
                f"a key of table {self.name} must start with an assigned partition, one of {list(self._assigned)}"
            ) from None

    def _write_entry(self, key: tuple[int, Any], value: bytes | None) -> None:
        partition, name = key
        if (size_bytes := len(name) + len(value or b"")) > _MAX_ENTRY_BYTES:
            raise StreamprocError(
                f"an entry of table {self.name} has {size_bytes} bytes, over the limit of {_MAX_ENTRY_BYTES}"
            )
        self._get_entries(partition)[name] = self._changes.changelog_records[partition][name] = value
