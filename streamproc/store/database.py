"""What the repositories share: the backend and the retention period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamproc.core.limits import MAX_ID_BYTES
from streamproc.store.backends.protocol import Backend
from streamproc.store.tables import KeyRange, Row, Table


@dataclass(frozen=True)
class Database:
    backend: Backend
    retention_s: int
    clock: Callable[[], float]

    def read_unexpired(self, table: Table[Row], ranges: Sequence[KeyRange]) -> list[list[Row]]:
        now_s = self.clock()
        return [
            [row for row in rows if row.expires_at is None or row.expires_at > now_s]
            for rows in self.backend.read_ranges(table, ranges)
        ]

    def compute_expiry(self) -> int:
        """Return `expires_at` for a row that is written now."""
        return int(self.clock()) + self.retention_s


def is_valid_id(value: str) -> bool:
    """No record is stored under an invalid id, and DynamoDB would reject it as a key."""
    return 0 < len(value) <= MAX_ID_BYTES and value.encode(errors="replace").decode() == value
