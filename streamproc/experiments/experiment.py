"""Runs, prices and resumes an experiment, for the command and the Python API."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from tqdm import tqdm

from streamproc.annotations.journaled_writer import JournaledWriter, open_journal
from streamproc.archive.archive import open_archive
from streamproc.batch.batch_evaluator import Forecast, StrPath, load_settings_with_overrides
from streamproc.batch.files import ParsedTrace
from streamproc.batch.store_writer import prepare_store
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import DecisionDict, UnjudgedReason
from streamproc.core.experiments import EXPERIMENT_PREFIX
from streamproc.core.limits import MAX_ID_BYTES
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.experiments.cases import parse_cases
from streamproc.experiments.checkpoint import Checkpoint
from streamproc.experiments.execution import Execution
from streamproc.experiments.results import ExperimentResult, read_result
from streamproc.experiments.run_archive import archive_runs
from streamproc.experiments.run_evaluator import RunEvaluator
from streamproc.experiments.run_traces import PlannedRun, build_run_trace, plan_runs
from streamproc.experiments.span_capture import CapturedSpans
from streamproc.experiments.suite_files import read_suite
from streamproc.experiments.target import CallResult, Target, TargetCaller
from streamproc.store import Store, open_store

MAX_CONCURRENCY = 1000
MAX_RUNS_PER_CASE = 100
_MAX_TIMEOUT_S = 86_400
_MAX_BLOCKED_S = 10
_PERMANENT_REASONS = {"no_context", "no_applicable_criterion", *get_args(UnjudgedReason)}
_ASSUMED_RESPONSE = "This sentence stands in for a part of the response. " * 16


@dataclass(frozen=True)
class Experiment:
    """One prompt version on one suite. The store, the quota and other settings come from the environment."""

    cases: StrPath | Iterable[Mapping[str, Any]]
    """A JSON Lines or CSV file, or the cases themselves."""
    prompt_version: str
    suite: str | None = None
    """By default the file's name without its extension. Required if `cases` is not a file."""
    runs: int = 1
    """Of each case."""
    concurrency: int = 16
    """The maximum number of target calls in flight. Judge calls are limited by the judge's quota."""
    timeout_s: float = 120
    application: str = ""
    """Selects the policy's rule."""
    gates_only: bool = False
    resume: bool = False
    """Reuse this version's recorded responses and verdicts."""
    judge: str | None = None
    policy: StrPath | None = None

    def __post_init__(self) -> None:
        for name, limit in (("runs", MAX_RUNS_PER_CASE), ("concurrency", MAX_CONCURRENCY)):
            if not 1 <= getattr(self, name) <= limit:
                raise StreamprocError(f"{name} must be in [1, {limit:,}], got {getattr(self, name)}")
        if not 0 < self.timeout_s <= _MAX_TIMEOUT_S:
            raise StreamprocError(f"the timeout must be in (0, {_MAX_TIMEOUT_S:,}] seconds, got {self.timeout_s:g}")
        if not isinstance(self.cases, str | os.PathLike):
            object.__setattr__(self, "cases", list(self.cases))  # an iterator could be read only once
        suite_limit = MAX_ID_BYTES - len(EXPERIMENT_PREFIX)
        for name, value, limit in (
            ("prompt_version", self.prompt_version, MAX_ID_BYTES),
            ("suite", self._get_suite_name(), suite_limit),
        ):
            if not (value.isprintable() and 0 < len(value.encode()) <= limit):
                raise StreamprocError(f"{name} must be printable text of 1 to {limit} bytes, got {value!r:.60}")

    def run(self, target: Target, *, baseline: str | None = None, tolerance: float = 0.02) -> ExperimentResult:
        """Call `target`, plain or async, with each case, and replace this version's stored runs.

        With `baseline`, a version that has run this suite, the result has a paired comparison. `tolerance` is the
        acceptable drop in pass rate, as a fraction. Blocks, also inside a running event loop.
        """
        if not callable(target):
            raise StreamprocError(f"the target must be a function, not {type(target).__name__}")
        runs, evaluator, checkpoint = self._prepare_runs()
        settings = evaluator.batch_evaluator.settings
        with closing(evaluator.batch_evaluator), open_store(settings.store) as store:
            prepare_store(store)  # before any call is paid for
            evaluator.batch_evaluator.pseudonymizer = store.erasures.pseudonymizer
            if baseline is not None:
                self._check_baseline(store, baseline, tolerance, evaluator.policy.id)
            with checkpoint.open_for_writing(truncate=not self.resume):
                remaining_runs = self._select_remaining_runs(runs, checkpoint, store, evaluator.policy.id)
                with (
                    closing(TargetCaller(target, self.timeout_s)) as caller,
                    _create_progress_bar(len(runs), len(runs) - len(remaining_runs)) as bar,
                ):
                    execution = Execution(caller, evaluator, checkpoint)
                    execution.execute_runs(remaining_runs, self.concurrency, bar.update, _print_drain_notice)
                if caller.blocked_s > _MAX_BLOCKED_S:
                    _print_blocking_notice(caller.blocked_s)
                decisions = [checkpoint.decisions[run.trace_id] for run in runs]
                with open_journal(settings) as journal:
                    self._replace_runs(store, JournaledWriter(store, journal), decisions, checkpoint.traces)
                if not any(map(self._needs_judge, decisions)):
                    checkpoint.path.unlink()
            return read_result(store, self._get_application(), decisions, baseline, tolerance, self.gates_only)

    def estimate(self) -> Forecast:
        """Return the judge's usage without calling it or the target. A response is assumed to have 200 tokens."""
        runs, evaluator, checkpoint = self._prepare_runs()
        with closing(evaluator.batch_evaluator), open_store(evaluator.batch_evaluator.settings.store) as store:
            traces = (
                parse_trace(body) if (body := checkpoint.traces.get(run.trace_id)) else _build_assumed_trace(run)
                for run in self._select_remaining_runs(runs, checkpoint, store, evaluator.policy.id)
            )
            return evaluator.batch_evaluator.forecast_usage(traces)

    def _get_suite_name(self) -> str:
        return self.suite or (Path(self.cases).stem if isinstance(self.cases, str | os.PathLike) else "")

    def _get_application(self) -> str:
        return EXPERIMENT_PREFIX + self._get_suite_name()

    def _prepare_runs(self) -> tuple[list[PlannedRun], RunEvaluator, Checkpoint]:
        if isinstance(self.cases, str | os.PathLike):
            cases = read_suite(Path(self.cases))
        else:
            cases = parse_cases(((f"cases[{index}]", case) for index, case in enumerate(self.cases)), "`cases`")
        settings, application = load_settings_with_overrides(self.judge, self.policy), self._get_application()
        return (
            plan_runs(cases, application, self.prompt_version, self.runs),
            RunEvaluator(settings, self.application, application, self.gates_only),
            Checkpoint(settings, application, self.prompt_version),
        )

    def _check_baseline(self, store: Store, baseline: str, tolerance: float, policy_id: str) -> None:
        if baseline == self.prompt_version:
            raise StreamprocError("the baseline and the prompt version are the same")
        if not 0 <= tolerance < 1:
            raise StreamprocError(f"tolerance must be in [0, 1), got {tolerance:g}")
        decisions = store.experiments.list_runs(self._get_application(), baseline)
        if not decisions:
            problem = f"has no runs in {store.settings.url}"
        elif any(decision["policy_id"] != policy_id for decision in decisions):
            problem = "ran under another policy or judge"
        elif not self.gates_only and any(decision["sample_rate"] < 1 for decision in decisions):
            problem = "ran with gates only"
        else:
            return
        raise StreamprocError(
            f"the baseline {baseline!r} of the suite {self._get_suite_name()!r} {problem}; "
            "run it first, with the same options"
        )

    def _select_remaining_runs(
        self, runs: list[PlannedRun], checkpoint: Checkpoint, store: Store, policy_id: str
    ) -> list[PlannedRun]:
        """Load into `checkpoint` what `resume` reuses, and return the runs that have no reusable decision."""
        if not self.resume:
            return runs
        checkpoint.load_records()
        if not (checkpoint.traces or checkpoint.decisions):  # otherwise the stored runs are from an older execution
            prepare_store(store)
            stored_decisions = store.experiments.list_runs(self._get_application(), self.prompt_version)
            checkpoint.add_decisions(stored_decisions)
        return [
            run
            for run in runs
            if not (decision := checkpoint.decisions.get(run.trace_id))
            or decision["policy_id"] != policy_id
            or self._needs_judge(decision)
        ]

    def _needs_judge(self, decision: DecisionDict) -> bool:
        is_unjudged = decision["overall_status"] == "UNJUDGED"
        return is_unjudged and not self.gates_only and _PERMANENT_REASONS.isdisjoint(decision["reasons"])

    def _replace_runs(
        self, store: Store, writer: JournaledWriter, decisions: list[DecisionDict], bodies: Mapping[str, bytes]
    ) -> None:
        """The index lists every stored run at every step, so that repeating an interrupted call completes it."""
        index_key = self._get_application(), self.prompt_version
        old_ids = set(store.experiments.list_trace_ids(*index_key))
        new_ids = {decision["trace_id"] for decision in decisions}
        histories = store.decisions.get_histories(old_ids & new_ids)
        changed = [decision for decision in decisions if decision not in histories.get(decision["trace_id"], ())]
        changed_ids = {decision["trace_id"] for decision in changed}
        if archive := open_archive(store):
            archive_runs(archive, changed, bodies, old_ids - new_ids)
        store.experiments.add_trace_ids(*index_key, changed_ids)
        writer.remove_traces(sorted((old_ids - new_ids) | (old_ids & changed_ids)))
        writer.save_decisions(changed)
        store.experiments.remove_trace_ids(*index_key, old_ids - new_ids)


def _build_assumed_trace(run: PlannedRun) -> ParsedTrace:
    case = {name: value for name, value in run.case.items() if name != "expected_tool_calls"}  # would fail the gate
    return build_run_trace(run._replace(case=case), CallResult(_ASSUMED_RESPONSE, None, 0, 0, CapturedSpans(0, [], [])))


def _create_progress_bar(total: int, initial: int) -> "tqdm[Any]":
    return tqdm(total=total, initial=initial, unit=" runs", leave=False, disable=None)  # None: only on a terminal


def _print_blocking_notice(blocked_s: float) -> None:
    message = f"the target blocked its event loop for {blocked_s:,.0f} s; a plain function would run concurrently"
    tqdm.write(message, sys.stderr)


def _print_drain_notice() -> None:
    tqdm.write("stopping after the calls in flight (Ctrl-C abandons them); --resume continues", sys.stderr)
