"""Converts records to rows with distinct keys, and maps a rejected row back to its record."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from streamproc.store.errors import RejectedItem
from streamproc.store.layout import RecordLimitError
from streamproc.store.tables import Row, Table

Record = TypeVar("Record", bound=Mapping[str, Any])
Derived = TypeVar("Derived")


class WriteBatch(Generic[Row, Derived]):
    """Retains the last record for each row key or, with `get_identity`, the highest `sequence` for each identity.

    It holds no reference to a record, because thousands of parsed records would evict the CPU cache. `derive_value`
    returns whatever else the caller needs from a record.
    """

    def __init__(
        self,
        table: Table[Row],
        records: Iterable[tuple[Record, bytes]],
        build_row: Callable[[Record, bytes], Row],
        derive_value: Callable[[Record], Derived | None],
        get_identity: Callable[[Record], Hashable] | None = None,
    ) -> None:
        entries: dict[Hashable, tuple[int, int, Row, Derived | None]] = {}
        self._malformed_records: list[RejectedItem] = []
        for index, (record, body) in enumerate(records):
            try:
                row = build_row(record, body)
                key, sequence = (get_identity(record), record["sequence"]) if get_identity else (table.get_key(row), 0)
                if key not in entries or entries[key][0] <= sequence:
                    entries[key] = sequence, index, row, derive_value(record)
            except RecordLimitError as error:
                self._malformed_records.append(RejectedItem(index, str(error)))
            except (ValueError, LookupError, TypeError, AttributeError):  # their messages could quote the record
                self._malformed_records.append(RejectedItem(index, "a field is missing or has the wrong type"))
        self.record_indexes: list[int] = [index for _, index, _, _ in entries.values()]
        self.rows: list[Row] = [row for _, _, row, _ in entries.values()]
        self.derived_values: list[Derived] = [value for _, _, _, value in entries.values() if value]

    def list_rejected_records(self, rejected_rows: Iterable[RejectedItem]) -> list[RejectedItem]:
        """`rejected_rows` are indexed in `self.rows`, and the result in `records`."""
        rejected_records = [RejectedItem(self.record_indexes[row.index], row.reason) for row in rejected_rows]
        return sorted(self._malformed_records + rejected_records)
