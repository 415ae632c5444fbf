"""The analyst's tools that read the archive."""

from typing import Any

from streamproc.analyst.arguments import ExplainArguments, SearchArguments, SliceArguments
from streamproc.analyst.tool import Json, Tool, truncate_strings
from streamproc.insights.parameters import ShowParameters
from streamproc.insights.statistics.summary_statistics import Rates
from streamproc.store import Store

_MAX_PREVIEW_CHARACTERS = 300


def _search_traces(store: Store, arguments: SearchArguments) -> Json:
    where = [*arguments.list_filters(), *([f"status={arguments.status}"] if arguments.status else [])]
    page = arguments.model_copy(update={"where": where}).run_query(store)
    fields = {"trace_id", "timestamp", "application", "prompt_version", "session_id", "status", "reasons"}
    traces = [
        trace.model_dump(include=fields)
        | truncate_strings(trace.model_dump(include={"question", "response"}), _MAX_PREVIEW_CHARACTERS)
        for trace in page.traces
    ]
    return page.model_dump(exclude={"traces"}) | {"traces": traces}


def _show_trace(store: Store, parameters: ShowParameters) -> Json:
    detail = parameters.run_query(store)
    decisions = [decision.model_dump(include={"policy_id", "overall_status", "reasons"}) for decision in detail.current]
    trace: Json = truncate_strings(detail.trace or {})
    # At the top level, a list that is too long is truncated instead of failing the call.
    snapshots = trace.pop("retrieval_snapshots", [])
    chunks = [chunk for snapshot in snapshots for chunk in snapshot["chunks"]]
    trace |= truncate_strings(detail.model_dump(include={"feedback"}))
    return trace | {"trace_id": detail.trace_id, "chunks": chunks, "decisions": decisions, "note": detail.note}


def _get_slice_rates(store: Store, arguments: SliceArguments) -> Json:
    by = f"metadata.{arguments.metadata_key.removeprefix('metadata.')}" if arguments.metadata_key else "prompt"
    rows = arguments.model_copy(update={"by": by, "where": arguments.list_filters()}).run_query(store).rows
    fields = {"policy_id", "application", "slice" if arguments.metadata_key else "prompt_version", *Rates.model_fields}
    return {"rows": [row.model_dump(include=fields) for row in sorted(rows, key=lambda row: -row.traces)]}


def _explain_change(store: Store, arguments: ExplainArguments) -> Json:
    options = {"by": arguments.version_kind, "where": arguments.list_filters()}
    return arguments.model_copy(update=options).run_query(store).model_dump()


ARCHIVE_TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        "search_traces",
        "Recent traces, judged or not, by words in the question or response, or by user, session, tool or metadata.",
        _search_traces,
        SearchArguments,
        ("text", "filter", "status", "since", "until", "application", "prompt_version", "cursor"),
        {"limit": 10},
    ),
    Tool(
        "show_trace",
        "One whole trace: its conversation, tool calls with their errors, retrieved chunks, metadata and feedback.",
        _show_trace,
        ShowParameters,
        ("trace_id",),
    ),
    Tool(
        "get_slice_rates",
        "Pass rates with their intervals for each value of a metadata key, or under a filter. The largest come first.",
        _get_slice_rates,
        SliceArguments,
        ("metadata_key", "filter", "since", "until", "application", "prompt_version"),
    ),
    Tool(
        "explain_change",
        "Why the pass rate changed: the slices, tools and reasons that stand out between two versions, or without "
        "versions, between the traces from since and those before. Name no cause that it does not list.",
        _explain_change,
        ExplainArguments,
        ("baseline", "candidate", "version_kind", "since", "until", "application", "policy_id", "filter"),
    ),
)
