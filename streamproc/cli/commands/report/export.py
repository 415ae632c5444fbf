"""`streamproc report export`"""

import argparse

from streamproc.cli.commands.report.files import get_display_name, read_report, write_lines
from streamproc.common.errors import StreamprocError
from streamproc.reports import ReportError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a rubric report; - for standard input")
    parser.add_argument("--to", required=True, choices=["otlp", "langfuse", "phoenix", "opik"])
    parser.add_argument("--trace-id", help="the trace that was judged (default: the report's judge.trace_id)")


def run(arguments: argparse.Namespace) -> int:
    from streamproc.destinations import export_report

    sent_count = 0
    for file, report in [(file, read_report(file)) for file in arguments.files]:
        try:
            sent_count += export_report(report, arguments.to, trace_id=arguments.trace_id)
        except (StreamprocError, ReportError) as error:
            raise StreamprocError(f"{get_display_name(file)}: {error}") from None
    write_lines([f"Sent {sent_count} scores to {arguments.to}."])
    return 0
