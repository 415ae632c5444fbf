"""Collects valid samples for one prompt from one model, within a bounded number of calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

from streamproc.core.reasoning import strip_reasoning
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.prompt import Prompt, SampleT
from streamproc.evaluation.protocol import EvaluationContext
from streamproc.evaluation.response_parser import InvalidResponseError
from streamproc.evaluation.verdict import get_min_sample_count
from streamproc.llm.chat import Completion, CompletionRequest
from streamproc.llm.errors import InputTooLongError, ModelFailedError, RequestRejectedError
from streamproc.llm.limiter import EvaluationAbortedError
from streamproc.llm.pricing import has_prompt_cache
from streamproc.metrics.judge import INVALID_RESPONSES
from streamproc.policy.models import JudgeOptions

_EXTRA_ATTEMPTS = 2
_MIN_INPUT_TOKENS = 256
_REASONING_TOKEN_LIMITS = (4096, 16_384)


@dataclass
class SampleSet(Generic[SampleT]):
    judge_input: JudgeInput
    """The input of the last request, after truncation."""
    samples: list[SampleT] = field(default_factory=list)
    failure_reason: str = "judge_reply_invalid"
    """The reason code to report if there are too few samples."""


def is_prompt_cache_enabled(options: JudgeOptions, model: str) -> bool:
    return options.prompt_cache and options.samples > 1 and has_prompt_cache(model)


def is_examples_cache_enabled(options: JudgeOptions, model: str, prompt: Prompt[SampleT]) -> bool:
    return bool(prompt.examples) and options.prompt_cache and has_prompt_cache(model)


def build_single_sample_options(options: JudgeOptions) -> JudgeOptions:
    """Return `options` with one sample at temperature 0, for the model's most likely response."""
    model_options = {
        model: overrides.model_copy(update={"temperature": 0})
        if "temperature" in overrides.model_fields_set and overrides.temperature
        else overrides
        for model, overrides in options.model_options.items()
    }
    temperature = None if options.temperature is None else 0
    return options.model_copy(update={"samples": 1, "temperature": temperature, "model_options": model_options})


def _is_truncated_in_reasoning(completion: Completion, max_tokens: int) -> bool:
    """A reasoning model spends output tokens before its answer starts, whether or not the reasoning is returned."""
    content = completion.content or ""
    has_no_answer = isinstance(content, str) and not strip_reasoning(content).strip()
    output_tokens = completion.usage.output_tokens if completion.usage else max_tokens
    return completion.stop_reason == "truncated" and has_no_answer and 2 * output_tokens > max_tokens


async def collect_samples(
    context: EvaluationContext,
    model: str,
    options: JudgeOptions,
    prompt: Prompt[SampleT],
    judge_input: JudgeInput,
    can_stop_early: Callable[[list[SampleT]], bool] | None = None,
) -> SampleSet[SampleT]:
    """Calls are sequential, because the prompt cache is readable only after the first response."""
    options, capabilities = options.resolve_for_model(model), context.client.capabilities[model]
    initial_max_tokens = max(prompt.get_output_limit(options.max_output_tokens), capabilities.min_output_tokens)
    result: SampleSet[SampleT] = SampleSet(judge_input.truncate_to_tokens(options.max_input_tokens))
    samples, max_tokens = result.samples, initial_max_tokens
    remaining_attempts = options.samples + _EXTRA_ATTEMPTS
    use_prompt_cache = is_prompt_cache_enabled(options, model)
    while len(samples) < options.samples and not (can_stop_early and can_stop_early(samples)):
        if not remaining_attempts or len(samples) + remaining_attempts < get_min_sample_count(options.samples):
            break
        request = CompletionRequest(
            prompt.instructions,
            result.judge_input.serialized.decode(),
            max_tokens,
            options.temperature,
            prompt.schema if options.structured_output else None,
            use_prompt_cache,
            effort=options.effort,
            is_flex=options.service_tier == "flex",
            shared_prefix=prompt.examples,
            cache_shared_prefix=is_examples_cache_enabled(options, model, prompt),
        )
        input_tokens = prompt.token_count + result.judge_input.token_count
        try:
            completion = await context.client.send_request(model, request, input_tokens, context.usage)
            if completion.stop_reason == "input_truncated":
                raise InputTooLongError(f"{model} read only a part of the prompt")
            if _is_truncated_in_reasoning(completion, max_tokens) and max_tokens < _REASONING_TOKEN_LIMITS[-1]:
                capabilities.min_output_tokens = _REASONING_TOKEN_LIMITS[0]
                max_tokens = next(limit for limit in _REASONING_TOKEN_LIMITS if limit > max_tokens)
                continue
            if completion.stop_reason != "complete":
                raise InvalidResponseError(f"judge_reply_{completion.stop_reason}")
            samples.append(prompt.parse_response(completion.content, result.judge_input))
        except (InvalidResponseError, ModelFailedError) as error:
            result.failure_reason = error.reason if isinstance(error, InvalidResponseError) else "judge_reply_malformed"
            context.invalid_response_count += 1
            INVALID_RESPONSES.labels(model, result.failure_reason).inc()
            if result.failure_reason == "judge_reply_truncated" and max_tokens > initial_max_tokens:
                break
            # A tool call that exceeds `max_tokens` is reported as malformed.
            if result.failure_reason in ("judge_reply_truncated", "judge_reply_malformed"):
                max_tokens = max(max_tokens, 2 * initial_max_tokens)
        except InputTooLongError:
            result.failure_reason = "input_too_long"
            shorter_input = judge_input.truncate_to_tokens(max(result.judge_input.token_count // 2, _MIN_INPUT_TOKENS))
            if shorter_input.token_count >= result.judge_input.token_count:
                break
            result.judge_input = shorter_input
            continue
        except (EvaluationAbortedError, RequestRejectedError) as error:
            result.failure_reason = (
                error.reason if isinstance(error, EvaluationAbortedError) else "judge_rejected_input"
            )
            break
        remaining_attempts -= 1
    return result
