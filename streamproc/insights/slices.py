"""The totals of archived traces by metadata value or under a filter, as the buckets that `stats` summarizes."""

from collections.abc import Iterator, Sequence
from datetime import date

from streamproc.archive.queries.time_ranges import HOUR_US
from streamproc.archive.summary.reader import read_slice_totals
from streamproc.insights.archive_access import AGGREGATION_SLOTS, query_archive
from streamproc.insights.scope import Scope
from streamproc.store import Bucket, Store

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def iterate_slice_buckets(
    store: Store, scope: Scope, where: Sequence[str], version_columns: Sequence[str], metadata_name: str | None
) -> Iterator[tuple[str | None, Bucket, str]]:
    """Yield each slice's metadata value, its totals under its last day, and its first day."""
    columns = ["policy_id", "application", *version_columns]
    with AGGREGATION_SLOTS, query_archive(store, "Slicing by metadata or filter", scope, where) as row_filter:
        since_us, until_us = row_filter.since_us, row_filter.until_us
        whole_hours = row_filter._replace(  # as in the totals
            since_us=since_us and since_us - since_us % HOUR_US, until_us=until_us and until_us + -until_us % HOUR_US
        )
        slices = read_slice_totals(whole_hours, columns, metadata_name)
    for (*values, metadata_value), (totals, hours) in slices.items():
        series = {"prompt_version": "", "model_version": ""} | dict(zip(columns, map(str, values), strict=True))
        yield metadata_value, Bucket(period=_format_day(max(hours)), totals=totals, **series), _format_day(min(hours))


def _format_day(hour: int) -> str:
    """RFC 3339 times can fall outside the range of `date`."""
    return date.fromordinal(min(max(_EPOCH_ORDINAL + hour // 24, 1), date.max.toordinal())).isoformat()
