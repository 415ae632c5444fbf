"""`streamproc calibrate --policy FILE`"""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import closing

from streamproc.cli.forecast import print_forecast, print_forecast_summary
from streamproc.cli.output import format_count, print_json, print_status
from streamproc.cli.query_options import build_scope
from streamproc.common.errors import StreamprocError
from streamproc.common.escaping import escape_line
from streamproc.common.terminal_table import format_table
from streamproc.experiments.tuning.candidate import CandidateJudge, load_candidate_policies
from streamproc.experiments.tuning.example_selection import pick_examples, write_examples
from streamproc.experiments.tuning.results import JudgeAccuracy, JudgeComparison, TrialResult
from streamproc.experiments.tuning.trial import PolicyTrial
from streamproc.insights.calibration import read_label_sample
from streamproc.insights.formatting import format_percent
from streamproc.insights.labels import Label
from streamproc.settings import load_settings
from streamproc.store import open_store

_ROW_NAMES = ("Agreement on PASS and FAIL", "Cohen's kappa", "Wrong PASS", "Wrong FAIL", "Undecided", "Accuracy")
_CONCLUSIONS = {
    "BETTER": "The candidate agrees better with the labels.",
    "WORSE": "The candidate agrees worse with the labels.",
    "NO_CLEAR_DIFFERENCE": "These labels show no clear difference.",
}


def run_trial(arguments: argparse.Namespace, labels: Mapping[str, Label] | None) -> bool:
    """Return whether there were enough labels."""
    settings, examples_path, examples = load_settings(), arguments.pick_examples, []
    # Overwriting the examples of a deployed policy would change its judge at the next restart.
    if examples_path and (examples_path.exists() or not examples_path.parent.is_dir()):
        raise StreamprocError(f"--pick-examples {examples_path} must be a new file in an existing directory")
    policies = load_candidate_policies(settings, arguments.policy)
    with open_store(settings.store) as store:
        if not (sample := read_label_sample(store, build_scope(arguments), labels)):
            note = (
                "No trace has both the judge's verdict and a review or a label in a file. "
                "Labels of negative feedback are not used, because they are no random sample."
            )
            _print_result(TrialResult(notes=[note]), arguments.json)
            return False
        if examples_path:
            if not (examples := pick_examples(store, sample, arguments.example_count)):
                _print_result(TrialResult(notes=["Too few labels to pick examples from."]), arguments.json)
                return False
            policies = load_candidate_policies(settings, arguments.policy, examples)
        live_policy = settings.policy.load_policies().get_policy(sample.policy_id)
        with closing(CandidateJudge(settings, policies)) as judge:
            trial = PolicyTrial(store, sample, judge, live_policy.examples if live_policy else ())
            if trial.has_enough_labels:
                if arguments.dry_run:
                    print_forecast(trial.forecast)
                    return True
                print_forecast_summary(trial.forecast)
            result = trial.run_judge()
    _print_result(result, arguments.json)
    if examples and result.comparison:
        write_examples(examples_path, examples)
        print_status(
            f"wrote {format_count(len(examples), 'example')} to {examples_path}; to use them, set `examples` in the "
            "policy to that file"
        )
    return result.comparison is not None


def _print_result(result: TrialResult, is_json: bool) -> None:
    if is_json:
        print_json(result)
    else:
        print("\n\n".join(_format_paragraphs(result)))


def _format_paragraphs(result: TrialResult) -> Iterator[str]:
    if comparison := result.comparison:
        yield escape_line(
            f"Policy {result.policy_label} and the candidate {', '.join(result.candidate_policy_ids)}, "
            f"on {format_count(result.label_count, 'label')}"
        )
        rows = zip(_ROW_NAMES, _format_column(comparison.live), _format_column(comparison.candidate), strict=True)
        yield format_table([("", "live", "candidate"), *rows], 1)
    if result.notes:
        yield "\n".join(map(escape_line, result.notes))
    if comparison:
        yield f"Stored scores reused: {result.reused_count:,}. Judge cost: ${result.cost_usd:,.4f}."
        yield _format_conclusion(comparison)


def _format_column(accuracy: JudgeAccuracy) -> list[str]:
    fractions = accuracy.wrong_pass, accuracy.wrong_fail, accuracy.undecided, accuracy.accuracy
    kappa = "-" if accuracy.kappa is None else f"{accuracy.kappa:.2f}"
    return [format_percent(accuracy.agreement), kappa, *(f"{fraction:.1%}" for fraction in fractions)]


def _format_conclusion(comparison: JudgeComparison) -> str:
    gain = comparison.gain
    return (
        f"Gain in accuracy: {100 * gain.value:+.1f} points ({100 * gain.low:+.1f} to {100 * gain.high:+.1f}); "
        f"traces improved: {len(comparison.improved_trace_ids):,}, "
        f"regressed: {len(comparison.regressed_trace_ids):,}.\n{_CONCLUSIONS[comparison.outcome]}"
    )
