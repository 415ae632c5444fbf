"""Retries an LLM request with exponential backoff, and pauses calls while the circuit breaker is open."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from streamproc.common.retry import RetryPolicy
from streamproc.llm.cancellation import raise_if_cancelled
from streamproc.llm.capabilities import ModelCapabilities
from streamproc.llm.chat import Completion, CompletionRequest
from streamproc.llm.circuit_breaker import CircuitBreaker
from streamproc.llm.errors import (
    CallFailedError,
    ConfigurationError,
    InputTooLongError,
    JudgeUnavailableError,
    ModelFailedError,
    RequestRejectedError,
    ThrottledError,
)
from streamproc.llm.limiter import EvaluationAbortedError, Limiter
from streamproc.llm.tokens import estimate_tokens
from streamproc.llm.transport import Transport, UsageAccumulator

JUDGE_ERROR = "judge_error"

_RETRY_POLICY = RetryPolicy(initial_delay_s=0.5, max_delay_s=30)
_PAUSE_POLL_S = 0.5
_FAILURES_BEFORE_PROBE = 3
_PROBE_INPUT = '{"response": "This is a test."}'
_MAX_EXPLANATION_CHARACTERS = 300


class _RetryLimits(NamedTuple):
    """The numbers of consecutive failures that end the retries."""

    unavailable: float
    throttled: float
    input_specific: int


_RETRY_FOREVER = _RetryLimits(inf, inf, 6)
_FAIL_FAST = _RetryLimits(4, 9, 2)  # the backoff after nine attempts exceeds the quota's one-minute window


class _InputSpecificError(CallFailedError):
    """The request failed, and the same request without the trace succeeded."""


class _OptionRejectedError(Exception):
    """The model rejects an option that its `ModelCapabilities` now omit."""


@dataclass(slots=True)
class _RetryState:
    """The failure counts of one request."""

    limits: _RetryLimits
    circuit_breaker: CircuitBreaker
    last_response_count: int
    failure_count: int = 0
    outage_failure_count: int = 0
    """Consecutive failures during which the model responded to no other request."""
    input_failure_count: int = 0

    def record_failure(self, error: BaseException) -> bool:
        """Return whether to retry."""
        if not isinstance(error, JudgeUnavailableError):
            return False
        response_count = self.circuit_breaker.response_count
        self.failure_count += 1
        self.outage_failure_count = self.outage_failure_count + 1 if response_count == self.last_response_count else 0
        self.input_failure_count = self.input_failure_count + 1 if isinstance(error, _InputSpecificError) else 0
        self.last_response_count = response_count
        outage_limit = self.limits.throttled if isinstance(error, ThrottledError) else self.limits.unavailable
        return self.input_failure_count < self.limits.input_specific and self.outage_failure_count < outage_limit


class RetryingClient:
    def __init__(self, transport: Transport, limiter: Limiter, models: Iterable[str], retry_forever: bool) -> None:
        self.circuit_breakers = {model: CircuitBreaker(model) for model in models}
        self.capabilities = {model: ModelCapabilities(model) for model in self.circuit_breakers}
        self._transport = transport
        self._limiter = limiter
        self._retry_forever = retry_forever
        self._limits = _RETRY_FOREVER if retry_forever else _FAIL_FAST

    async def send_request(
        self, model: str, request: CompletionRequest, input_tokens: int, usage: UsageAccumulator
    ) -> Completion:
        """Raises `EvaluationAbortedError` and input-specific errors; any `JudgeError` unless `retry_forever` is set."""
        circuit_breaker = self.circuit_breakers[model]
        state = _RetryState(self._limits, circuit_breaker, circuit_breaker.response_count)

        async def attempt_request() -> Completion:
            while True:
                while not circuit_breaker.can_call(state):
                    await self._sleep_unless_cancelled(_PAUSE_POLL_S)
                accepted_request = self.capabilities[model].omit_rejected_fields(request)
                try:
                    return await self._send_once(model, accepted_request, input_tokens, usage, state.failure_count)
                except _OptionRejectedError:
                    continue
                except ConfigurationError as error:
                    if not self._retry_forever:
                        raise
                    circuit_breaker.record_configuration_error(error)

        on_retry = circuit_breaker.log_outage if self._retry_forever else None
        try:
            return await _RETRY_POLICY.call_async(
                attempt_request, state.record_failure, on_retry, sleep=self._sleep_unless_cancelled
            )
        except _InputSpecificError:
            # A trace that always fails must not block its partition or abort a batch run.
            raise EvaluationAbortedError(JUDGE_ERROR) from None
        finally:
            circuit_breaker.end_request(state)

    async def _sleep_unless_cancelled(self, delay_s: float) -> None:
        raise_if_cancelled()
        await self._limiter.sleep(delay_s)

    async def _send_once(
        self, model: str, request: CompletionRequest, input_tokens: int, usage: UsageAccumulator, failure_count: int
    ) -> Completion:
        try:
            completion = await self._call_model(model, request, input_tokens, usage)
        except RequestRejectedError:
            await self._send_probe(model, request, usage)
            raise
        except CallFailedError as error:
            if failure_count < _FAILURES_BEFORE_PROBE:
                raise
            await self._send_probe(model, request, usage)
            raise _InputSpecificError(str(error)) from None
        except (ModelFailedError, InputTooLongError):
            self.circuit_breakers[model].record_response()
            raise
        self.circuit_breakers[model].record_response()
        return completion

    async def _send_probe(self, model: str, request: CompletionRequest, usage: UsageAccumulator) -> None:
        """Send `request` without the trace. Return if the trace caused the failure; otherwise raise its cause."""
        probe_request = request._replace(user_message=_PROBE_INPUT)
        try:
            await self._call_model(model, probe_request, estimate_tokens(request.instructions), usage)
        except ModelFailedError:
            pass
        except RequestRejectedError as error:
            if self.capabilities[model].record_rejection(request, error.explanation):
                raise _OptionRejectedError from None
            explanation = " ".join(error.explanation.split())[:_MAX_EXPLANATION_CHARACTERS]
            raise ConfigurationError(
                f"{error}: {explanation!r}. Check the model's name; if it rejects an option, set "
                "judge.temperature: null, judge.effort: null, judge.structured_output: false, "
                "judge.prompt_cache: false or judge.service_tier: default in the policy"
            ) from None
        except InputTooLongError as error:
            raise ConfigurationError(f"{error}: the rubric alone exceeds the model's context window") from None
        self.circuit_breakers[model].record_response(has_trace=False)

    async def _call_model(
        self, model: str, request: CompletionRequest, input_tokens: int, usage: UsageAccumulator
    ) -> Completion:
        # Without `retry_forever` an outage ends the run, and every request must reach its own retry limit.
        circuit_breaker = self.circuit_breakers[model] if self._retry_forever else None
        return await self._transport.send_request(model, request, input_tokens, usage, circuit_breaker)
