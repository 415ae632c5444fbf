"""The modes of `evaluate`. Results go to standard output, and a summary to standard error."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import orjson

from streamproc.batch.batch_evaluator import BatchEvaluator
from streamproc.batch.files import TraceFiles, read_document
from streamproc.cli.forecast import print_forecast
from streamproc.cli.output import format_count, print_status
from streamproc.cli.trace_files import track_progress
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import STATUSES, DecisionDict

if TYPE_CHECKING:
    from streamproc.reports.wire import WireModel

_MAX_SUMMARY_REASONS = 8
_OUTPUT_BUFFER_BYTES = 256 * 1024


def write_decisions(evaluator: BatchEvaluator, files: TraceFiles, save: bool) -> None:
    decisions: Iterator[DecisionDict]
    with ExitStack() as cleanup:
        if save:
            from streamproc.batch.saving import evaluate_and_save

            decisions = cleanup.enter_context(closing(evaluate_and_save(evaluator, files)))
        else:
            decisions = evaluator.evaluate_traces(files)
        output = cleanup.enter_context(open(sys.stdout.fileno(), "wb", _OUTPUT_BUFFER_BYTES, closefd=False))
        write, dumps, newline, is_terminal = output.write, orjson.dumps, orjson.OPT_APPEND_NEWLINE, output.isatty()
        for decision in _iterate_with_summary(decisions, files):
            write(dumps(decision, None, newline))
            # Flush billed decisions, so that they are not lost with the buffer if the process is killed.
            if is_terminal or ((result := decision.get("judge_result")) and result["judge"]["calls"]):
                output.flush()
    if save:
        print_status(f"saved to {evaluator.settings.store.url}")


def write_reports(evaluator: BatchEvaluator, files: TraceFiles, kind: str) -> None:
    from streamproc.evaluation.claims_report import build_claims_report
    from streamproc.evaluation.rubric_report import build_rubric_report

    policies = evaluator.policies
    if kind == "claims" and not any(policy.judge.claims for policy in policies.all):
        raise StreamprocError("--report claims requires `claims: true` under `judge` in the policy file")
    omitted_count = 0
    for decision in _iterate_with_summary(evaluator.evaluate_traces(files), files):
        if report := build_claims_report(decision) if kind == "claims" else build_rubric_report(decision, policies):
            _write_model(report)
        else:
            omitted_count += 1
    if omitted_count:
        print_status(f"no report for {format_count(omitted_count, 'trace')} whose claims were not checked")


def write_forecast(evaluator: BatchEvaluator, files: TraceFiles) -> None:
    print_forecast(evaluator.forecast_usage(track_progress(files, files)))
    for model in evaluator.judge.async_judge.unpriced_models:
        print_status(f"no price is known for {model}; the policy file can set one")


def compare_versions(evaluator: BatchEvaluator, files: TraceFiles, baseline: str, candidate: str) -> None:
    wins = Counter[str]()
    for comparison in evaluator.compare_versions(track_progress(files, files), baseline, candidate):
        _write_model(comparison)
        wins[comparison.winner] += 1
    print_status(
        f"{format_count(wins.total(), 'pair')}: {baseline} (A) wins {wins['A']:,}, {candidate} (B) wins {wins['B']:,}, "
        f"{wins['tie']:,} tied, {wins['uncertain']:,} uncertain"
    )


def grade_documents(evaluator: BatchEvaluator, names: Sequence[str]) -> None:
    documents = ((read_document(name), name) for name in names)
    for name, report in zip(names, evaluator.grade_documents(documents), strict=True):
        _write_model(report)
        outcome = report.extensions["streamproc"]
        print_status(" ".join([f"{name}:", outcome["status"], *outcome["reasons"]]))


def _write_model(model: "WireModel") -> None:
    sys.stdout.buffer.write(orjson.dumps(model.to_dict(), option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def _iterate_with_summary(decisions: Iterable[DecisionDict], files: TraceFiles) -> Iterator[DecisionDict]:
    """Yield the decisions, then print their summary, also after an error or an interrupt."""
    outcomes: dict[tuple[str, ...], int] = {}
    try:
        for decision in decisions if sys.stdout.isatty() else track_progress(decisions, files):
            outcome = (decision["overall_status"], *decision["reasons"])
            outcomes[outcome] = outcomes.get(outcome, 0) + 1
            yield decision
    except (StreamprocError, KeyboardInterrupt):
        if outcomes:
            _print_summary("stopped after ", outcomes)
        raise
    _print_summary("", outcomes)


def _print_summary(prefix: str, outcomes: dict[tuple[str, ...], int]) -> None:
    statuses, reasons = Counter[str](), Counter[str]()
    for (status, *outcome_reasons), count in outcomes.items():
        statuses[status] += count
        reasons.update(dict.fromkeys(outcome_reasons, count))
    status_counts = ", ".join(f"{statuses[status]:,} {status}" for status in STATUSES)
    print_status(f"{prefix}{format_count(statuses.total(), 'trace')}: {status_counts}")
    for reason, count in reasons.most_common(_MAX_SUMMARY_REASONS):
        print_status(f"{count:>9,}  {reason}")
