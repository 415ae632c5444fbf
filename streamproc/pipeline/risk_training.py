"""Runs `streamproc risk train` daily, in a child process: a thread would take the GIL from the worker's roles."""

import logging
import os
import subprocess
import sys
import tempfile
from typing import IO, NamedTuple

from streamproc.metrics.pipeline import RISK_TRAININGS
from streamproc.store import TRAINING_TIMEOUT_S, Store

CHECK_INTERVAL_S = 600
"""Also the delay of a worker's first check, so that a worker that keeps restarting starts no training."""

_NICE_VALUE = 10  # a tenth of a contended core

log = logging.getLogger(__name__)


class _Training(NamedTuple):
    attempt: int
    deadline_s: float
    process: "subprocess.Popen[bytes]"
    output: IO[bytes]


class TrainingScheduler:
    """Not thread-safe."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._training: _Training | None = None
        self._check_due_s = store.clock() + CHECK_INTERVAL_S

    def poll_training(self) -> None:
        """Start a training that is due, or record one that has ended. Never waits for the child."""
        now_s = self._store.clock()
        if training := self._training:
            if training.process.poll() is not None or now_s >= training.deadline_s:
                self._record_outcome(training)
                self.close()
        elif now_s >= self._check_due_s:
            self._check_due_s = now_s + CHECK_INTERVAL_S
            if (attempt := self._store.risk_models.claim_training()) is not None:
                self._start_training(attempt, now_s + TRAINING_TIMEOUT_S)

    def close(self) -> None:
        training, self._training = self._training, None
        if training:
            training.process.kill()
            training.process.wait()
            training.output.close()

    def _start_training(self, attempt: int, deadline_s: float) -> None:
        settings = self._store.settings
        overrides = {
            "STREAMPROC_STORE": settings.url,
            "STREAMPROC_ARCHIVE": settings.archive_url or "off",
            "STREAMPROC_RETENTION_DAYS": str(settings.retention_days),
            "OPENBLAS_NUM_THREADS": "1",
        }
        output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "streamproc", "risk", "train"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | overrides,
        )
        self._training = _Training(attempt, deadline_s, process, output)
        os.setpriority(os.PRIO_PROCESS, process.pid, _NICE_VALUE)

    def _record_outcome(self, training: _Training) -> None:
        exit_code = training.process.returncode  # None after a timeout
        training.output.seek(0)
        details = {"output": training.output.read().decode(errors="replace").strip(), "exit_code": exit_code}
        if exit_code == 0:
            self._store.risk_models.complete_training(training.attempt)
            log.info("trained the risk models", extra=details)
        else:
            log.warning("training the risk models failed or timed out, and will be retried", extra=details)
        RISK_TRAININGS.labels("completed" if exit_code == 0 else "failed").inc()
