"""The result of an experiment: each case's runs, and the comparison with a baseline."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from streamproc.core.contracts.records import STATUSES, DecisionDict, Status
from streamproc.core.contribution import get_judge_status
from streamproc.store import Store

if TYPE_CHECKING:
    from streamproc.insights.comparison.results import Comparison


class CaseRun(NamedTuple):
    """Its texts are redacted and truncated, as a decision's excerpt is."""

    case_id: str
    trace_id: str
    status: Status
    """Before any review, as in a comparison. With `gates_only`, PASS means that the gates passed."""
    question: str
    response: str
    reasons: list[str]
    explanations: list[str]
    """The run's error, the evidence of each failed gate, and the judge's reasoning."""


class ExperimentResult(NamedTuple):
    application: str
    """`experiment:SUITE`, which selects these runs in queries."""
    prompt_version: str
    runs: list[CaseRun]
    baseline_runs: list[CaseRun]
    comparison: "Comparison | None"
    judge_cost_usd: float

    @property
    def timeout_count(self) -> int:
        return sum(text.startswith("TimeoutError") for run in self.runs for text in run.explanations)

    @property
    def failures(self) -> list[CaseRun]:
        """The runs whose status is not PASS."""
        return [run for run in self.runs if run.status != "PASS"]

    def format_counts(self) -> str:
        counts = Counter(run.status for run in self.runs)
        return ", ".join(f"{counts[status]:,} {status}" for status in STATUSES)

    def render_markdown(self) -> str:
        from streamproc.experiments.report import render_report

        return render_report(self)


def read_result(
    store: Store,
    application: str,
    decisions: list[DecisionDict],
    baseline: str | None,
    tolerance: float,
    gates_only: bool,
) -> ExperimentResult:
    """`decisions` are the stored runs of the candidate, and must not be empty."""
    prompt_version, comparison, baseline_decisions = decisions[0]["prompt_version"], None, []
    if baseline is not None:
        from streamproc.insights import Scope, compare

        scope = Scope(application=application)
        comparison = compare(
            store, baseline, prompt_version, scope, paired=True, tolerance=tolerance, gates_only=gates_only
        )
        baseline_decisions = store.experiments.list_runs(application, baseline)
    return ExperimentResult(
        application,
        prompt_version,
        _build_runs(decisions, gates_only),
        _build_runs(baseline_decisions, gates_only),
        comparison,
        sum(result["judge"].get("cost_usd", 0) for decision in decisions if (result := decision.get("judge_result"))),
    )


def _build_runs(decisions: Iterable[DecisionDict], gates_only: bool) -> list[CaseRun]:
    return [_build_run(decision, gates_only) for decision in decisions]


def _build_run(decision: DecisionDict, gates_only: bool) -> CaseRun:
    excerpt = decision.get("excerpt") or {"question": "", "response": "", "context": []}  # absent once erased
    failed_gates = [gate for gate in decision["gate_results"] if not gate["passed"]]
    status, reasons = get_judge_status(decision) or decision["overall_status"], decision["reasons"]
    explanations = list(excerpt["context"]) if failed_gates else []
    explanations += [f"{gate['gate_name']}: {gate['evidence']}" for gate in failed_gates]
    if gates_only and not failed_gates:
        status, reasons = "PASS", []
    elif result := decision.get("judge_result"):
        explanations += dict.fromkeys(sample["reasoning"] for sample in result["iterations"])
    return CaseRun(
        case_id=decision["run_group_id"],
        trace_id=decision["trace_id"],
        status=status,
        question=excerpt["question"],
        response=excerpt["response"],
        reasons=reasons,
        explanations=explanations,
    )
