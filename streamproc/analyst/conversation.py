"""A blocking, tool-calling conversation over the chat interface in `llm`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamproc.analyst.tool import Json, Tool
from streamproc.http.io_thread import get_io_thread
from streamproc.llm.chat import Completion, CompletionRequest, ToolCall, ToolDefinition, ToolRound
from streamproc.llm.errors import InputTooLongError
from streamproc.llm.providers.factory import create_provider
from streamproc.settings.judge import JudgeSettings

_MAX_TOKENS = 2000


class InitialPrompt(NamedTuple):
    instructions: str
    question: str
    tools: Sequence[Tool[Any]]


class Turn(NamedTuple):
    text: str
    calls: list[ToolCall]
    is_truncated: bool


class Conversation:
    def __init__(self, model: str, settings: JudgeSettings, prompt: InitialPrompt) -> None:
        service, _, self._model_id = model.partition(":")
        self._provider = create_provider(service, settings)
        tools = [ToolDefinition(tool.name, tool.description, tool.schema) for tool in prompt.tools]
        self._request = CompletionRequest(prompt.instructions, prompt.question, _MAX_TOKENS, tools=tools)
        self._last_completion: Completion | None = None

    def request_turn(self) -> Turn:
        """Return the model's next turn. It can be retried after a `JudgeError`."""
        completion = get_io_thread().run_coroutine(self._provider.complete_chat(self._model_id, self._request))
        if completion.stop_reason == "input_truncated":
            raise InputTooLongError(
                "the conversation exceeds the model's context window; for Ollama, raise OLLAMA_CONTEXT_LENGTH"
            )
        self._last_completion = completion
        text = completion.content if isinstance(completion.content, str) else ""
        return Turn(text, completion.tool_calls, completion.stop_reason == "truncated")

    def add_tool_results(self, results: Sequence[tuple[ToolCall, Json]]) -> None:
        """`results` must cover every call of the last turn."""
        assert self._last_completion
        tool_rounds = [*self._request.tool_rounds, ToolRound(self._last_completion, results)]
        self._request = self._request._replace(tool_rounds=tool_rounds)
