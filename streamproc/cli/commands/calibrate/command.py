"""`streamproc calibrate [LABELS]`"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from streamproc.cli.commands.calibrate.label_files import read_labels
from streamproc.cli.output import print_json
from streamproc.cli.query_options import add_scope_arguments, build_scope, open_configured_store
from streamproc.common.errors import StreamprocError
from streamproc.common.escaping import escape_line
from streamproc.common.terminal_table import format_table
from streamproc.insights.calibration import Calibration, calibrate
from streamproc.insights.formatting import format_percent
from streamproc.policy.models import MAX_EXAMPLES

EXIT_NOT_ENOUGH_DATA = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels",
        nargs="?",
        metavar="LABELS",
        help='JSON Lines of {"trace_id": ..., "faithful": true} or {"trace_id": ..., "status": "PASS"}; '
        "- for standard input; the review queue's verdicts by default",
    )
    add_scope_arguments(parser)
    parser.add_argument(
        "--policy", type=Path, metavar="FILE", help="judge the labelled traces under this policy, and compare"
    )
    parser.add_argument(
        "--pick-examples",
        type=Path,
        metavar="FILE",
        help="with --policy: give its judge labelled traces as examples, and write them to this new file",
    )
    parser.add_argument(
        "--example-count",
        type=int,
        choices=range(1, MAX_EXAMPLES + 1),
        default=6,
        metavar="N",
        help=f"the examples to pick, at most {MAX_EXAMPLES}; %(default)s by default",
    )
    parser.add_argument("--dry-run", action="store_true", help="with --policy: estimate the cost, without any call")
    parser.add_argument("--json", action="store_true", help="write all statistics as JSON")
    parser.epilog = "Exits with 3 if no trace has both the judge's verdict and a reviewer's, or too few for --policy."


def run(arguments: argparse.Namespace) -> int:
    labels = None if arguments.labels is None else read_labels(arguments.labels)
    if arguments.policy:
        from streamproc.cli.commands.calibrate.policy_trial import run_trial  # the judge is slow to import

        return 0 if run_trial(arguments, labels) else EXIT_NOT_ENOUGH_DATA
    if arguments.pick_examples or arguments.dry_run:
        raise StreamprocError("--pick-examples and --dry-run need --policy")
    with open_configured_store() as store:
        calibration = calibrate(store, build_scope(arguments), labels)
    if arguments.json:
        print_json(calibration)
    else:
        print("\n\n".join(_format_paragraphs(calibration)))
    return 0 if calibration.pairs else EXIT_NOT_ENOUGH_DATA


def _format_paragraphs(calibration: Calibration) -> Iterator[str]:
    notes = list(calibration.notes)
    if calibration.pairs:
        yield escape_line(f"Policy {calibration.policy_label}, traces with both verdicts: {calibration.pairs:,}")
        rows = [
            (f"judge {status}", f"{counts['PASS']:,}", f"{counts['FAIL']:,}")
            for status, counts in calibration.confusion.items()
        ]
        yield format_table([("", "label PASS", "label FAIL"), *rows], 1)
        yield format_table(list(_format_statistics(calibration)), 2)
    if calibration.unmatched_labels:
        notes.append(f"Labels whose trace is not stored, not judged or filtered out: {calibration.unmatched_labels:,}.")
    if notes:
        yield "\n".join(map(escape_line, notes))
    yield f"{calibration.conclusion}\nNext: {calibration.next_step}"


def _format_statistics(calibration: Calibration) -> Iterator[tuple[str, str]]:
    yield "Agreement on PASS and FAIL", format_percent(calibration.agreement)
    yield "Cohen's kappa", "-" if calibration.kappa is None else f"{calibration.kappa:.2f}"
    if threshold := calibration.threshold:
        yield "Current threshold", f"{threshold.current:.2f} (balanced accuracy {threshold.current_accuracy:.1%})"
        yield "Suggested threshold", f"{threshold.suggested:.2f} (balanced accuracy {threshold.suggested_accuracy:.1%})"
    yield "Pass rate", format_percent(calibration.pass_rate)
    yield "Corrected for the judge's error", format_percent(calibration.corrected_pass_rate)
