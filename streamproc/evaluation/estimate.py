"""Estimates the calls, tokens and cost of judging a trace, without a call."""

from typing import Any, NamedTuple

from streamproc.evaluation.evaluators.claims import build_claims_prompt, split_claims
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.sample_collection import is_examples_cache_enabled, is_prompt_cache_enabled
from streamproc.evaluation.verdict import Sample
from streamproc.llm.chat import Usage
from streamproc.llm.pricing import CACHEABLE_TOKENS, Prices
from streamproc.policy.models import LOCAL, JudgeOptions

_EXPECTED_OUTPUT_FRACTION = 0.4  # an assumption: a few sentences of reasoning take some 200 of the 512 tokens allowed


class Estimate(NamedTuple):
    """Assumes that every response is valid, that the prompt cache hits, and that nothing stops early."""

    calls: int = 0
    input_tokens: int = 0
    """Includes cached tokens."""
    output_tokens: int = 0
    quota_tokens: int = 0
    """The tokens that count against the tokens-per-minute limit."""
    cost_usd: float = 0


def estimate_usage(options: JudgeOptions, prompt: Prompt[Sample], judge_input: JudgeInput, prices: Prices) -> Estimate:
    models = [model for model in options.models if model != LOCAL]

    def estimate_call(model: str, call_prompt: Prompt[Any]) -> tuple[int, int]:
        resolved = options.resolve_for_model(model)
        return (
            call_prompt.token_count + min(judge_input.token_count, resolved.max_input_tokens),
            int(call_prompt.get_output_limit(resolved.max_output_tokens) * _EXPECTED_OUTPUT_FRACTION),
        )

    usages, sample_count = [], options.samples
    for model in models:
        prompt_tokens, response_tokens = estimate_call(model, prompt)
        model_options, output_tokens = options.resolve_for_model(model), response_tokens * sample_count
        is_shared = is_examples_cache_enabled(model_options, model, prompt) and prompt.token_count in CACHEABLE_TOKENS
        shared_tokens = prompt.token_count if is_shared else 0
        own_tokens = prompt_tokens - shared_tokens
        if is_prompt_cache_enabled(model_options, model) and prompt_tokens in CACHEABLE_TOKENS:
            usage = Usage(0, output_tokens, prompt_tokens * sample_count - own_tokens, own_tokens)
        else:
            usage = Usage(own_tokens * sample_count, output_tokens, shared_tokens * sample_count)
        usages.append((model, usage))
    calls = len(models) * sample_count
    if options.claims and judge_input.sources:
        claims_prompt = build_claims_prompt(split_claims(judge_input.texts.get("response", "")))
        usages.append((models[0], Usage(*estimate_call(models[0], claims_prompt))))
        calls += 1
    spends = [
        prices.compute_spend(model, usage, options.resolve_for_model(model).service_tier == "flex")
        for model, usage in usages
    ]
    output_tokens = sum(usage.output_tokens for _, usage in usages)
    input_tokens = sum(sum(usage) for _, usage in usages) - output_tokens
    return Estimate(
        calls,
        input_tokens,
        output_tokens,
        sum(spend.tokens for spend in spends),
        sum(spend.cost_usd for spend in spends),
    )
