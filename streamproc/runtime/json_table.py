"""A table with string keys and JSON values, which also stores changes made in place."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import faust
import orjson

from streamproc.common.errors import StreamprocError
from streamproc.runtime.changelog import TableChanges
from streamproc.runtime.table import Key, PartitionedTable

_MIN_EVICTION_SIZE = 1000
_ENCODE_OPTIONS = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS  # rejects them


class JsonTable(PartitionedTable):
    """Maps `(partition, string)` to JSON values.

    Each list or dict that the agent reads or assigns is cached with its encoding. It is written back if the two
    differ, and evicted once the agent has no reference to any part of it.
    """

    def __init__(self, app: faust.App, **options: Any) -> None:
        super().__init__(app, **options)
        self._cache: dict[Key, tuple[Any, bytes]] = {}
        self._eviction_size = _MIN_EVICTION_SIZE

    def get(self, key: tuple[int, Any], default: Any = None) -> Any:
        raw_key = self._encode_key(key)
        if raw_key in self._cache:
            self._write_back(raw_key)
        if (encoded := super().get(raw_key)) is None:
            return default
        if raw_key in self._cache:
            return self._cache[raw_key][0]
        return self._cache_value(raw_key, orjson.loads(encoded), encoded)

    def __missing__(self, key: tuple[int, Any]) -> Any:
        """Return the default value, which is stored only if the agent changes it."""
        raw_key = self._encode_key(key)
        if raw_key in self._cache:
            return self._cache[raw_key][0]
        value = super().__missing__(key)
        return self._cache_value(raw_key, value, self._encode_value(value))

    def __setitem__(self, key: tuple[int, Any], value: Any) -> None:
        encoded = self._encode_value(value)
        self._write_entry(key, encoded)
        self._cache_value(self._encode_key(key), value, encoded)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        self._flush_cache()
        return ((partition, orjson.loads(name)) for partition, name in super().__iter__())

    def detach_changes(self) -> TableChanges:
        self._flush_cache()
        return super().detach_changes()

    def _write_entry(self, key: tuple[int, Any], value: bytes | None) -> None:
        raw_key = self._encode_key(key)
        super()._write_entry(raw_key, value)
        self._cache.pop(raw_key, None)

    def _cache_value(self, raw_key: Key, value: Any, encoded: bytes) -> Any:
        if isinstance(value, dict | list):
            if len(self._cache) >= self._eviction_size:
                self._flush_cache()
            self._cache[raw_key] = value, encoded
        return value

    def _write_back(self, raw_key: Key) -> None:
        value, previous = self._cache[raw_key]
        if (encoded := self._encode_value(value)) != previous:
            super()._write_entry(raw_key, encoded)
            self._cache[raw_key] = value, encoded

    def _flush_cache(self) -> None:
        for raw_key in self._cache:
            self._write_back(raw_key)
        unshared_count = _get_max_reference_count([[]])
        self._cache = {
            raw_key: entry for raw_key, entry in self._cache.items() if _get_max_reference_count(entry) > unshared_count
        }
        self._eviction_size = max(_MIN_EVICTION_SIZE, 2 * len(self._cache))

    def _encode_key(self, key: object) -> Key:
        if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], str)):
            raise StreamprocError(f"a key of table {self.name} must be (record.partition(), a string)")
        return key[0], orjson.dumps(key[1])  # the quotation mark keeps it apart from `PACK_PREFIX`

    def _encode_value(self, value: object) -> bytes:
        try:
            encoded = orjson.dumps(value, option=_ENCODE_OPTIONS)
            if b"null" in encoded:  # orjson also encodes NaN and infinity as null
                json.dumps(value, allow_nan=False, default=str)
        except (TypeError, ValueError) as error:
            raise StreamprocError(f"a value of table {self.name} is not valid JSON: {error}") from None
        return encoded


def _get_max_reference_count(parent: Any) -> int:
    """Return the highest reference count of any list or dict nested in `parent`. Neither supports `weakref`."""
    children = parent.values() if isinstance(parent, dict) else parent
    return max(
        (
            max(sys.getrefcount(child), _get_max_reference_count(child))
            for child in children
            if isinstance(child, dict | list)
        ),
        default=0,
    )
