"""End users' feedback: that of one trace from the store, and counts of traces from the archive."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.archive.queries.feedback import TRACE_SENTIMENTS, build_feedback_condition
from streamproc.archive.tables import Row
from streamproc.common.result_model import Result
from streamproc.core.contracts.records import STATUSES, Status, format_time
from streamproc.core.feedback import FeedbackRecord, Sentiment
from streamproc.insights.scope import Scope, round_to_hours
from streamproc.store import Store

if TYPE_CHECKING:
    from streamproc.insights.rates import Stats, VersionStats

_SERIES_COLUMNS = ("policy_id", "application", "prompt_version", "model_version")


class TraceFeedback(Result):
    name: str
    value: float
    """1 for true or "up", and 0 for false or "down"."""
    sentiment: Sentiment | None
    """None for a number on an unknown scale."""
    comment: str | None
    """Redacted. None once erased."""
    user_id: str | None
    timestamp: str
    is_erased: bool


class FeedbackCounts(Result):
    """Counts of decided traces. Users choose what to rate, so these estimate no rate."""

    positive: int
    negative: int
    """A trace with both sentiments is negative."""
    positive_by_status: dict[Status, int]
    negative_by_status: dict[Status, int]


def describe_feedback(records: Sequence[FeedbackRecord]) -> list[TraceFeedback]:
    return [TraceFeedback(**record._asdict(), timestamp=format_time(record.time_us / 1e6)) for record in records]


def add_feedback_counts(store: Store, stats: "Stats", scope: Scope, where: Sequence[str] = ()) -> "Stats":
    """Set each row's `feedback`, unless there is none or the archive cannot be read. Rows must not be slices."""
    if not (stats.rows and store.settings.archive_url and store.feedback.has_feedback()):
        return stats
    from streamproc.archive.queries.current_rows import select_current_decisions
    from streamproc.insights.archive_access import ArchiveOffError, query_archive

    try:
        with query_archive(store, "feedback counts", round_to_hours(scope), where) as row_filter:
            columns = ", ".join([*_SERIES_COLUMNS, "status", "trace_sentiment"])
            groups = row_filter.archive.query_rows(
                f"SELECT {columns}, count(*) AS trace_count FROM (SELECT * FROM "
                f"({select_current_decisions(build_feedback_condition('any'))}) "
                f"WHERE {row_filter.build_decision_predicate()}) "
                f"JOIN ({TRACE_SENTIMENTS}) ON trace_key = feedback_key GROUP BY {columns}"
            )
    except (ArchiveOffError, ArchiveUnavailableError):  # the pass rates do not depend on the archive
        return stats
    rows = [row.model_copy(update={"feedback": _sum_groups(row, groups)}) for row in stats.rows]
    return stats.model_copy(update={"rows": rows})


def _sum_groups(row: "VersionStats", groups: list[Row]) -> FeedbackCounts:
    counts: Counter[tuple[str, str]] = Counter()
    for group in groups:
        if all(getattr(row, name) in (None, group[name]) for name in _SERIES_COLUMNS):
            counts[group["trace_sentiment"], group["status"]] += group["trace_count"]
    positive, negative = ({status: counts[name, status] for status in STATUSES} for name in ("positive", "negative"))
    return FeedbackCounts(
        positive=sum(positive.values()),
        negative=sum(negative.values()),
        positive_by_status=positive,
        negative_by_status=negative,
    )
