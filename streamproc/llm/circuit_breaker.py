"""Pauses calls to a model on an outage or configuration error, until a probe succeeds. Confined to the I/O loop."""

import logging
import time

from streamproc.llm.errors import JudgeError
from streamproc.metrics.judge import PAUSED

_INITIAL_PROBE_INTERVAL_S = 1.0
_MAX_PROBE_INTERVAL_S = 15.0
_WARNING_INTERVAL_S = 30.0
_FAILURES_TO_OPEN = 5

_log = logging.getLogger(__name__)


class CircuitBreaker:
    def __init__(self, model: str) -> None:
        self.response_count = 0
        self.pause_reason: str | None = None
        """The message of the last configuration error, while calls are paused."""
        self.is_trace_failing = False
        """Whether the last response was to a probe without the trace, which shows that the model runs."""
        self._model = model
        self._failure_count = 0
        self._probing_request: object = None
        self._paused_at_s = self._next_probe_s = self._next_warning_s = 0.0
        PAUSED.labels(model).set(0)

    @property
    def is_open(self) -> bool:
        return self.pause_reason is not None or self._failure_count >= _FAILURES_TO_OPEN

    @property
    def is_outage(self) -> bool:
        """Whether a call without a response is presumed not to have run, and so not to be billed."""
        return self._failure_count >= _FAILURES_TO_OPEN and not self.is_trace_failing

    def can_call(self, request: object) -> bool:
        """During an outage, admit one `request` and its retries. After a configuration error, one per interval."""
        if not self.is_open:
            return True
        if self.pause_reason is None:
            self._probing_request = self._probing_request or request
            return self._probing_request is request
        if (now_s := time.monotonic()) < self._next_probe_s:
            return False
        self._next_probe_s = now_s + min(now_s - self._paused_at_s, _MAX_PROBE_INTERVAL_S)
        return True

    def end_request(self, request: object) -> None:
        if self._probing_request is request:
            self._probing_request = None

    def record_failure(self, error: JudgeError) -> None:
        """Count a failed call during which the model responded to no other."""
        self._failure_count += 1
        if self._failure_count == _FAILURES_TO_OPEN:
            _log.error("judging is paused: %s", error, extra={"model": self._model})
            PAUSED.labels(self._model).set(1)

    def record_response(self, has_trace: bool = True) -> None:
        was_open = self.is_open
        self.response_count += 1
        self.is_trace_failing = not has_trace
        self.pause_reason, self._failure_count, self._probing_request = None, 0, None
        if was_open:
            PAUSED.labels(self._model).set(0)
            _log.info("judging has resumed", extra={"model": self._model})

    def record_configuration_error(self, error: JudgeError) -> None:
        if self.pause_reason is None:
            _log.error("judging is paused: %s", error, extra={"model": self._model})
            self._paused_at_s = time.monotonic()
            self._next_probe_s = self._paused_at_s + _INITIAL_PROBE_INTERVAL_S
        self.pause_reason = str(error)
        PAUSED.labels(self._model).set(1)

    def log_outage(self, error: JudgeError) -> None:
        if time.monotonic() >= self._next_warning_s:
            self._next_warning_s = time.monotonic() + _WARNING_INTERVAL_S
            _log.warning("judge calls are waiting: %s", error, extra={"model": self._model})
