"""`streamproc search`"""

import argparse
import re
from collections.abc import Iterator

from streamproc.cli.output import print_status
from streamproc.cli.query_options import add_scope_arguments, add_where_argument, build_scope, open_configured_store
from streamproc.common.escaping import escape_line
from streamproc.insights.search import TraceSummary, search_traces
from streamproc.store import MAX_PAGE_SIZE, InvalidQuery

_SNIPPET_CHARACTERS = 110
_CHARACTERS_BEFORE_MATCH = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", default="", help="part of the question or response, in any letter case")
    add_where_argument(parser)
    add_scope_arguments(parser)
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="the most traces to list (default: 50)")
    parser.add_argument("--json", action="store_true", help="write one JSON object a line")


def run(arguments: argparse.Namespace) -> int:
    if arguments.limit < 1:
        raise InvalidQuery(f"--limit must be at least 1, got {arguments.limit}")
    scope, count, cursor = build_scope(arguments), 0, None
    with open_configured_store() as store:
        while True:
            limit = min(arguments.limit - count, MAX_PAGE_SIZE)
            page = search_traces(store, scope, text=arguments.text, where=arguments.where, limit=limit, cursor=cursor)
            for trace in page.traces:
                if arguments.json:
                    print(trace.model_dump_json(ensure_ascii=True))
                else:
                    print(*map(escape_line, _format_trace(trace, arguments.text)), sep="\n")
            count, cursor = count + len(page.traces), page.next_cursor
            if cursor is None or count == arguments.limit:
                break
    if not count:
        print_status(f"No traces match. {page.note or ''}".strip())
    elif cursor:
        print_status(f"These are the newest {count:,}. Raise --limit for more.")
    return 0


def _format_trace(trace: TraceSummary, text: str) -> Iterator[str]:
    fields = (trace.timestamp, trace.trace_id, trace.status or "WAITING", trace.application, trace.prompt_version)
    yield "  ".join(filter(None, (*fields, ", ".join(trace.reasons), "(erased)" if trace.erased else "")))
    for label, content in (("Q", trace.question), ("A", trace.response)):
        if content:
            yield f"  {label}: {_extract_snippet(content, text)}"


def _extract_snippet(content: str, text: str) -> str:
    match = re.search(re.escape(text), content, re.IGNORECASE)
    start = match.start() - _CHARACTERS_BEFORE_MATCH if match and match.end() > _SNIPPET_CHARACTERS else 0
    start = max(start, 0)
    end = start + _SNIPPET_CHARACTERS
    return "..." * (start > 0) + content[start:end] + "..." * (end < len(content))
