"""`streamproc evaluate FILE...`"""

import argparse

from streamproc.batch.files import TraceFiles
from streamproc.cli.output import print_status
from streamproc.cli.trace_files import FILES_HELP, add_all_errors_argument, get_exit_code, open_trace_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES_HELP)
    parser.add_argument("--judge", help="bedrock:MODEL, openai:MODEL or local; overrides STREAMPROC_JUDGE")
    parser.add_argument("--policy", metavar="FILE", help="overrides STREAMPROC_POLICY")
    parser.add_argument("--rubric", metavar="FILE", help="a rubric set; overrides the policy's")
    add_all_errors_argument(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--save", action="store_true", help="also write decisions, run groups and totals to the store")
    mode.add_argument("--dry-run", action="store_true", help="estimate judge calls, tokens and cost, without a call")
    mode.add_argument("--report", choices=("rubric", "claims"), help="write each decision as a report of that kind")
    mode.add_argument(
        "--pairwise", nargs=2, metavar=("BASELINE", "CANDIDATE"), help="compare two prompt versions in each run group"
    )
    mode.add_argument("--documents", action="store_true", help="grade plain text files against the rubric set")
    parser.epilog = (
        "Writes JSON Lines to standard output and a summary to standard error. "
        "Exits with 0 if every record got a decision, whatever its status, and with 2 otherwise."
    )


def run(arguments: argparse.Namespace) -> int:
    with open_trace_files(arguments) as files:
        _evaluate_files(files, arguments)
    return get_exit_code(files)


def _evaluate_files(files: TraceFiles, arguments: argparse.Namespace) -> None:
    from streamproc.batch.batch_evaluator import BatchEvaluator, load_settings_with_overrides
    from streamproc.cli.commands.evaluate import modes

    evaluator = BatchEvaluator(
        load_settings_with_overrides(arguments.judge, arguments.policy, "--judge"), arguments.rubric
    )
    try:
        if arguments.documents:
            modes.grade_documents(evaluator, arguments.files)
        elif arguments.pairwise:
            modes.compare_versions(evaluator, files, *arguments.pairwise)
        elif arguments.dry_run:
            modes.write_forecast(evaluator, files)
        elif arguments.report:
            modes.write_reports(evaluator, files, arguments.report)
        else:
            modes.write_decisions(evaluator, files, arguments.save)
    finally:
        evaluator.close()
        if evaluator.spent_usd:
            print_status(f"judge cost: ${evaluator.spent_usd:,.4f}")
