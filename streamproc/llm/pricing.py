"""The cost of a call, in dollars and in quota tokens."""

from collections.abc import Mapping

from streamproc.llm.chat import Usage
from streamproc.llm.limiter import Spend
from streamproc.policy.models import Price

# On-demand list prices. Nova's cache writes are listed as free, and counted here as plain input to be safe.
_NOVA_PRO = {"input": 0.8, "output": 3.2, "cache_read": 0.2}
_LIST_PRICES = {
    "bedrock:amazon.nova-pro-v1:0": _NOVA_PRO,
    "bedrock:us.amazon.nova-pro-v1:0": _NOVA_PRO,
    "bedrock:eu.amazon.nova-pro-v1:0": {"input": 1.05, "output": 4.2, "cache_read": 0.2625},
    "bedrock:us.amazon.nova-2-lite-v1:0": {"input": 0.33, "output": 2.75, "cache_read": 0.0825},
}
_CACHING_FAMILIES = ("amazon.nova", "anthropic.claude-haiku", "anthropic.claude-sonnet", "anthropic.claude-opus")
_CLAUDE_OUTPUT_QUOTA_RATE = 5
_CACHE_WRITE_PRICE_FACTOR = 1.25  # Claude, and GPT-5.6 and later
_FLEX_PRICE_FACTOR = 0.5

CACHEABLE_TOKENS = range(1000, 20_001)


def has_prompt_cache(model: str) -> bool:
    """Other Bedrock models reject a request with a cache point."""
    return model.startswith("bedrock:") and any(family in model for family in _CACHING_FAMILIES)


class Prices:
    def __init__(self, configured: Mapping[str, Price]) -> None:
        self._prices = {model: Price(**price) for model, price in _LIST_PRICES.items()} | dict(configured)

    def __contains__(self, model: str) -> bool:
        return model in self._prices

    def compute_spend(self, model: str, usage: Usage, is_flex: bool = False) -> Spend:
        """A model without a price costs 0."""
        rate = _CLAUDE_OUTPUT_QUOTA_RATE if model.startswith("bedrock:") and "claude" in model else 1
        tokens = usage.input_tokens + usage.cache_write_tokens + usage.output_tokens * rate
        if (price := self._prices.get(model)) is None:
            return Spend(tokens, 0)
        default_write_price = price.input * (1 if "amazon.nova" in model else _CACHE_WRITE_PRICE_FACTOR)
        cost_micro_usd = (
            usage.input_tokens * price.input
            + usage.output_tokens * price.output
            + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
            + usage.cache_write_tokens * (default_write_price if price.cache_write is None else price.cache_write)
        )
        return Spend(tokens, cost_micro_usd / 1e6 * (_FLEX_PRICE_FACTOR if is_flex else 1))
