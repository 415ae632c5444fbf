"""Runs the target and the judge concurrently, and records each result in the checkpoint as it arrives."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from streamproc.batch.files import ParsedTrace
from streamproc.core.contracts.records import DecisionDict, TraceDict
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.experiments.cases import Case
from streamproc.experiments.checkpoint import Checkpoint
from streamproc.experiments.run_evaluator import RunEvaluator
from streamproc.experiments.run_traces import PlannedRun, build_run_trace
from streamproc.experiments.target import TargetCaller

_SIGNAL_POLL_INTERVAL_S = 0.2  # a signal that another thread receives does not interrupt this thread's wait


class Execution:
    """Worker threads call the target, and do not wait for the judge. Their events run in the calling thread."""

    def __init__(self, caller: TargetCaller, evaluator: RunEvaluator, checkpoint: Checkpoint) -> None:
        self._caller = caller
        self._evaluator = evaluator
        self._checkpoint = checkpoint
        self._queued_runs: deque[PlannedRun] = deque()
        self._events: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._workers: list[threading.Thread] = []
        self._pending_futures: set[Future[DecisionDict]] = set()
        self._is_draining = False
        self._on_decision: Callable[[], object] = lambda: None

    def execute_runs(
        self,
        runs: list[PlannedRun],
        concurrency: int,
        on_decision: Callable[[], object],
        on_drain: Callable[[], object],
    ) -> None:
        """After an error or a `KeyboardInterrupt`, waits for the calls in flight, which are billed, and re-raises."""
        self._on_decision = on_decision
        self._queued_runs.extend(runs)
        self._workers = [threading.Thread(target=self._run_worker, daemon=True) for _ in runs[:concurrency]]
        try:
            for worker in self._workers:
                worker.start()
            self._process_events()
        except BaseException:
            self._is_draining = True
            self._queued_runs.clear()
            on_drain()
            self._evaluator.batch_evaluator.begin_drain()
            self._process_events()
            raise

    def _process_events(self) -> None:
        while self._pending_futures or any(worker.is_alive() for worker in self._workers) or not self._events.empty():
            try:
                event = self._events.get(timeout=_SIGNAL_POLL_INTERVAL_S)
            except Empty:
                self._pending_futures -= self._find_lost_futures()
                continue
            try:
                event()
            except Exception:
                if not self._is_draining:  # the first error is the one to report
                    raise

    def _find_lost_futures(self) -> set[Future[DecisionDict]]:
        """An interrupt can discard an event between its retrieval and its call."""
        return {future for future in self._pending_futures if future.done()} if self._is_draining else set()

    def _run_worker(self) -> None:
        try:
            while run := self._pop_run():
                if body := self._checkpoint.traces.get(run.trace_id):
                    parsed_trace = parse_trace(body)
                else:
                    parsed_trace = build_run_trace(run, self._caller.call_target(run.case))
                    self._checkpoint.add_trace(run.trace_id, parsed_trace[2])
                self._events.put(partial(self._submit_trace, parsed_trace, run.case))
        except Exception as error:
            self._events.put(partial(_raise_error, error))
        self._events.put(threading.current_thread().join)

    def _pop_run(self) -> PlannedRun | None:
        with suppress(IndexError):
            return self._queued_runs.popleft()
        return None

    def _submit_trace(self, parsed_trace: ParsedTrace, case: Case) -> None:
        if not self._is_draining:
            future = self._evaluator.submit_trace(parsed_trace, case)
            future.add_done_callback(partial(self._record_decision, parsed_trace[0]))
            self._pending_futures.add(future)

    def _record_decision(self, trace: TraceDict, future: Future[DecisionDict]) -> None:
        """Runs in the judge's thread, where no `KeyboardInterrupt` can discard a billed decision."""
        try:
            if not (future.cancelled() or future.exception()):
                self._checkpoint.add_decisions([self._evaluator.add_excerpt(future.result(), trace)])
        except Exception as error:
            self._events.put(partial(_raise_error, error))
        self._events.put(partial(self._finish_run, future))

    def _finish_run(self, future: Future[DecisionDict]) -> None:
        self._pending_futures.discard(future)
        if not future.cancelled():
            future.result()  # raises the judge's error
            self._on_decision()


def _raise_error(error: Exception) -> None:
    raise error
