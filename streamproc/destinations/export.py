"""Sends one rubric report."""

import os
from collections.abc import Mapping
from contextlib import closing

from streamproc import reports
from streamproc.common.errors import StreamprocError
from streamproc.common.retry import RetryPolicy
from streamproc.destinations.registry import open_destination
from streamproc.destinations.scores import build_report_scores
from streamproc.http.errors import ServiceUnavailableError
from streamproc.reports.loading import Report
from streamproc.settings import load_settings

_RETRY_POLICY = RetryPolicy(initial_delay_s=0.5, max_delay_s=1, max_attempts=3, max_retry_after_s=10)


def export_report(
    report: Report,
    to: str,
    *,
    trace_id: str | None = None,
    environment: Mapping[str, str] = os.environ,
) -> int:
    """Send the report's scores to `otlp`, `langfuse`, `phoenix` or `opik`, and return their count.

    They are attached to `trace_id`, by default the report's `judge.trace_id`. Raises `ReportError` for an invalid
    report, and `StreamprocError` unless the destination accepted every score. Retrying is safe.
    """
    if report.kind != "rubric":
        raise StreamprocError(f"only a rubric report can be exported, and this is a {report.kind} report")
    reports.validate(report)
    if not (scores := build_report_scores(report, trace_id)):
        raise StreamprocError("the report contains no score")
    with closing(open_destination(to, load_settings(environment).destinations)) as destination:
        delivery = _RETRY_POLICY.call(lambda: destination.send_batch(scores), ServiceUnavailableError)
    if delivery.skipped_count:
        raise StreamprocError(f"{to} needs a trace id that is {destination.trace_id_format}")
    if delivery.rejected_count:
        response = delivery.error_responses[0]
        message = response.body[:300].decode(errors="replace")
        raise StreamprocError(
            f"{to} rejected {delivery.rejected_count} of {len(scores)} scores ({response.status}): {message}"
        )
    return delivery.sent_count
