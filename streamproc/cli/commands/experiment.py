"""`streamproc experiment CASES --target MODULE:FUNCTION --prompt-version VERSION`"""

import argparse
import json
import os
import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path

from streamproc.cli.forecast import print_forecast
from streamproc.cli.output import format_count, print_status
from streamproc.cli.release_options import EXIT_CODES, add_tolerance_argument
from streamproc.common.errors import StreamprocError
from streamproc.common.escaping import escape_line
from streamproc.experiments.experiment import Experiment
from streamproc.experiments.results import ExperimentResult
from streamproc.experiments.target import load_target

_MAX_PRINTED_FAILURES = 20
_MAX_PRINTED_CHARACTERS = 200
_SHUTDOWN_TIMEOUT_S = 3
_OPTION_NAMES = ("suite", "runs", "concurrency", "timeout_s", "application", "gates_only", "resume", "judge", "policy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cases", type=Path, metavar="CASES", help="the suite, as JSON Lines or CSV")
    add("--target", required=True, metavar="MODULE:FUNCTION", help="a plain or async function that takes a case")
    add("--prompt-version", required=True, metavar="VERSION", help="the version under test; replaces its earlier runs")
    add("--baseline", metavar="VERSION", help="compare with this version's runs of the suite")
    add_tolerance_argument(parser)
    add("--runs", type=int, default=Experiment.runs, metavar="N", help="runs of each case; %(default)s by default")
    add(
        "--concurrency",
        type=int,
        default=Experiment.concurrency,
        metavar="N",
        help="target calls in flight; %(default)s by default",
    )
    add(
        "--timeout",
        dest="timeout_s",
        type=float,
        default=Experiment.timeout_s,
        metavar="SECONDS",
        help="of each target call; %(default)s by default",
    )
    add("--suite", metavar="NAME", help="the suite's name; by default the file's, without its extension")
    add("--application", default="", metavar="NAME", help="use the policy rule that matches this application")
    add("--judge", help="bedrock:MODEL, openai:MODEL or local; overrides STREAMPROC_JUDGE")
    add("--policy", metavar="FILE", help="overrides STREAMPROC_POLICY")
    add("--gates-only", action="store_true", help="call no judge; a run that passes the gates counts as a pass")
    add("--resume", action="store_true", help="reuse this version's recorded responses and verdicts")
    add("--dry-run", action="store_true", help="estimate judge calls, tokens and cost, without any call")
    add("--report", type=Path, metavar="FILE", help="write a Markdown report for a pull request")
    add("--json", action="store_true", help="write every run and the comparison as JSON")
    parser.epilog = "With --baseline, exits as `compare --paired` does; otherwise with 0, or with 2 for an error."


def run(arguments: argparse.Namespace) -> int:
    options = {name: getattr(arguments, name) for name in _OPTION_NAMES}
    experiment = Experiment(arguments.cases, arguments.prompt_version, **options)
    if arguments.dry_run:
        print_forecast(experiment.estimate())
        print_status("this excludes the target's own calls, and any chunks or tool results that the judge would read")
        return 0
    if arguments.report and (arguments.report.is_dir() or not arguments.report.parent.is_dir()):
        raise StreamprocError(f"--report {arguments.report} must be a file in an existing directory")
    with redirect_stdout(sys.stderr):  # the target's output must not mix with the result
        target = load_target(arguments.target)
        result = experiment.run(target, baseline=arguments.baseline, tolerance=arguments.tolerance)
    if arguments.report:
        arguments.report.write_text(result.render_markdown(), "utf-8")
    print(_format_json(result) if arguments.json else _format_result(result), flush=True)
    exit_code = EXIT_CODES[result.comparison.outcome] if result.comparison else 0
    if result.timeout_count:
        # At exit Python joins every thread pool, and a call that timed out may still hang in one.
        timer = threading.Timer(_SHUTDOWN_TIMEOUT_S, os._exit, [exit_code])
        timer.daemon = True
        timer.start()
    return exit_code


def _format_result(result: ExperimentResult) -> str:
    failures = result.failures
    lines = [
        f"{result.prompt_version} on {result.application}, {format_count(len(result.runs), 'run')}: "
        f"{result.format_counts()}; judge cost ${result.judge_cost_usd:,.4f}"
    ]
    for failure in failures[:_MAX_PRINTED_FAILURES]:
        cause = next(iter(failure.explanations), " ".join(failure.reasons))
        lines.append(f"  {failure.status}  {failure.case_id}  {cause[:_MAX_PRINTED_CHARACTERS]}")
    if len(failures) > _MAX_PRINTED_FAILURES:
        lines.append(f"  and {len(failures) - _MAX_PRINTED_FAILURES:,} more; --json lists all")
    text = "\n".join(map(escape_line, lines))
    if not result.comparison:
        return text
    from streamproc.cli.commands.compare import format_comparison

    return f"{text}\n\n{format_comparison(result.comparison)}"


def _format_json(result: ExperimentResult) -> str:
    document = result._asdict() | {
        "runs": [run._asdict() for run in result.runs],
        "baseline_runs": [run._asdict() for run in result.baseline_runs],
        "comparison": result.comparison and result.comparison.model_dump(mode="json"),
    }
    return json.dumps(document, indent=2)
