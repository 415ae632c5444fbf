"""`streamproc risk train`"""

import argparse
from collections.abc import Iterator

from streamproc.cli.output import format_count, print_status
from streamproc.cli.query_options import open_configured_store
from streamproc.common.escaping import escape_line
from streamproc.risk.results import HeldOutCheck, TrainingResult
from streamproc.risk.training import train_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summary = "fit a model to the judge's verdicts for each application, check it, and publish or retire it"
    train = parser.add_subparsers(metavar="COMMAND", required=True).add_parser(
        "train", help=summary, description=summary
    )
    train.add_argument("--application", metavar="NAME", help="only this application")
    train.add_argument("--dry-run", action="store_true", help="publish and retire nothing")
    train.add_argument("--json", action="store_true", help="write one JSON object for each application and rubric")


def run(arguments: argparse.Namespace) -> int:
    result = None
    with open_configured_store() as store:
        for result in train_models(store, arguments.application, dry_run=arguments.dry_run):
            lines = [result.model_dump_json()] if arguments.json else _format_result(result, arguments.dry_run)
            print(*lines, sep="\n", flush=True)
    if result is None:
        print_status("the store has no verdict of the judge to train on")
    return 0


def _format_result(result: TrainingResult, is_dry_run: bool) -> Iterator[str]:
    name = escape_line(result.application) or "(no application)"
    source = f", with text from the {result.source}" if result.source else ""
    verdicts = format_count(result.verdict_count, "verdict")
    yield f"{name}, rubric {escape_line(result.rubric_hash[:8])}: {verdicts}{source}"
    if result.other_groups:
        yield f"  other groups: {_format_check(result.other_groups)}"
        later = _format_check(result.later_traces) if result.later_traces else "not checked: too few timestamps"
        yield f"  later traces: {later}"
    outcome = "retired" if result.is_retired else "not used" if result.rejection else "published"
    if is_dry_run and outcome != "not used":
        outcome = f"would be {outcome}"
    yield f"  {outcome}: {result.rejection}" if result.rejection else f"  {outcome}"


def _format_check(check: HeldOutCheck) -> str:
    if check.auroc is None:
        return "all verdicts are equal"
    return f"AUROC {check.auroc:.2f}; a judge call is worth {check.gain:.2f} uniformly sampled ones"
