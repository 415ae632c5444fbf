"""The tables and their rows. Field names and their order are the stored columns, so they cannot change."""

from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

MIN_KEY, MAX_KEY = " ", "\U0010ffff"
NUMBER_COLUMNS = frozenset({"sequence", "expires_at"})


class DecisionRow(NamedTuple):
    trace_id: str
    decision_id: str
    full_decision: str
    status: str
    eval_timestamp: str
    prompt_version: str
    model_version: str
    reasons: str
    list_id: str | None
    """The index partition. None omits the row from the index."""
    list_position: str
    expires_at: int


class IndexRow(NamedTuple):
    list_id: str
    list_position: str
    trace_id: str
    decision_id: str
    prompt_version: str
    model_version: str
    reasons: str
    expires_at: int


class TotalsRow(NamedTuple):
    partition_key: str
    sort_key: str
    record: str
    sequence: int | None
    expires_at: int | None


Row = TypeVar("Row", DecisionRow, IndexRow, TotalsRow)


class Table(Generic[Row]):
    """The first two fields of `row_type` are the partition key and the sort key."""

    def __init__(self, name: str, row_type: type[Row]) -> None:
        self.name = name
        self.row_type: type[Row] = row_type
        self.columns: tuple[str, ...] = row_type._fields
        self.key_columns = self.partition_column, self.sort_column = self.columns[:2]
        self.get_key = attrgetter(*self.key_columns)
        self.get_sort_key = attrgetter(self.sort_column)


DECISIONS = Table("decisions", DecisionRow)
DECISION_INDEX = Table("lists", IndexRow)
"""The read-only secondary index of `DECISIONS`."""
TOTALS = Table("totals", TotalsRow)


class KeyRange(NamedTuple):
    """The rows of `partition` with a sort key from `low` to `high`, inclusive."""

    partition: str
    low: str = MIN_KEY
    high: str = MAX_KEY
    limit: int | None = None

    @classmethod
    def from_prefix(cls, partition: str, prefix: str, limit: int | None = None) -> "KeyRange":
        return cls(partition, prefix, prefix + MAX_KEY, limit)
