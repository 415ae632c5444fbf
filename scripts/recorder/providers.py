"""A scripted reply in each provider's wire format, whole or streamed."""

import json
import re
import struct
import uuid
import zlib
from collections.abc import Iterable
from typing import Any

from scripts.recorder.scenarios import Reply
from tests.support.loopback_server import Response

Json = dict[str, Any]
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
TOTAL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS


def generate_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def split_text(text: str) -> list[str]:
    return re.findall(r".{1,16}", text, re.DOTALL)


def resolve_reply(reply: Reply, tools: Iterable[Json]) -> Reply:
    """Fit `reply` to the offered tools, whose names a framework may have prefixed."""
    if reply.structured is None:
        names = {tool["name"].rpartition("-")[2]: tool["name"] for tool in tools}
        return Reply(reply.text, [(names[name], arguments) for name, arguments in reply.tool_calls])
    for tool in tools:
        if all(f'"{key}"' in json.dumps(tool) for key in reply.structured):
            return Reply(tool_calls=[(tool["name"], reply.structured)])
    return Reply(json.dumps(reply.structured, ensure_ascii=False))


def encode_server_sent_events(events: Iterable[Json]) -> Response:
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Response(200, body.encode(), (("Content-Type", "text/event-stream"),))


def encode_aws_event(event_type: str, payload: Json) -> bytes:
    fields = {":event-type": event_type, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()  # 7: string
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def encode_error(reply: Reply) -> Response:
    """One body that every provider's client reads."""
    status, aws_type = (503, "ServiceUnavailableException") if reply.is_retryable else (400, "ValidationException")
    body = {"error": {"message": reply.error, "type": "error", "code": str(status)}, "message": reply.error}
    return Response(status, body, (("X-Amzn-ErrorType", aws_type),))


def encode_chat_completion(reply: Reply, request: Json, path: str) -> Response:
    reply = resolve_reply(reply, (tool["function"] for tool in request.get("tools") or ()))
    calls = [
        {"id": generate_id("call"), "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in reply.tool_calls
    ]
    common = {"id": generate_id("chatcmpl"), "created": 1, "model": request["model"]}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": TOTAL_TOKENS}
    finish = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not request.get("stream"):
        message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
        choices = [finish | {"message": message}]
        return Response(200, common | {"object": "chat.completion", "choices": choices, "usage": usage})
    deltas: list[Json] = [{"role": "assistant"}, *({"content": text} for text in split_text(reply.text))]
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [finish | {"delta": {}}]}, {"choices": [], "usage": usage}]
    return encode_server_sent_events(common | {"object": "chat.completion.chunk"} | chunk for chunk in chunks)


def encode_openai_response(reply: Reply, request: Json, path: str) -> Response:
    reply = resolve_reply(reply, request.get("tools") or ())
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    items: list[Json] = [{"type": "message", "role": "assistant", "content": content}] if reply.text else []
    items += [
        {"type": "function_call", "call_id": generate_id("call"), "name": name, "arguments": json.dumps(arguments)}
        for name, arguments in reply.tool_calls
    ]
    items = [item | {"id": generate_id("item"), "status": "completed"} for item in items]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": TOTAL_TOKENS}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    response = {"id": generate_id("resp"), "object": "response", "created_at": 1, "status": "completed"}
    response |= {"output": items, "usage": usage, "parallel_tool_calls": True, "tool_choice": "auto"}
    response |= {key: request[key] for key in ("model", "instructions", "tools") if key in request}
    if not request.get("stream"):
        return Response(200, response)
    events = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        if item["type"] == "message":
            delta = {"type": "response.output_text.delta", "item_id": item["id"], "output_index": index}
            events += [delta | {"content_index": 0, "delta": text} for text in split_text(reply.text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    return encode_server_sent_events(event | {"sequence_number": index} for index, event in enumerate(events))


def encode_converse(reply: Reply, request: Json, path: str) -> Response:
    tools = request.get("toolConfig", {}).get("tools", ())
    reply = resolve_reply(reply, (tool["toolSpec"] for tool in tools))
    calls = [({"toolUseId": generate_id("tooluse"), "name": name}, arguments) for name, arguments in reply.tool_calls]
    stop = {"stopReason": "tool_use" if calls else "end_turn"}
    usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": TOTAL_TOKENS}
    metadata = {"usage": usage, "metrics": {"latencyMs": 1}}
    if path.endswith("/converse"):
        blocks: list[Json] = [{"text": reply.text}] if reply.text else []
        blocks += [{"toolUse": call | {"input": arguments}} for call, arguments in calls]
        return Response(200, {"output": {"message": {"role": "assistant", "content": blocks}}} | stop | metadata)
    events: list[tuple[str, Json]] = [("messageStart", {"role": "assistant"})]
    if reply.text:
        events += [
            ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}) for text in split_text(reply.text)
        ]
        events.append(("contentBlockStop", {"contentBlockIndex": 0}))
    for index, (call, arguments) in enumerate(calls, start=bool(reply.text)):
        block = {"contentBlockIndex": int(index)}
        events.append(("contentBlockStart", block | {"start": {"toolUse": call}}))
        events.append(("contentBlockDelta", block | {"delta": {"toolUse": {"input": json.dumps(arguments)}}}))
        events.append(("contentBlockStop", block))
    events += [("messageStop", stop), ("metadata", metadata)]
    body = b"".join(encode_aws_event(*event) for event in events)
    return Response(200, body, (("Content-Type", "application/vnd.amazon.eventstream"),))


def encode_gemini_content(reply: Reply, request: Json, path: str) -> Response:
    tools = (tool for group in request.get("tools", ()) for tool in group["functionDeclarations"])
    reply = resolve_reply(reply, tools)
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.tool_calls]
    is_streamed = "streamGenerateContent" in path
    parts = [{"text": text} for text in (split_text(reply.text) if is_streamed else [reply.text]) if text] + calls
    groups = [[part] for part in parts] if is_streamed and not calls else [parts]
    chunks: list[Json] = [{"candidates": [{"content": {"role": "model", "parts": group}}]} for group in groups]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": TOTAL_TOKENS}
    chunks[-1]["usageMetadata"] = usage
    return encode_server_sent_events(chunks) if is_streamed else Response(200, chunks[0])


_ENCODERS = {
    "/chat/completions": encode_chat_completion,
    "/responses": encode_openai_response,
    "/converse": encode_converse,
    "/v1beta/models/": encode_gemini_content,
}


def encode_reply(reply: Reply, request: Json, path: str) -> Response:
    if reply.error:
        return encode_error(reply)
    (encode,) = (encoder for fragment, encoder in _ENCODERS.items() if fragment in path)
    return encode(reply, request, path)
