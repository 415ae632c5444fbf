"""`streamproc export`"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from streamproc.cli.query_options import add_scope_arguments, add_where_argument, build_scope, open_configured_store
from streamproc.core.contracts.records import STATUSES
from streamproc.insights.decisions import all_decisions
from streamproc.insights.export import write_csv, write_json_lines
from streamproc.store import InvalidQuery

_WRITERS = {"jsonl": write_json_lines, "csv": write_csv}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", default="", help="with --format cases: part of the question or response")
    add_where_argument(parser)
    add_scope_arguments(parser)
    parser.add_argument("--status", type=str.upper, choices=STATUSES, help="only this status")
    parser.add_argument("--reason", help="only this reason, such as gate_failed:LATENCY_SLA or high_variance")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="instead of standard output")
    format_group = parser.add_mutually_exclusive_group()
    format_group.add_argument(
        "--format", choices=(*_WRITERS, "cases"), help="csv if FILE ends in .csv, otherwise jsonl; cases writes a suite"
    )
    format_group.add_argument(
        "--json", action="store_const", dest="format", const="jsonl", help="short for --format jsonl"
    )
    parser.epilog = "Writes each trace's current decision under each policy, the newest trace first."


def run(arguments: argparse.Namespace) -> int:
    if arguments.format == "cases":
        return _export_cases(arguments)
    if arguments.text or arguments.where:
        raise InvalidQuery("a search text and --where require --format cases")
    path: Path | None = arguments.output
    write = _WRITERS[arguments.format or ("csv" if path and path.suffix.lower() == ".csv" else "jsonl")]
    with open_configured_store() as store:
        store.check()
        with _open_output(path) as output:
            decisions = all_decisions(store, build_scope(arguments), status=arguments.status, reason=arguments.reason)
            count = write(decisions, output)
    print(f"decisions written: {count:,}", file=sys.stderr)
    return 0


def _export_cases(arguments: argparse.Namespace) -> int:
    from streamproc.experiments.case_export import iterate_cases, write_cases

    if arguments.output and arguments.output.suffix.lower() in (".csv", ".tsv"):
        raise InvalidQuery("--format cases writes JSON Lines: name the file *.jsonl")
    filters = [f"{key}={value}" for key in ("status", "reason") if (value := getattr(arguments, key))]
    with open_configured_store() as store, _open_output(arguments.output) as output:
        cases = iterate_cases(store, build_scope(arguments), text=arguments.text, where=arguments.where + filters)
        count = write_cases(cases, output)
    print(f"cases written: {count:,}", file=sys.stderr)
    return 0


@contextmanager
def _open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Replace a regular file atomically, so that a failure neither leaves a partial export nor overwrites one."""
    if path is None:
        yield sys.stdout.buffer
    elif path.is_symlink() or not path.parent.is_dir() or (path.exists() and not path.is_file()):
        with path.open("wb") as special_file:
            yield special_file
    else:
        temporary_file = NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", delete=False)  # noqa: SIM115
        try:
            with temporary_file:
                yield temporary_file.file
            Path(temporary_file.name).replace(path)
        finally:
            Path(temporary_file.name).unlink(missing_ok=True)
