"""`streamproc erase [TRACE_ID]... [--user-id ID]... [--session-id ID]...`"""

import argparse
import json

from streamproc.annotations.erasure import erase_subjects
from streamproc.cli.output import format_count, print_status
from streamproc.cli.query_options import open_configured_store
from streamproc.common.errors import StreamprocError
from streamproc.common.escaping import escape_line
from streamproc.store import NotFound


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace_ids", nargs="*", metavar="TRACE_ID")
    for kind in ("user", "session"):
        parser.add_argument(
            f"--{kind}-id", action="append", default=[], metavar="ID", help=f"every trace of this {kind} so far"
        )
    parser.add_argument("--json", action="store_true", help="write the number of changed decisions by trace, as JSON")
    parser.epilog = "Ids, statuses and scores are retained. Copies in Kafka remain until topic retention expires."


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.trace_ids or arguments.user_id or arguments.session_id):
        raise StreamprocError("pass a TRACE_ID, --user-id or --session-id")
    with open_configured_store() as store:
        erasure = erase_subjects(
            store, trace_ids=arguments.trace_ids, user_ids=arguments.user_id, session_ids=arguments.session_id
        )
    counts = erasure.decision_counts
    if arguments.json:
        print(json.dumps(counts))
    else:
        for trace_id in filter(counts.get, counts):
            print(f"{escape_line(trace_id)}: text erased from every decision ({counts[trace_id]})")
        if erasure.archived_trace_ids:
            print(f"{format_count(len(erasure.archived_trace_ids), 'trace')} erased from the archive")
        if erasure.feedback_counts:
            print(f"{format_count(sum(erasure.feedback_counts.values()), 'feedback record')} erased")
    found_ids = {*filter(counts.get, counts), *erasure.archived_trace_ids, *erasure.feedback_counts}
    if missing_ids := [trace_id for trace_id in arguments.trace_ids if trace_id not in found_ids]:
        raise NotFound(f"no decision is stored for {', '.join(map(repr, missing_ids))}")
    if not found_ids:
        print_status("no trace with text was found for that id; one that is still in Kafka will be stored without text")
    return 0
