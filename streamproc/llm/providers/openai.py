"""The OpenAI chat completions API, as served by OpenAI, vLLM, Ollama or llama.cpp."""

import logging
import re
from typing import Any

import orjson

from streamproc.http.async_client import AsyncHttpClient, Response
from streamproc.http.errors import TransportError, parse_retry_after
from streamproc.llm.chat import Completion, CompletionRequest, StopReason, ToolCall, Usage, parse_usage
from streamproc.llm.errors import (
    CallFailedError,
    ConfigurationError,
    InputTooLongError,
    JudgeError,
    JudgeUnavailableError,
    RequestRejectedError,
    ResponseLostError,
    ThrottledError,
)
from streamproc.llm.providers.connection_errors import convert_transport_error
from streamproc.llm.tokens import is_prompt_truncated
from streamproc.settings.judge import JudgeSettings

_TOO_LONG = re.compile(r"(?i)context[_ ](?:length|size|window)|too long|maximum model length")
_USE_NEW_KEY = re.compile(rb"(?i)use\W{1,4}max_completion_tokens")
_STOP_REASONS: dict[str, StopReason] = {"length": "truncated", "content_filter": "filtered"}
_SERVER_NAME = "the server at OPENAI_BASE_URL"

log = logging.getLogger(__name__)


class OpenAIProvider:
    def __init__(self, settings: JudgeSettings) -> None:
        url = settings.openai_base_url.rstrip("/") + "/chat/completions"
        try:
            self._client = AsyncHttpClient(url, _SERVER_NAME, settings.timeout_s)
        except TransportError as error:
            raise convert_transport_error(error) from None
        # OpenAI's newer models reject `max_tokens`, and Ollama accepts only that name.
        self._max_tokens_key = "max_completion_tokens" if url.startswith("https://api.openai.com/") else "max_tokens"
        self._max_tokens_keys_by_model: dict[str, str] = {}
        self._models_without_tool_reasoning: set[str] = set()
        self._settings = settings
        self._headers = {"Content-Type": "application/json"}
        self._api_key = settings.openai_api_key.get_secret_value().strip() if settings.openai_api_key else ""
        if self._api_key:
            self._headers["Authorization"] = f"Bearer {self._api_key}"

    async def complete_chat(self, model: str, request: CompletionRequest) -> Completion:
        max_tokens_key = self._max_tokens_keys_by_model.get(model, self._max_tokens_key)
        if request.tools and model in self._models_without_tool_reasoning:
            request = request._replace(effort="none")
        fields = _build_body(model, request, max_tokens_key)
        try:
            response = await self._client.post_request(
                orjson.dumps(fields), self._headers, self._settings.get_timeout_s(request.is_flex)
            )
        except TransportError as error:
            raise convert_transport_error(error) from None
        if response.status == 400 and max_tokens_key == "max_tokens" and _USE_NEW_KEY.search(response.data[:2000]):
            self._max_tokens_keys_by_model[model] = "max_completion_tokens"  # such a model behind Azure or a proxy
            return await self.complete_chat(model, request)
        if response.status == 400 and request.tools and not request.effort and b"reasoning_effort" in response.data:
            self._models_without_tool_reasoning.add(model)  # GPT-5.6 and later, on chat completions
            return await self.complete_chat(model, request)
        if response.status != 200:
            raise _classify_response(response, model, self._api_key)
        try:
            document = dict(orjson.loads(response.data))
        except (TypeError, ValueError):
            raise ConfigurationError(f"{_SERVER_NAME} did not return JSON: the URL usually ends in /v1") from None
        try:
            completion = _parse_completion(document, request)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ResponseLostError(f"the response of {_SERVER_NAME} is not a chat completion") from None
        if (usage := completion.usage) and is_prompt_truncated(
            "\n".join(str(message["content"]) for message in fields["messages"]).encode(),
            sum(usage) - usage.output_tokens,
        ):
            log.warning(
                "the server truncated a prompt; for Ollama, raise OLLAMA_CONTEXT_LENGTH", extra={"model": model}
            )
            return completion._replace(stop_reason="input_truncated")
        return completion


def _build_body(model: str, request: CompletionRequest, max_tokens_key: str) -> dict[str, Any]:
    user_message = request.shared_prefix + request.user_message
    messages = [{"role": "system", "content": request.instructions}, {"role": "user", "content": user_message}]
    for completion, results in request.tool_rounds:
        messages.append(completion.wire_message)
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": orjson.dumps(result).decode()}
            for call, result in results
        ]
    body: dict[str, Any] = {"model": model, "messages": messages, max_tokens_key: request.max_tokens}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.effort:
        body["reasoning_effort"] = request.effort
    if request.is_flex:
        body["service_tier"] = "flex"
    if request.response_schema:
        json_schema = {"name": "report", "schema": request.response_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    elif request.tools:
        body["tools"] = [
            {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
            for name, description, schema in request.tools
        ]
    return body


def _parse_completion(document: dict[str, Any], request: CompletionRequest) -> Completion:
    choice = document["choices"][0]
    content = choice["message"].get("content") or ""
    wire_calls = (choice["message"].get("tool_calls") or []) if request.tools else []
    tool_calls = [
        ToolCall(call["id"], call["function"]["name"], _parse_arguments(call["function"]["arguments"]))
        for call in wire_calls
    ]
    stop_reason = _STOP_REASONS.get(choice.get("finish_reason"), "complete")
    message = {"role": "assistant", "content": content, "tool_calls": wire_calls}
    usage = _parse_token_counts(document.get("usage"))
    return Completion(content, tool_calls, stop_reason, usage, message, document.get("service_tier") == "flex")


def _parse_arguments(arguments: str) -> object:
    """Invalid JSON is returned unchanged, so that the tool can report the error to the model."""
    try:
        return orjson.loads(arguments or "{}")
    except orjson.JSONDecodeError:
        return arguments


def _parse_token_counts(counts: dict[str, Any] | None) -> Usage | None:
    if not counts or counts.get("prompt_tokens") is None:
        return None
    details = counts.get("prompt_tokens_details") or {}
    cache_counts = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return parse_usage(counts["prompt_tokens"] - sum(cache_counts), counts.get("completion_tokens"), *cache_counts)


def _classify_response(response: Response, model: str, api_key: str) -> JudgeError:
    status, text = response.status, response.data[:2000].decode(errors="replace")
    summary = f"{_SERVER_NAME} returned HTTP {status} for {model}"
    if status == 402 or "insufficient_quota" in text:
        return ConfigurationError(f"{summary}: the account has no remaining credit")
    if status == 429:
        return ThrottledError(summary, parse_retry_after(response.headers.get("retry-after")))
    if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(text)):
        return InputTooLongError(summary)
    if status in (400, 422):
        return RequestRejectedError(summary, text.replace(api_key, "[key]") if api_key else text)
    if status in (502, 503):
        return JudgeUnavailableError(summary)
    if status in (408, 409) or status >= 500:
        return ResponseLostError(summary) if status in (408, 504) else CallFailedError(summary)
    if status in (401, 403):
        return ConfigurationError(f"{summary}: check OPENAI_API_KEY")
    return ConfigurationError(f"{summary}: check the model's name, and that the URL ends in /v1")
