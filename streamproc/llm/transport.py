"""Sends one LLM request under a limiter's reservation, and records its usage and metrics."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from prometheus_client import Counter, Histogram

from streamproc.http.io_thread import run_in_daemon_thread
from streamproc.llm.cancellation import await_shielded, raise_if_cancelled
from streamproc.llm.chat import Completion, CompletionRequest, Provider, Usage
from streamproc.llm.circuit_breaker import CircuitBreaker
from streamproc.llm.errors import (
    ConfigurationError,
    JudgeError,
    JudgeUnavailableError,
    ModelFailedError,
    ResponseLostError,
    ThrottledError,
)
from streamproc.llm.limiter import Limiter, Reservation, Spend
from streamproc.llm.pricing import Prices
from streamproc.llm.providers.factory import create_provider
from streamproc.metrics import judge as metrics
from streamproc.settings.judge import JudgeSettings

_NO_SPEND = Spend(0, 0)
_INTERRUPTED = ResponseLostError("the call was cancelled or raised an unexpected exception")


@dataclass(slots=True)
class UsageAccumulator:
    """The usage of one job."""

    call_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    response_spends: list[Spend] = field(default_factory=list)
    """One entry for each call that returned a completion."""


class Transport:
    """Confined to the I/O loop."""

    def __init__(self, settings: JudgeSettings, prices: Prices, limiter: Limiter) -> None:
        self._settings = settings
        self._prices = prices
        self._limiter = limiter
        self._providers: dict[str, Provider] = {}
        self._provider_lock = asyncio.Lock()

    async def send_request(
        self,
        model: str,
        request: CompletionRequest,
        input_tokens: int,
        usage: UsageAccumulator,
        circuit_breaker: CircuitBreaker | None = None,
    ) -> Completion:
        """Raises a `JudgeError`, or what the limiter raises. Once sent, the request survives one cancellation."""
        raise_if_cancelled()
        service, _, model_id = model.partition(":")
        provider = self._providers.get(service) or await self._create_provider(service)
        max_usage = Usage(input_tokens, request.max_tokens)
        max_spend = Spend(input_tokens + request.max_tokens, self._prices.compute_spend(model, max_usage).cost_usd)
        reservation = Reservation(model, *max_spend, usage.call_count)
        model_metrics = _get_model_metrics(model)
        spend = max_spend
        call_error: JudgeError | None = _INTERRUPTED
        await self._limiter.acquire_reservation(reservation)
        response_count = circuit_breaker.response_count if circuit_breaker else 0
        try:
            usage.call_count += 1
            started_s = time.monotonic()
            completion = await await_shielded(provider.complete_chat(model_id, request))
            tokens = completion.usage or max_usage
            spend, call_error = self._prices.compute_spend(model, tokens, completion.is_flex), None
            usage.response_spends.append(spend)
            usage.input_tokens += tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens
            usage.output_tokens += tokens.output_tokens
            model_metrics.record_response(tokens, time.monotonic() - started_s)
            return completion
        except JudgeError as error:
            call_error = error
            if not isinstance(error, ResponseLostError | ModelFailedError):
                spend = _NO_SPEND
            is_unavailable = isinstance(error, JudgeUnavailableError) and not isinstance(error, ThrottledError)
            if is_unavailable and circuit_breaker and circuit_breaker.response_count == response_count:
                circuit_breaker.record_failure(error)
                if circuit_breaker.is_outage:
                    spend = _NO_SPEND
            metrics.CALLS.labels(model, error.kind).inc()
            # A provider caches the credentials that it found first, so a new one is needed to see renewed ones.
            if isinstance(error, ConfigurationError) and self._providers.get(service) is provider:
                del self._providers[service]
            raise
        finally:
            self._limiter.release_reservation(reservation, spend, call_error)
            usage.cost_usd += spend.cost_usd
            model_metrics.cost.inc(spend.cost_usd)

    async def _create_provider(self, service: str) -> Provider:
        async with self._provider_lock:
            if service not in self._providers:
                self._providers[service] = await run_in_daemon_thread(partial(create_provider, service, self._settings))
            return self._providers[service]


class _ModelMetrics(NamedTuple):
    """The labelled metrics of one model, cached to avoid label lookups."""

    responses: Counter
    duration: Histogram
    cost: Counter
    tokens: list[Counter]

    def record_response(self, usage: Usage, duration_s: float) -> None:
        self.responses.inc()
        self.duration.observe(duration_s)
        for counter, token_count in zip(self.tokens, usage, strict=True):
            if token_count:
                counter.inc(token_count)


@cache
def _get_model_metrics(model: str) -> _ModelMetrics:
    tokens = [metrics.TOKENS.labels(model, name.removesuffix("_tokens")) for name in Usage._fields]
    responses = metrics.CALLS.labels(model, "answered")
    return _ModelMetrics(responses, metrics.CALL_SECONDS.labels(model), metrics.COST.labels(model), tokens)
