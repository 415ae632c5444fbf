"""Archived traces by text and filter, newest first."""

import re
from collections.abc import Sequence
from itertools import islice

from streamproc.archive.queries.literals import check_value
from streamproc.archive.queries.lookup import Match, Position, iterate_matches
from streamproc.common.result_model import Result
from streamproc.core.contracts.records import Status
from streamproc.core.redaction import Redactor
from streamproc.insights.archive_access import query_archive
from streamproc.insights.scope import EVERYTHING, Scope
from streamproc.store import MAX_PAGE_SIZE, InvalidQuery, Store

_REDACTED_TEXT_NOTE = (
    "Redaction replaces text of this kind before it is archived. To find a user, filter by user_id, session_id or "
    "metadata.NAME, which accept the original."
)
_SEARCHED_FIELDS_NOTE = (
    "Only questions and responses were searched. The filter contains=TEXT also searches earlier turns, tool calls and "
    "errors."
)


class TraceSummary(Result):
    trace_id: str
    timestamp: str
    application: str
    prompt_version: str
    model_version: str
    run_group_id: str
    session_id: str | None
    user_id: str | None
    metadata: dict[str, str]
    tools: list[str]
    """The tools that were called."""
    failed_tools: list[str]
    total_latency_ms: int
    question: str | None
    """Redacted and complete. None once erased."""
    response: str | None
    erased: bool
    status: Status | None
    """Under the policy that decided it last. None until a decision is archived."""
    reasons: list[str]
    policy_id: str | None


class TracePage(Result):
    traces: list[TraceSummary]
    next_cursor: str | None
    """None at the end. The page after a full one can be empty."""
    note: str | None = None
    """Set if the search text is of a kind that redaction replaces, or matches nothing."""


def search_traces(
    store: Store,
    scope: Scope = EVERYTHING,
    *,
    text: str = "",
    where: Sequence[str] = (),
    limit: int = 50,
    cursor: str | None = None,
) -> TracePage:
    """List the traces whose question or response contains `text`, in any letter case, and that match every filter."""
    check_value("text", text)
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InvalidQuery(f"limit must be in [1, {MAX_PAGE_SIZE}], got {limit}")
    with query_archive(store, "search", scope, where) as row_filter:
        matches = list(islice(iterate_matches(row_filter, text, _parse_cursor(cursor), limit), limit))
    note = _SEARCHED_FIELDS_NOTE if text and not (matches or cursor) else None
    if Redactor().redact_text(text) != text:
        note = _REDACTED_TEXT_NOTE
    return TracePage(
        traces=list(map(_summarize_match, matches)),
        next_cursor="_".join(map(str, matches[-1].position)) if len(matches) == limit else None,
        note=note,
    )


def _parse_cursor(cursor: str | None) -> Position | None:
    if not cursor:
        return None
    match = re.fullmatch(r"(-?[0-9]{1,18})_(-?[0-9]{1,19})", cursor)
    if not match or not -(2**63) <= int(match[2]) < 2**63:
        raise InvalidQuery("cursor is not the next_cursor of a search")
    return Position(int(match[1]), int(match[2]))


def _summarize_match(match: Match) -> TraceSummary:
    row = match.trace
    derived_fields = {
        "timestamp": row["timestamp"].isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "metadata": dict(zip(row["metadata_keys"] or (), row["metadata_values"] or (), strict=True)),
        "erased": row["erased_at"] is not None,
    }
    decision = match.decision or {"status": None, "reasons": [], "policy_id": None}
    return TraceSummary.model_validate(row | decision | derived_fields)
