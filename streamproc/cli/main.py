"""The `streamproc` command.

Each command is a module in `commands` with `add_arguments(parser)` and `run(arguments) -> exit code`. Only the
requested one is imported, so a command that needs no Kafka or AWS code never waits for it to load.
"""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from streamproc.common.errors import StreamprocError

COMMANDS = {
    "demo": "run the whole pipeline on a temporary broker, with no account",
    "evaluate": "judge trace files without a broker",
    "setup": "create the topics and tables",
    "teardown": "remove the topics and tables",
    "doctor": "check the broker, the store and the judge",
    "worker": "run pipeline roles",
    "api": "serve HTTP ingest, queries and the console",
    "publish": "send trace files to the pipeline",
    "replay": "re-drive dead letters or a time range",
    "search": "find archived traces by text, user, session or metadata",
    "show": "print one whole trace with its decisions",
    "stats": "show pass rates by prompt and model version",
    "compare": "decide whether a prompt version is safe to release",
    "explain": "find the slices, tools and reasons behind a change in pass rate",
    "experiment": "run a prompt version over a suite of cases",
    "calibrate": "measure the judge against reviewers' verdicts",
    "risk": "train the model that chooses which traces to judge",
    "export": "write stored decisions as JSON Lines or CSV, or archived traces as cases",
    "erase": "remove the text of traces, users or sessions",
    "ask": "answer a question about the decisions in plain language",
    "mcp": "serve the queries as MCP tools",
    "report": "render, check and combine evaluation reports",
}
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
# Imports and records create almost no reference cycles, so frequent garbage collection is wasted.
_GC_THRESHOLDS = (200_000, 10, 10)


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import

        print("streamproc", version("streamproc"))
        parser.exit()


def build_parser(command_name: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="streamproc", description="Judge LLM applications as they run.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command_parser = commands.add_parser(name, help=summary, description=summary)
        if name == command_name:
            command = importlib.import_module(f"streamproc.cli.commands.{name}")
            command.add_arguments(command_parser)
            command_parser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    command_line = sys.argv[1:] if argv is None else argv
    gc.set_threshold(*_GC_THRESHOLDS)
    arguments = build_parser(command_line[0] if command_line else None).parse_args(command_line)
    try:
        exit_code: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit raises again
        return EXIT_BROKEN_PIPE
    except (StreamprocError, OSError) as error:
        print(f"streamproc: {error}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return exit_code
