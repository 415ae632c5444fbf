"""Shared by the commands that read trace files: arguments, reporting of bad records and the progress bar."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from streamproc.batch.files import TraceFiles
from streamproc.cli.main import EXIT_ERROR
from streamproc.cli.output import format_count, print_status

FILES_HELP = (
    "traces or chat logs (JSON Lines, a JSON array or one object) or OTLP (.pb or JSON), gzipped or not; "
    "- for standard input"
)
_MAX_REPORTED_RECORDS = 10

T = TypeVar("T")


def add_all_errors_argument(parser: argparse.ArgumentParser) -> None:
    summary = f"report every bad record, not only the first {_MAX_REPORTED_RECORDS}"
    parser.add_argument("--all-errors", action="store_true", help=summary)


@contextmanager
def open_trace_files(arguments: argparse.Namespace) -> Iterator[TraceFiles]:
    """Print the first bad records as they are read, and their count on exit, also after an error."""

    def report_bad_record(message: str) -> None:
        if arguments.all_errors or files.bad_record_count <= _MAX_REPORTED_RECORDS:
            print_status(message)
        elif files.bad_record_count == _MAX_REPORTED_RECORDS + 1:
            print_status("further bad records are only counted; --all-errors reports each")

    files = TraceFiles(arguments.files, report_bad_record)
    try:
        yield files
    finally:
        for name in files.empty_file_names:
            print_status(f"{name}: the file holds no trace")
        for field, count in files.ignored_field_counts.items():
            print_status(f"`{field}` was ignored in {format_count(count, 'trace')}: it does not match eval_trace.json")
        if files.bad_record_count:
            print_status(f"{format_count(files.bad_record_count, 'bad record')} skipped")


def get_exit_code(files: TraceFiles) -> int:
    return EXIT_ERROR if files.bad_record_count or files.is_empty else 0


def track_progress(results: Iterable[T], files: TraceFiles) -> Iterable[T]:
    """Show a bar on a terminal while `results`, one for each trace, are consumed."""
    return _iterate_with_progress_bar(results, files) if sys.stderr.isatty() else results


def _iterate_with_progress_bar(results: Iterable[T], files: TraceFiles) -> Iterator[T]:
    from tqdm import tqdm

    if not files.size_bytes:
        yield from tqdm(results, unit=" traces", leave=False, delay=0.5)
        return
    with tqdm(total=files.size_bytes, unit="B", unit_scale=True, leave=False, delay=0.5) as bar:
        for result in results:
            bar.update(files.read_bytes - bar.n)
            yield result
