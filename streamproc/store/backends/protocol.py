"""What the store requires of a database: rows under a partition key and a sort key, read by sort key range."""

from collections.abc import Callable, Sequence
from typing import Protocol

from streamproc.store.errors import RejectedItem
from streamproc.store.tables import DecisionRow, KeyRange, Row, Table, TotalsRow

RetryWrite = Callable[[Callable[[], None]], None]
"""Calls a write again while it raises `StoreUnavailable`. Each call sends only the rows that are still unwritten."""
RowTransform = Callable[[DecisionRow], DecisionRow | None]


class Backend(Protocol):
    """All methods are thread-safe and can raise `StoreUnavailable`."""

    def create_tables(self) -> None: ...

    def delete_tables(self) -> None: ...

    def check_tables(self) -> None: ...

    def close(self) -> None: ...

    def put_rows(self, table: Table[Row], rows: Sequence[Row]) -> list[RejectedItem]:
        """Upsert `rows`, whose keys must be distinct."""

    def put_if_absent(self, table: Table[Row], row: Row) -> bool:
        """Insert `row` unless its key exists, and return whether it was inserted."""

    def put_unless_older(self, rows: Sequence[TotalsRow]) -> list[RejectedItem]:
        """Upsert each row unless the stored row has a higher `sequence`."""

    def put_decisions_unless_older(self, rows: Sequence[DecisionRow], sequences: Sequence[int]) -> list[RejectedItem]:
        """Upsert each row unless this method has stored it with a sequence higher than its entry of `sequences`."""

    def rewrite_decisions(self, ranges: Sequence[KeyRange], transform: RowTransform) -> list[RejectedItem]:
        """Replace each row of `ranges`, expired or not, with `transform(row)` unless that is None.

        A row keeps its sequence. One that gains a higher sequence during the call is not replaced.
        """

    def read_ranges(self, table: Table[Row], ranges: Sequence[KeyRange]) -> list[list[Row]]:
        """Return each range's rows by descending sort key. Only `DECISION_INDEX` is eventually consistent."""

    def delete_earlier_versions(self, rows: Sequence[TotalsRow]) -> None:
        """Delete the rows whose keys differ from those of `rows` only by a lower number after the last `#`.

        A backend may let them expire instead.
        """

    def wipe_free_space(self) -> None:
        """Remove all copies of overwritten rows that a user of the database could read."""
