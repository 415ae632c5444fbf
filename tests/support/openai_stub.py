"""A strict stub for an OpenAI-compatible server's chat completions, with scripted responses.

A response is a dict (sent as JSON), a str, a list (tool calls, as from `make_tool_call`), a `Stopped`, `HANG`, or a
`Response` such as `make_error_response(429)`.
"""

from collections import deque
from itertools import pairwise

import orjson

from tests.support.bedrock_stub import HANG, Stopped
from tests.support.loopback_server import LoopbackServer, Response

_KEYS = {
    "model",
    "messages",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "response_format",
    "tools",
    "tool_choice",
    "reasoning_effort",
    "service_tier",
}
_BYTES_PER_TOKEN = 4


def make_error_response(status, message="Scripted error.", code=None, retry_after_s=None):
    headers = () if retry_after_s is None else (("Retry-After", retry_after_s),)
    return Response(status, {"error": {"message": message, "code": code}}, headers)


def make_tool_call(name, arguments, call_id="call_1"):
    return [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": orjson.dumps(arguments).decode()}}
    ]


def make_scores(body, score=0.9):
    """The same score for every criterion that the request asks for."""
    response_format = body.get("response_format")
    required_keys = (
        response_format["json_schema"]["schema"]["required"] if response_format else ["faithfulness", "completeness"]
    )
    return dict.fromkeys(required_keys, score) | {"reasoning": "Scripted reasoning.", "confidence": 0.9}


class OpenAIStub(LoopbackServer):
    def __init__(self, delay_s=0, respond=make_scores, api_key=None, port=0):
        super().__init__(port)
        self.delay_s = delay_s
        self.respond = respond
        self.api_key = api_key
        self.requests = []
        self.context_tokens = None
        """As Ollama does, keep half of this window from a longer prompt, and report no error."""
        self.has_flex_tier = True
        self.prompt_tokens_details = {}
        self._scripted_responses = deque()

    @property
    def base_url(self):
        return f"{self.url}/v1"

    def enqueue_responses(self, *responses):
        """For the next calls, ahead of `respond`."""
        self._scripted_responses.extend(responses)

    def handle(self, request, send):
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            return send(make_error_response(404, "Not found."))
        if self.api_key and request.headers.get("authorization") != f"Bearer {self.api_key}":
            return send(make_error_response(401, "Incorrect API key provided.", "invalid_api_key"))
        body = orjson.loads(request.body)
        self.requests.append(body)
        if violation := next(_find_violations(body), None):
            return send(make_error_response(400, violation))
        response = self._scripted_responses.popleft() if self._scripted_responses else self.respond(body)
        if response is HANG:
            return None
        return self.loop.call_later(
            self.delay_s, send, response if isinstance(response, Response) else self._build_response(body, response)
        )

    def _build_response(self, body, response):
        finish_reason, response = response if isinstance(response, Stopped) else (None, response)
        if isinstance(response, list):
            message = {"content": None, "tool_calls": response}
        else:
            message = {"content": response if isinstance(response, str) else orjson.dumps(response).decode()}
        finish_reason = finish_reason or ("tool_calls" if isinstance(response, list) else "stop")
        usage = {
            "prompt_tokens": len(orjson.dumps(body["messages"])) // _BYTES_PER_TOKEN,
            "completion_tokens": len(orjson.dumps(message)) // _BYTES_PER_TOKEN,
        }
        if self.context_tokens and usage["prompt_tokens"] > self.context_tokens:
            usage["prompt_tokens"] = self.context_tokens // 2
        usage["prompt_tokens_details"] = self.prompt_tokens_details
        tier = {"service_tier": body.get("service_tier", "default")} if self.has_flex_tier else {}
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
        return Response(
            200, {"object": "chat.completion", "model": body["model"], "choices": [choice], "usage": usage} | tier
        )


def _find_violations(body):
    yield from (f"Unrecognized request argument supplied: {key}" for key in body.keys() - _KEYS)
    if not (body.get("model") and body.get("messages")):
        yield "model and messages are required."
    if not 0 <= body.get("temperature", 0) <= 2:
        yield "temperature must be between 0 and 2."
    if (response_format := body.get("response_format")) and not {"name", "schema"} <= response_format.get(
        "json_schema", {}
    ).keys():
        yield "response_format.json_schema needs a name and a schema."
    if body.get("model", "").startswith(("gpt-5.6", "gpt-6")):
        yield from _find_reasoning_model_violations(body)
    messages = body.get("messages", [])
    call_ids = sorted(call["id"] for message in messages for call in message.get("tool_calls") or ())
    result_ids = sorted(message["tool_call_id"] for message in messages if message["role"] == "tool")
    if call_ids != result_ids or any(
        previous.get("tool_calls") and current["role"] != "tool" for previous, current in pairwise(messages)
    ):
        yield "A message with tool_calls must be followed by a tool message for each tool_call_id."


def _find_reasoning_model_violations(body):
    if "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    if body.get("reasoning_effort") != "none":
        if body.get("temperature", 1) != 1:
            yield "Unsupported value: 'temperature' supports only the default (1) with this model."
        if "tools" in body:
            yield "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."
