"""`streamproc compare BASELINE CANDIDATE`"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from streamproc.cli.output import print_json
from streamproc.cli.query_options import add_scope_arguments, build_scope, open_configured_store
from streamproc.cli.release_options import EXIT_CODES, add_tolerance_argument, parse_percentage
from streamproc.common.escaping import escape_line
from streamproc.common.terminal_table import format_table
from streamproc.core.sampling import NOT_SAMPLED
from streamproc.insights.comparison.gate import compare
from streamproc.insights.comparison.results import MAX_WITHOUT_VERDICT, Comparison, PairedInputs, Side
from streamproc.insights.formatting import format_percent
from streamproc.store import InvalidQuery

_MAX_PRINTED_INPUTS = 50
_REPORT_FORMATS = {".json": "json", ".md": "markdown", ".html": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", help="the version in use")
    parser.add_argument("candidate", metavar="CANDIDATE", help="the version to release")
    parser.add_argument(
        "--by", choices=("prompt", "model"), default="prompt", help="the kind of the two versions; prompt by default"
    )
    parser.add_argument(
        "--paired", action="store_true", help="compare a finished suite input by input, matched by run_group_id"
    )
    add_scope_arguments(parser)
    add_tolerance_argument(parser)
    parser.add_argument(
        "--max-without-verdict",
        type=parse_percentage,
        default=MAX_WITHOUT_VERDICT,
        metavar="PERCENT",
        help="withhold GO if more of the traffic than this has no verdict; 5 by default",
    )
    parser.add_argument("--gates-only", action="store_true", help="compare gate pass rates, where no judge runs")
    parser.add_argument(
        "--report",
        type=_parse_report_path,
        action="append",
        default=[],
        metavar="FILE",
        help="also write a summary report: .md for a pull request, .json or .html; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="write the outcome and all statistics as JSON")
    parser.epilog = "Exits with 0 for GO, 1 for NO-GO, 3 for not enough data, and 2 for an error."


def run(arguments: argparse.Namespace) -> int:
    if getattr(arguments, f"{arguments.by}_version") is not None:
        raise InvalidQuery(f"--{arguments.by} cannot be used with --by {arguments.by}, which compares two of them")
    options = {
        name: getattr(arguments, name) for name in ("by", "paired", "tolerance", "max_without_verdict", "gates_only")
    }
    with open_configured_store() as store:
        comparison = compare(store, arguments.baseline, arguments.candidate, build_scope(arguments), **options)
    if arguments.report:
        _write_reports(comparison, arguments.report)
    if arguments.json:
        print_json(comparison)
    else:
        print(format_comparison(comparison))
    return EXIT_CODES[comparison.outcome]


def format_comparison(comparison: Comparison) -> str:
    headings = (
        "",
        comparison.by.upper(),
        "TRACES",
        "PASS RATE (95%)",
        "COMPARED",
        "GATES",
        "JUDGED",
        "NO VERDICT",
        "WAITING",
        "REVIEW",
    )
    rows = [("baseline", *_format_cells(comparison.baseline)), ("candidate", *_format_cells(comparison.candidate))]
    warnings = [f"Warning: {check.detail}" for check in comparison.checks if check.outcome == "WARN"]
    lines = [f"{comparison.outcome.replace('_', ' ')}: {comparison.summary}", *warnings]
    lines += [
        check.detail
        for check in comparison.checks
        if check.name == "required-cases" and check.detail not in comparison.summary
    ]
    if comparison.policy_label:
        lines.append(f"Policy {comparison.policy_label}")
    if comparison.inputs:
        lines += _iterate_input_lines(comparison.inputs)
    return "\n".join([format_table([headings, *rows], 2), "", *map(escape_line, lines)])


def _format_cells(side: Side) -> list[str]:
    if not (statistics := side.figures):
        return [side.version, "0", *"-------"]
    compared_rate = "-" if side.compared_rate is None else f"{side.compared_rate:.1%}"
    rates = format_percent(statistics.pass_rate), compared_rate, f"{statistics.gate_pass_rate.value:.1%}"
    missing_count = statistics.unjudged - statistics.reasons.get(NOT_SAMPLED, 0) + statistics.lost
    counts = statistics.judged, missing_count, statistics.waiting, statistics.status_counts["REVIEW"]
    return [side.version, f"{statistics.traces:,}", *rates, *(f"{count:,}" for count in counts)]


def _iterate_input_lines(inputs: PairedInputs) -> Iterator[str]:
    for title, count, changes in (
        ("Regressed", inputs.regressed_count, inputs.regressed),
        ("Improved", inputs.improved_count, inputs.improved),
    ):
        if count:
            yield from ("", f"{title} inputs, with the share of runs that passed:")
            yield from (
                f"  {change.run_group_id}  {change.format_shares()}" for change in changes[:_MAX_PRINTED_INPUTS]
            )
        if count > _MAX_PRINTED_INPUTS:
            yield f"  and {count - _MAX_PRINTED_INPUTS:,} more; --json and --report list up to 1,000"


def _write_reports(comparison: Comparison, paths: list[Path]) -> None:
    from streamproc import reports
    from streamproc.insights.release_report import build_release_report

    report = build_release_report(comparison)
    for path in paths:
        path.write_text(reports.render(report, _REPORT_FORMATS[path.suffix.lower()]), "utf-8")


def _parse_report_path(text: str) -> Path:
    if (path := Path(text)).suffix.lower() not in _REPORT_FORMATS:
        raise argparse.ArgumentTypeError(f"{text!r} should end in {', '.join(_REPORT_FORMATS)}")
    return path
