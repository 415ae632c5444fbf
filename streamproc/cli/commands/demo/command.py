"""`streamproc demo [FILE...]`"""

import argparse
import logging
import os
import shlex
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import orjson

from streamproc.batch.files import ParsedTrace
from streamproc.cli.trace_files import (
    FILES_HELP,
    add_all_errors_argument,
    get_exit_code,
    open_trace_files,
    track_progress,
)
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.demo.sample import BASELINE, CANDIDATE, generate_sample_traces

_IGNORED_VARIABLES = ("STREAMPROC_KAFKA", "STREAMPROC_STORE", "STREAMPROC_ARCHIVE", "STREAMPROC_JUDGE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help=f"{FILES_HELP}; a bundled sample by default")
    add_all_errors_argument(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--serve", action="store_true", help="then serve the console and the API on STREAMPROC_HTTP")
    mode.add_argument("--sample", action="store_true", help="only write the bundled sample, as JSON Lines")


def run(arguments: argparse.Namespace) -> int:
    sample = map(orjson.dumps, generate_sample_traces(time.time()))
    with open_trace_files(arguments) as files:
        if arguments.sample:
            sys.stdout.buffer.writelines(trace + b"\n" for trace in sample)
        elif arguments.files:
            _run_pipeline(track_progress(files, files), None, arguments.serve)
        else:
            _run_pipeline(map(parse_trace, sample), (BASELINE, CANDIDATE), arguments.serve)
    return get_exit_code(files)


def _run_pipeline(traces: Iterable[ParsedTrace], version_pair: tuple[str, str] | None, serve: bool) -> None:
    from streamproc.cli.commands.demo.summary import format_summary
    from streamproc.demo.pipeline import ROLES, Pipeline, build_demo_settings, start_embedded_broker
    from streamproc.logs import configure_logs
    from streamproc.store import open_store

    configure_logs(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the directory is removed
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streamproc-demo-")))
        settings = build_demo_settings(cleanup.enter_context(start_embedded_broker()), directory)
        store = cleanup.enter_context(open_store(settings.store))
        store.setup()
        if serve:
            from streamproc.web.server import ApiServer

            server = ApiServer(settings)  # fail early if the port is in use
        _print_paragraph(
            "Running gate, judge, groups and store on an embedded broker, with SQLite and the local judge."
        )
        if ignored := _list_ignored_settings():
            notice = (
                f"The demo ignores {', '.join(ignored)}, and keeps no data. "
                "To use your own judge and store, see docs/guides/pilot.md."
            )
            _print_paragraph(textwrap.fill(notice, width=100))
        pipeline = Pipeline(settings, (*ROLES, "assemble") if serve else ROLES, cleanup)
        pipeline.process_traces(traces)
        _print_paragraph(format_summary(store, version_pair))
        if not serve:
            print("`streamproc demo --serve` adds the console, and `streamproc demo FILE` takes your own traces.")
            return
        server.start()
        cleanup.callback(server.stop)
        with suppress(KeyboardInterrupt):
            print(f"For other commands: export STREAMPROC_STORE={shlex.quote(settings.store.url)}")
            _print_paragraph(f"The console is at {server.url}/ until Ctrl-C, which also deletes the demo's data.")
            pipeline.wait()


def _list_ignored_settings() -> list[str]:
    """Return names only, since a value may be a secret."""
    from streamproc.policy.loader import load_policies
    from streamproc.policy.models import LOCAL

    ignored = [name for name in _IGNORED_VARIABLES if os.environ.get(name, "") not in ("", LOCAL)]
    if (path := os.environ.get("STREAMPROC_POLICY")) and not os.environ.get("STREAMPROC_JUDGE"):
        judges = (policy.judge for policy in load_policies(Path(path), {}, {}).all)
        if any(judge.model_fields_set & {"model", "panel"} and judge.models != [LOCAL] for judge in judges):
            ignored.append("the judge in STREAMPROC_POLICY")
    return ignored


def _print_paragraph(paragraph: str) -> None:
    print(paragraph, end="\n\n", flush=True)
