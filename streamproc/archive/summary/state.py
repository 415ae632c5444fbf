"""The summary's table, and its record of the rows that it has summed."""

from operator import sub
from typing import NamedTuple

from pydantic import BaseModel

from streamproc.archive.queries.literals import quote_timestamp
from streamproc.archive.snapshot import ArchiveSnapshot

STATE_PARTITION = "state"
SERIES_COLUMNS = ("policy_id", "application", "prompt_version", "model_version")
ALL_TRACES_KEY = 0
"""The `name_key` of the totals that no metadata divides."""


class RowCounts(NamedTuple):
    """A write, an erasure or the end of retention changes these. Compaction does not."""

    decisions: int = 0
    traces: int = 0
    erased_traces: int = 0


class SummedHour(BaseModel):
    row_counts: RowCounts
    name_keys: list[int]
    """The keyed hashes of the metadata names that have totals."""
    skipped_name_keys: list[int] | None
    """Those of the other names, or None if there are too many to list."""


class SummaryState(BaseModel):
    package_version: str
    """Another version could keep other sums."""
    watermark_us: int
    """The totals are those of the rows with an earlier `written_at`."""
    row_counts: RowCounts
    hours: dict[int, SummedHour | None]
    """By hour since the epoch, of `timestamp`. None for an hour that has rows and is not summed yet."""


def read_state(snapshot: ArchiveSnapshot) -> SummaryState | None:
    """Return None if this package version has written none."""
    rows = snapshot.query_rows(f"SELECT state FROM slice_summary WHERE day = '{STATE_PARTITION}'")
    state = SummaryState.model_validate_json(rows[0]["state"]) if rows else None
    return state if state and state.package_version == get_package_version() else None


def get_package_version() -> str:
    from importlib.metadata import version  # slow to import

    return version("streamproc")


def count_rows(snapshot: ArchiveSnapshot, watermark_us: int) -> tuple[RowCounts, RowCounts]:
    """Return the counts before `watermark_us` and from it. Statistics in the log make each query skip most files."""
    is_new = f"written_at >= {quote_timestamp(watermark_us)}"
    [erased] = snapshot.query_rows(
        f"SELECT count(*) AS total, count(*) FILTER (WHERE {is_new}) AS tail FROM stored_traces "
        "WHERE erased_at IS NOT NULL"
    )
    total, tail = (
        [
            snapshot.query_rows(f"SELECT count(*) AS row_count FROM stored_{name} {clause}")[0]["row_count"]
            for name in ("decisions", "traces")
        ]
        for clause in ("", f"WHERE {is_new}")
    )
    tail_counts = RowCounts(tail[0], tail[1], erased["tail"])
    return RowCounts(*map(sub, [*total, erased["total"]], tail_counts)), tail_counts
