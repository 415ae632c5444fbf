"""Selects the cases that an experiment's report shows."""

from collections import defaultdict
from typing import NamedTuple

from streamproc.experiments.results import CaseRun, ExperimentResult

_STATUS_ORDER = ("FAIL", "REVIEW", "UNJUDGED", "PASS")


class CaseSide(NamedTuple):
    version: str
    run: CaseRun
    """Of several runs, the one that illustrates the change."""
    passed_count: int
    run_count: int


class CaseChange(NamedTuple):
    case_id: str
    question: str
    sides: list[CaseSide]
    """The baseline, if it ran the case, then the candidate."""


def group_case_changes(result: ExperimentResult) -> dict[str, list[CaseChange]]:
    """Return the cases that regressed, do not pass or improved, by section title. No section is empty."""
    sections: dict[str, list[CaseChange]] = {"Regressed": [], "Not passing": [], "Improved": []}
    baseline_version = result.comparison.baseline.version if result.comparison else ""
    baseline_runs = _group_by_case(result.baseline_runs)
    for case_id, runs in _group_by_case(result.runs).items():
        earlier_runs = baseline_runs.get(case_id, [])
        before, after = _compute_pass_share(earlier_runs), _compute_pass_share(runs)
        if before is not None and after is not None and before != after:
            title = "Regressed" if after < before else "Improved"
        elif any(run.status != "PASS" for run in runs):
            title = "Not passing"
        else:
            continue
        sides = [_build_side(baseline_version, earlier_runs, show_best=title == "Regressed")] if earlier_runs else []
        sides.append(_build_side(result.prompt_version, runs, show_best=title == "Improved"))
        sections[title].append(CaseChange(case_id, runs[0].question, sides))
    return {title: changes for title, changes in sections.items() if changes}


def _group_by_case(runs: list[CaseRun]) -> dict[str, list[CaseRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.case_id].append(run)
    return groups


def _compute_pass_share(runs: list[CaseRun]) -> float | None:
    outcomes = [run.status == "PASS" for run in runs if run.status != "UNJUDGED"]
    return sum(outcomes) / len(outcomes) if outcomes else None


def _build_side(version: str, runs: list[CaseRun], show_best: bool) -> CaseSide:
    run = (max if show_best else min)(runs, key=lambda run: _STATUS_ORDER.index(run.status))
    return CaseSide(version, run, sum(run.status == "PASS" for run in runs), len(runs))
