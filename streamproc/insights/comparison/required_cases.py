"""Required cases are known failures and no sample of traffic, so each must pass and none enters the estimate."""

from collections.abc import Sequence

from streamproc.core.contracts.records import DecisionDict
from streamproc.core.contribution import build_contribution, get_judge_status
from streamproc.core.experiments import REJECTED_RESPONSE
from streamproc.core.scores import get_scores
from streamproc.insights.comparison.results import Check, ComparisonOptions

_MAX_NAMED_CASES = 20


def get_run_version(run: DecisionDict, options: ComparisonOptions) -> str:
    return run["prompt_version"] if options.by == "prompt" else run["model_version"]


def find_required_case_ids(runs: Sequence[DecisionDict], options: ComparisonOptions) -> set[str]:
    """The candidate's suite says which cases are required."""
    return {
        run["run_group_id"]
        for run in runs
        if run.get("required") and get_run_version(run, options) == options.candidate
    }


def check_required_cases(runs: Sequence[DecisionDict], options: ComparisonOptions) -> Check:
    """`runs` are both versions' runs of the required cases."""
    statuses: dict[str, dict[str, set[str]]] = {options.baseline: {}, options.candidate: {}}
    for run in runs:
        statuses[get_run_version(run, options)].setdefault(run["run_group_id"], set()).add(_get_status(run, options))
    cases, version = statuses[options.candidate], repr(options.candidate)
    if failed_ids := [case_id for case_id in cases if "FAIL" in cases[case_id]]:
        detail = f"{version} fails {len(failed_ids):,} of {len(cases):,} required cases: {_format_ids(failed_ids)}."
        return Check(name="required-cases", outcome="NO-GO", detail=detail)
    if undecided_ids := [case_id for case_id in cases if cases[case_id] != {"PASS"}]:
        detail = (
            f"{version} has a REVIEW or UNJUDGED run of {len(undecided_ids):,} of {len(cases):,} required cases: "
            f"{_format_ids(undecided_ids)}; run the experiment again, or give those cases a `reference`."
        )
        return Check(name="required-cases", outcome="NOT_ENOUGH_DATA", detail=detail)
    candidate_runs = [run for run in runs if get_run_version(run, options) == options.candidate]
    if redacted_ids := {run["run_group_id"] for run in candidate_runs if run.get("depends_on_redacted_value")}:
        detail = (
            f"{len(redacted_ids):,} of {len(cases):,} required cases depend on a redacted value, so a wrong value "
            f"could pass: {_format_ids(list(redacted_ids))}; replace the placeholders in their `reference` and "
            "`rejected_response` with the values."
        )
        return Check(name="required-cases", outcome="NOT_ENOUGH_DATA", detail=detail)
    unverified_ids = {run["run_group_id"] for run in candidate_runs if _lacks_reference(run)}
    if unverified_ids and not options.gates_only:
        detail = (
            f"{version} was not scored against a `reference` in {len(unverified_ids):,} of {len(cases):,} required "
            f"cases, so a reworded `rejected_response` could pass: {_format_ids(list(unverified_ids))}; give those "
            "cases a `reference`, or delete `rejected_response` if the judge or a gate detects the failure without one."
        )
        return Check(name="required-cases", outcome="NOT_ENOUGH_DATA", detail=detail)
    fixed_count = sum("FAIL" in baseline_statuses for baseline_statuses in statuses[options.baseline].values())
    detail = (
        f"{version} passes {'the gates of ' if options.gates_only else ''}{len(cases):,} of {len(cases):,} required "
        f"cases, of which {options.baseline!r} failed {fixed_count:,}. They say nothing about other inputs."
    )
    return Check(name="required-cases", outcome="GO", detail=detail)


def _lacks_reference(run: DecisionDict) -> bool:
    """The judge never reads `rejected_response`, and may have passed it in live traffic."""
    has_rejected_response = any(gate["gate_name"] == REJECTED_RESPONSE for gate in run["gate_results"])
    return has_rejected_response and "correctness" not in get_scores(run)


def _get_status(run: DecisionDict, options: ComparisonOptions) -> str:
    if options.gates_only:
        return "PASS" if build_contribution(run).gates_passed else "FAIL"
    return get_judge_status(run) or run["overall_status"]


def _format_ids(case_ids: list[str]) -> str:
    omitted_count = len(case_ids) - _MAX_NAMED_CASES
    names = ", ".join(map(repr, sorted(case_ids)[:_MAX_NAMED_CASES]))
    return f"{names} and {omitted_count:,} more" if omitted_count > 0 else names
