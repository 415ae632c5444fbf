"""Amazon Bedrock's Converse API."""

import os
import re
from functools import cache
from typing import Any
from urllib.parse import quote

import orjson
from botocore.exceptions import BotoCoreError, ClientError, NoRegionError
from xxhash import xxh32_hexdigest

from streamproc.http.aws import SignedAwsClient
from streamproc.http.errors import TransportError
from streamproc.llm.chat import Completion, CompletionRequest, StopReason, ToolCall, ToolDefinition, parse_usage
from streamproc.llm.errors import ConfigurationError, InputTooLongError, ResponseLostError
from streamproc.llm.providers.bedrock_errors import classify_response, classify_signing_error
from streamproc.llm.providers.connection_errors import convert_transport_error
from streamproc.settings.judge import JudgeSettings

_SERVER_NAME = "Bedrock in AWS_REGION, or at AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
_RESPONSE_TOOL = "report"
_PROPERTY_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")  # Claude rejects a tool schema with any other
_CACHE_POINT = {"cachePoint": {"type": "default"}}
_HEADERS = {"Content-Type": "application/json"}
_STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "complete",
    "tool_use": "complete",
    "stop_sequence": "complete",
    "max_tokens": "truncated",
    "guardrail_intervened": "filtered",
    "content_filtered": "filtered",
}


class BedrockProvider:
    def __init__(self, settings: JudgeSettings) -> None:
        try:
            self._client = SignedAwsClient("bedrock-runtime", settings.aws_region, _SERVER_NAME, settings.timeout_s)
        except NoRegionError:
            raise ConfigurationError("Bedrock needs a region: set AWS_REGION, such as us-east-1") from None
        except (BotoCoreError, ValueError) as error:
            raise ConfigurationError(f"cannot create the Bedrock client: {error}") from None
        self._settings = settings
        api_key = os.environ.get("AWS_BEARER_TOKEN_BEDROCK")
        self._api_key_headers = _HEADERS | {"Authorization": f"Bearer {api_key}"} if api_key else None

    async def complete_chat(self, model: str, request: CompletionRequest) -> Completion:
        path, body = _build_path(model), orjson.dumps(_build_body(request))
        try:
            headers = self._api_key_headers or await self._client.sign_repeated_request(path, body, _HEADERS)
            response = await self._client.post_request(
                path, body, headers, self._settings.get_timeout_s(request.is_flex)
            )
        except TransportError as error:
            raise convert_transport_error(error) from None
        except (BotoCoreError, ClientError, OSError, RuntimeError) as error:
            raise classify_signing_error(error) from None
        if response.status != 200:
            raise classify_response(response, model, self._client.region)
        try:
            document = orjson.loads(response.data)
            if document["stopReason"] == "model_context_window_exceeded":
                raise InputTooLongError(f"the prompt exceeds the context window of {model}")
            return _parse_completion(document, request)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ResponseLostError("Bedrock returned a body that is not a Converse response") from None


@cache
def _build_path(model: str) -> str:
    return f"/model/{quote(model, safe='')}/converse"


def _build_body(request: CompletionRequest) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"text": request.user_message}]
    if request.shared_prefix:
        content[:0] = [{"text": request.shared_prefix}, *[_CACHE_POINT] * request.cache_shared_prefix]
    if request.use_prompt_cache:
        content.append(_CACHE_POINT)
    messages = [{"role": "user", "content": content}]
    for completion, results in request.tool_rounds:
        blocks = [{"toolResult": {"toolUseId": call.id, "content": [{"json": result}]}} for call, result in results]
        messages += [completion.wire_message, {"role": "user", "content": blocks}]
    body: dict[str, Any] = {
        "system": [{"text": request.instructions}],
        "messages": messages,
        "inferenceConfig": {"maxTokens": request.max_tokens},
    }
    if request.temperature is not None:
        body["inferenceConfig"]["temperature"] = request.temperature
    if request.effort:
        body["outputConfig"] = {"effort": request.effort}
    if request.is_flex:
        body["serviceTier"] = {"type": "flex"}
    if request.response_schema:
        tool = _format_tool(
            ToolDefinition(_RESPONSE_TOOL, "Report the result.", _replace_invalid_keys(request.response_schema))
        )
        body["toolConfig"] = {"tools": [tool], "toolChoice": {"tool": {"name": _RESPONSE_TOOL}}}
    elif request.tools:
        body["toolConfig"] = {"tools": [_format_tool(tool) for tool in request.tools]}
    return body


def _build_key_aliases(schema: dict[str, Any]) -> dict[str, str]:
    """Return a valid key for each top-level property whose own is invalid. A rubric's ids are such properties."""
    return {
        key: f"{re.sub(r'[^a-zA-Z0-9]+', '_', key)[:50]}-{xxh32_hexdigest(key.encode())}"
        for key in schema["properties"]
        if not _PROPERTY_KEY.fullmatch(key)
    }


def _replace_invalid_keys(schema: dict[str, Any]) -> dict[str, Any]:
    if not (aliases := _build_key_aliases(schema)):
        return schema
    properties = {
        aliases.get(key, key): value | {"description": f'The key "{key}".'} if key in aliases else value
        for key, value in schema["properties"].items()
    }
    return schema | {"properties": properties, "required": [aliases.get(key, key) for key in schema["required"]]}


def _restore_keys(content: object, schema: dict[str, Any] | None) -> object:
    if not (schema and isinstance(content, dict) and (aliases := _build_key_aliases(schema))):
        return content
    keys = {alias: key for key, alias in aliases.items()}
    return {keys.get(name, name): value for name, value in content.items()}


def _format_tool(tool: ToolDefinition) -> dict[str, Any]:
    return {"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.schema}}}


def _parse_completion(document: dict[str, Any], request: CompletionRequest) -> Completion:
    # A model may return a blank text block, which Bedrock rejects in a later request.
    blocks = [block for block in document["output"]["message"]["content"] if block.get("text", "-").strip()]
    tool_uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    stop_reason = _STOP_REASONS.get(document["stopReason"], "malformed")
    counts = document["usage"]
    cached_counts = counts.get("cacheReadInputTokens") or 0, counts.get("cacheWriteInputTokens") or 0
    usage = parse_usage(counts.get("inputTokens"), counts.get("outputTokens"), *cached_counts)
    message = {"role": "assistant", "content": blocks}
    is_flex = (document.get("serviceTier") or {}).get("type") == "flex"
    if tool_uses and not request.tools:  # a call of `_RESPONSE_TOOL`
        content = tool_uses[0]["input"]
        is_ambiguous = any(tool_use["input"] != content for tool_use in tool_uses[1:])
        content = _restore_keys(content, request.response_schema)
        return Completion(content, [], "malformed" if is_ambiguous else stop_reason, usage, message, is_flex)
    tool_calls = [ToolCall(tool_use["toolUseId"], tool_use["name"], tool_use["input"]) for tool_use in tool_uses]
    text = "\n".join(block["text"] for block in blocks if "text" in block)
    return Completion(text, tool_calls, stop_reason, usage, message, is_flex)
