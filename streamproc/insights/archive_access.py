"""Opens the archive for a query, or says how to turn it on."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from streamproc.archive.archive import open_archive
from streamproc.archive.errors import ArchiveMissingError
from streamproc.archive.queries.filters import RowFilter, parse_filters
from streamproc.archive.queries.literals import check_value
from streamproc.core.contracts.records import parse_epoch_us
from streamproc.insights.scope import Scope
from streamproc.store import InvalidQuery, Store

_SCOPE_KEYS = ("policy_id", "prompt_version", "model_version", "application")
AGGREGATION_SLOTS = threading.BoundedSemaphore(2)
"""A slice or an explanation holds one, because each can take hundreds of megabytes of the API's memory."""


class ArchiveOffError(InvalidQuery):
    """The query needs an archive, and none is configured or it has not been created."""


@contextmanager
def query_archive(store: Store, feature: str, scope: Scope, where: Sequence[str] = ()) -> Iterator[RowFilter]:
    """Yield the filter of `scope` and `where`. `feature` is the subject of the `ArchiveOffError` message."""
    terms = [(key, value) for key in _SCOPE_KEYS if (value := getattr(scope, key)) is not None]
    for key, value in terms:
        check_value(key, value)
    terms += parse_filters(where)
    archive = open_archive(store)
    if archive is None:
        raise ArchiveOffError(
            f"{feature} needs the archive of whole traces, which is off: set STREAMPROC_ARCHIVE to a directory or "
            "s3://BUCKET/PREFIX, run `streamproc setup`, and start the archive role"
        )
    row_filter = RowFilter(archive, terms, convert_to_epoch_us(scope.since), convert_to_epoch_us(scope.until))
    if ("feedback", "confirmed") in terms:
        row_filter = row_filter.restrict_to_traces(store.reviews.find_failed_trace_ids(scope))
    try:
        yield row_filter
    except ArchiveMissingError as error:
        raise ArchiveOffError(f"{feature} needs the archive of whole traces, and there is {error}") from None


def convert_to_epoch_us(time: datetime | None) -> int | None:
    return None if time is None else parse_epoch_us(time.isoformat())
