"""`streamproc report`. Like the Go tool that it replaces, it exits 1 on any failure, bad arguments included."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from streamproc import reports
from streamproc.cli.commands.report import combine, export
from streamproc.cli.commands.report.files import (
    STDIN,
    get_display_name,
    print_error,
    read_report,
    read_report_or_set,
    write_lines,
    write_report,
    write_text,
)
from streamproc.common.errors import StreamprocError, prefix_errors
from streamproc.common.escaping import escape_line

EXIT_FAILED = 1

Handler = Callable[[argparse.Namespace], int]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.error = partial(_exit_with_usage_error, parser)  # type: ignore[method-assign]
    commands = parser.add_subparsers(metavar="COMMAND", required=True, parser_class=_Parser)

    def add_command(name: str, handler: Handler, summary: str, *, reads_file: bool = True) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        if reads_file:
            subparser.add_argument("file", nargs="?", default=STDIN, help="a report; standard input if - or omitted")
        return subparser

    render = add_command("render", _render_report, "show a report")
    render.add_argument("-f", "--format", help="detailed, box, terminal, markdown, html or json (default: by type)")
    lint = add_command("lint", _lint_document, "list the errors and warnings of a report or rubric set")
    lint.add_argument("--strict", action="store_true", help="fail on warnings too")
    lint.add_argument("-f", "--format", default="text", help="text or json")
    check = add_command("check", _check_report, "exit 0 if a report passes")
    for subparser in (lint, check):
        subparser.add_argument("--rubric", metavar="FILE", help="the rubric set that the report was finalized with")
    add_command("validate", _validate_document, "exit 0 if a report or rubric set is well formed")
    combine.add_arguments(add_command("combine", combine.run, "summarize agent results", reads_file=False))
    export.add_arguments(add_command("export", export.run, "send scores to another tool", reads_file=False))
    schema = add_command("schema", _write_schemas, "write the JSON Schemas", reads_file=False)
    schema.add_argument("action", nargs="?", choices=["generate"])
    schema.add_argument("-o", "--output", type=Path, default=Path(), metavar="DIRECTORY", help="an existing directory")


def run(arguments: argparse.Namespace) -> int:
    handler: Handler = arguments.handler
    try:
        return handler(arguments)
    except BrokenPipeError:
        raise
    except (reports.ReportError, StreamprocError) as error:
        print_error(str(error))
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return EXIT_FAILED


def _render_report(arguments: argparse.Namespace) -> int:
    from streamproc.reports.enum_fields import find_invalid_choices  # imports pydantic

    report = read_report(arguments.file)
    with prefix_errors(get_display_name(arguments.file)):
        write_report(report, arguments.format)
    if invalid := next(find_invalid_choices(report), None):
        print_error(f"{get_display_name(arguments.file)}: {invalid.path}: {invalid.message}; see `report lint`")
    return 0


def _check_report(arguments: argparse.Namespace) -> int:
    report, rubric_set = read_report(arguments.file), _load_rubric_set(arguments)
    with prefix_errors(get_display_name(arguments.file)):
        outcome = reports.check(report, rubric_set)
    write_lines([outcome])
    return 0 if outcome else EXIT_FAILED


def _validate_document(arguments: argparse.Namespace) -> int:
    document = read_report_or_set(arguments.file)
    with prefix_errors(get_display_name(arguments.file)):
        reports.validate(document)
    write_lines(["Valid rubric set" if document.kind == "rubric set" else f"Valid {document.kind} report"])
    return 0


def _lint_document(arguments: argparse.Namespace) -> int:
    rubric_set = _load_rubric_set(arguments)
    document = read_report_or_set(arguments.file)
    issues: list[reports.ClaimIssue] | list[reports.Issue]
    if document.kind == "claims":
        issues = reports.lint_claims(document)
    elif document.kind == "rubric":
        issues = reports.lint_rubric(document, rubric_set).issues
    elif document.kind == "summary":
        issues = reports.lint_summary(document).issues
    else:
        issues = reports.lint_rubric_set(document).issues

    error_count = sum(issue.severity == "error" for issue in issues)
    if arguments.format != "json":
        write_lines([*issues, f"Errors: {error_count}. Warnings: {len(issues) - error_count}."])
    elif document.kind == "claims":
        write_text(_format_json([issue.to_dict() for issue in issues]))
    else:
        write_text(
            _format_json(reports.LintResult.of(issue for issue in issues if isinstance(issue, reports.Issue)).to_dict())
        )
    return EXIT_FAILED if error_count or (arguments.strict and issues) else 0


def _write_schemas(arguments: argparse.Namespace) -> int:
    for file_name, schema in reports.report_schemas().items():
        (arguments.output / file_name).write_text(_format_json(schema), encoding="utf-8")
        write_lines([arguments.output / file_name])
    return 0


def _load_rubric_set(arguments: argparse.Namespace) -> "reports.RubricSet | None":
    if not arguments.rubric:
        return None
    rubric_set = reports.RubricSet.load(arguments.rubric)
    with prefix_errors(arguments.rubric):
        reports.validate(rubric_set)
    return rubric_set


def _format_json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _exit_with_usage_error(parser: argparse.ArgumentParser, message: str) -> NoReturn:
    parser.exit(EXIT_FAILED, f"{parser.prog}: {escape_line(message)} (see --help)\n")


class _Parser(argparse.ArgumentParser):
    error = _exit_with_usage_error

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Reject unknown arguments here, because the top-level parser would exit 2."""
        namespace, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return namespace, unknown
