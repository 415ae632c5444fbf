"""Builds cases from the archived traces that a search matches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

import orjson

from streamproc.annotations.trace_labels import list_labels
from streamproc.archive.queries.filters import RowFilter
from streamproc.archive.queries.literals import check_value
from streamproc.archive.queries.lookup import Match, iterate_matches, read_trace_bodies
from streamproc.core.contracts.records import MessageDict, TraceDict
from streamproc.core.contracts.trace_fields import get_question, get_response
from streamproc.core.messages import get_message_text, get_role, is_user_message
from streamproc.experiments.cases import Case, compute_case_id, normalize_text
from streamproc.insights.archive_access import query_archive
from streamproc.insights.scope import EVERYTHING, Scope
from streamproc.store import Store, is_reason_match

_BATCH_SIZE = 500


def iterate_cases(
    store: Store, scope: Scope = EVERYTHING, *, text: str = "", where: Sequence[str] = ()
) -> Iterator[Case]:
    """Yield one case for each distinct input, from its newest trace. The arguments are those of `search_traces`.

    The traces that a reviewer failed come first, and their cases are required.
    """
    check_value("text", text)
    case_ids = set()
    with query_archive(store, "export --format cases", scope, where) as row_filter:
        failed_ids = store.reviews.find_failed_trace_ids(scope)
        failures = _iterate_traces(row_filter.restrict_to_traces(failed_ids), text) if failed_ids else ()
        for is_failure, traces in ((True, failures), (False, _iterate_traces(row_filter, text))):
            for match, trace in traces:
                if (case := build_case(trace)) and case["case_id"] not in case_ids:
                    case_ids.add(case["case_id"])
                    yield case | _build_required_fields(store, match, trace) if is_failure else case


def _iterate_traces(row_filter: RowFilter, text: str) -> Iterator[tuple[Match, TraceDict]]:
    matches = iterate_matches(row_filter, text, None, _BATCH_SIZE)
    while batch := list(islice(matches, _BATCH_SIZE)):
        bodies = read_trace_bodies(row_filter.archive, [match.trace["content_key"] for match in batch])
        yield from ((match, orjson.loads(body)) for match in batch if (body := bodies.get(match.trace["content_key"])))


def _build_required_fields(store: Store, match: Match, trace: TraceDict) -> Case:
    fields: Case = {"required": True}
    labels = [label for label in list_labels(store, trace["trace_id"]) if label.status == "FAIL" and label.reference]
    if labels:
        fields["reference"] = max(labels, key=lambda label: label.labeled_at).reference
    # After a gate failure, such as a timeout, the response itself may be right.
    has_passed_gates = match.decision and not any(
        is_reason_match(code, "gate_failed") for code in match.decision["reasons"]
    )
    response, reference = get_response(trace), fields.get("reference") or trace.get("reference") or ""
    if has_passed_gates and normalize_text(response) not in ("", normalize_text(reference)):
        fields["rejected_response"] = response
    return fields


def write_cases(cases: Iterable[Case], output: IO[bytes]) -> int:
    """Write JSON Lines, and return the number of cases."""
    return sum(1 for case in cases if output.write(orjson.dumps(case, option=orjson.OPT_APPEND_NEWLINE)))


def build_case(trace: TraceDict) -> Case | None:
    """Return None if the trace has no question."""
    question = get_question(trace)
    if not question.strip():
        return None
    history = _list_earlier_turns(trace.get("messages") or [], question)
    fields = {
        "case_id": compute_case_id(question, history),
        "user_input": question,
        "messages": [*history, {"role": "user", "content": question}] if history else None,
        "reference": trace.get("reference"),
        "expected_tool_calls": trace.get("expected_tool_calls"),
        "metadata": trace.get("metadata") or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _list_earlier_turns(messages: list[MessageDict], question: str) -> list[MessageDict]:
    """Omit the system prompt and this run's own steps, because the version under test produces those."""
    user_indexes = [index for index, message in enumerate(messages) if is_user_message(message)]
    question_indexes = [index for index in user_indexes if get_message_text(messages[index]) == question]
    end_index = (question_indexes or user_indexes or [0])[-1]  # a template may wrap the question
    return [message for message in messages[:end_index] if get_role(message) != "system"]
