"""The provider-independent chat interface, used by the evaluators and the analyst."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

_MAX_TOKENS = 10**8

StopReason = Literal["complete", "truncated", "malformed", "filtered", "input_truncated"]
"""`input_truncated`: the server dropped a part of the prompt, so the content must not be used."""


class ToolDefinition(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: object
    """Parsed JSON, or the model's string if that is not valid JSON."""


class Usage(NamedTuple):
    input_tokens: int = 0
    """Excludes tokens read from or written to the prompt cache."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Completion(NamedTuple):
    content: object
    """The text, or the parsed object if the provider returns one for a `response_schema`."""
    tool_calls: list[ToolCall]
    stop_reason: StopReason
    usage: Usage | None
    wire_message: dict[str, Any]
    """The assistant message in the provider's format, to be sent back in later requests."""
    is_flex: bool = False
    """Whether the server reports that the flex tier served the call."""


class ToolRound(NamedTuple):
    """A completion that called tools, and the result of each call."""

    completion: Completion
    results: Sequence[tuple[ToolCall, dict[str, Any]]]


class CompletionRequest(NamedTuple):
    instructions: str
    user_message: str
    max_tokens: int
    temperature: float | None = None
    response_schema: dict[str, Any] | None = None
    """Constrains the response; excludes `tools`. Nova accepts only `type`, `properties` and `required` at the root."""
    use_prompt_cache: bool = False
    tools: Sequence[ToolDefinition] = ()
    tool_rounds: Sequence[ToolRound] = ()
    """The conversation after `user_message`."""
    effort: str | None = None
    is_flex: bool = False
    shared_prefix: str = ""
    """Precedes `user_message`, and is the same in many requests."""
    cache_shared_prefix: bool = False


class Provider(Protocol):
    async def complete_chat(self, model: str, request: CompletionRequest) -> Completion:
        """Send `request` once. Must run on the I/O loop. Raises a `JudgeError`."""


def parse_usage(*token_counts: Any) -> Usage | None:
    """Return None unless every count is a plausible integer. The call is then charged its whole reservation."""
    is_valid = all(type(count) is int and 0 <= count < _MAX_TOKENS for count in token_counts)
    return Usage(*token_counts) if is_valid else None
