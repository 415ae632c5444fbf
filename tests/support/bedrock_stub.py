"""A strict stub for Bedrock's Converse API, with scripted responses, a quota and Nova's prompt cache.

A response is a dict (a tool call's arguments), a str (text), a list (raw content blocks), an `Error`, a `Stopped` or
`HANG`, or a `Response` to send as it is.

As a process: `python -m tests.support.bedrock_stub --port 9000`; `GET /stats` gives the counts.
"""

import argparse
import re
import signal
import time
from collections import Counter, OrderedDict, deque
from typing import NamedTuple
from urllib.parse import unquote

import orjson
from xxhash import xxh3_64, xxh3_64_intdigest

from tests.support.bedrock_rules import find_violations
from tests.support.loopback_server import LoopbackServer, Response

HANG = object()
"""Accept the request and never respond."""

_STATUSES = {
    "ThrottlingException": 429,
    "ModelNotReadyException": 429,
    "InternalServerException": 500,
    "ServiceUnavailableException": 503,
    "ModelTimeoutException": 408,
    "ModelErrorException": 424,
    "AccessDeniedException": 403,
    "ExpiredTokenException": 403,
    "InvalidClientTokenId": 403,
    "UnrecognizedClientException": 403,
    "ResourceNotFoundException": 404,
}
_CONVERSE = re.compile(r"/model/([^/:]+)/converse")
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/[^/]+/bedrock/aws4_request")
_BYTES_PER_TOKEN = 4
_CACHEABLE_TOKENS = range(1000, 20_001)
_CACHE_TTL_S = 300


class Error(NamedTuple):
    code: str
    message: str = "Scripted error."
    retry_after_s: float | None = None


class Stopped(NamedTuple):
    reason: str
    response: object = ""


def get_prompt(body):
    return [block["text"] for block in body["messages"][0]["content"] if "text" in block][-1]


def make_tool_use(name, arguments, use_id="tooluse_1"):
    """A response that calls one of several tools."""
    return [{"toolUse": {"toolUseId": use_id, "name": name, "input": arguments}}]


def make_scores(body, score=0.9):
    """The same score for every criterion that the request asks for."""
    tools = body.get("toolConfig", {}).get("tools")
    required_keys = (
        tools[0]["toolSpec"]["inputSchema"]["json"]["required"] if tools else ["faithfulness", "completeness"]
    )
    return dict.fromkeys(required_keys, score) | {"reasoning": "Scripted reasoning.", "confidence": 0.9}


def make_varied_scores(body):
    """Scores that depend on the prompt alone; about three prompts in four pass."""
    return make_scores(body, (0.3, 0.7, 0.9, 1.0)[xxh3_64_intdigest(get_prompt(body).encode()) % 4])


class BedrockStub(LoopbackServer):
    """The quota applies to every window of `window_s` seconds, scaled from the per-minute limits."""

    def __init__(
        self,
        delay_s=0,
        requests_per_minute=None,
        tokens_per_minute=None,
        window_s=60,
        respond=None,
        port=0,
        keep_requests=True,
    ):
        super().__init__(port)
        self.delay_s = delay_s
        self.respond = respond or make_scores
        self.requests = [] if keep_requests else deque(maxlen=1)
        """Parsed bodies, each with its `modelId`."""
        self.expired_keys = set()
        """Access key ids to reject."""
        self.stats = Counter()
        self._scripted_responses = deque()
        self._window_s = window_s
        self._max_requests = (requests_per_minute or float("inf")) * window_s / 60
        self._max_tokens = (tokens_per_minute or float("inf")) * window_s / 60
        self._window = deque()
        self._window_tokens = 0
        self._cache = OrderedDict()

    def enqueue_responses(self, *responses):
        """For the next calls, ahead of `respond`."""
        self._scripted_responses.extend(responses)

    def handle(self, request, send):
        if request.path == "/stats":
            return send(Response(200, self.stats))
        self.stats["calls"] += 1
        route = _CONVERSE.fullmatch(request.path)
        if request.method != "POST" or not route:
            return send(_build_error_response(Error("ResourceNotFoundException")))
        signed = _SIGNED.match(request.headers.get("authorization", ""))
        if not signed:
            return send(_build_error_response(Error("AccessDeniedException", "The request is not signed.")))
        if signed[1] in self.expired_keys:
            return send(_build_error_response(Error("ExpiredTokenException", "The security token is expired.")))
        body = orjson.loads(request.body)
        violation = next(find_violations(body, unquote(route[1])), None)
        body["modelId"] = unquote(route[1])
        self.requests.append(body)
        if violation:
            self.stats["invalid"] += 1
            return send(_build_error_response(Error("ValidationException", violation)))
        return self._handle_converse(body, send)

    def _handle_converse(self, body, send):
        prefixes, input_tokens = _measure_prompt(body)
        reservation = self._reserve_tokens(input_tokens + body.get("inferenceConfig", {}).get("maxTokens", 10_000))
        if reservation is None:
            self.stats["throttled"] += 1
            return send(
                _build_error_response(
                    Error("ThrottlingException", "Too many requests, please wait before trying again.")
                )
            )
        response = self._scripted_responses.popleft() if self._scripted_responses else self.respond(body)
        if response is HANG:
            return None
        if isinstance(response, Error | Response):
            self._reconcile_tokens(reservation, 0)
            return send(_build_error_response(response) if isinstance(response, Error) else response)
        cached = max(prefixes.values(), default=0)
        read = max((size for key, size in prefixes.items() if self._cache.get(key, 0) > time.monotonic()), default=0)
        usage = {
            "inputTokens": input_tokens - cached,
            "cacheReadInputTokens": read,
            "cacheWriteInputTokens": cached - read,
        }
        arguments = (body, response, usage, reservation, prefixes, send)
        return (
            self.loop.call_later(self.delay_s, self._send_response, *arguments)
            if self.delay_s
            else self._send_response(*arguments)
        )

    def _send_response(self, body, response, usage, reservation, prefixes, send):
        stop, blocks = _build_content(body, response)
        usage["outputTokens"] = len(orjson.dumps(blocks)) // _BYTES_PER_TOKEN
        usage["totalTokens"] = sum(usage.values())
        quota_tokens = usage["totalTokens"] - usage["cacheReadInputTokens"]
        self._reconcile_tokens(reservation, quota_tokens)
        for prefix_key in prefixes:
            self._cache_prefix(prefix_key)  # only now, so that simultaneous calls all miss
        self.stats.update(
            served=1,
            input_tokens=usage["inputTokens"],
            output_tokens=usage["outputTokens"],
            cache_read_tokens=usage["cacheReadInputTokens"],
            cache_write_tokens=usage["cacheWriteInputTokens"],
            quota_tokens=quota_tokens,
        )
        output = {"message": {"role": "assistant", "content": blocks}}
        tier = {"serviceTier": body["serviceTier"]} if "serviceTier" in body else {}
        send(Response(200, {"output": output, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}} | tier))

    def _reserve_tokens(self, tokens):
        now = time.monotonic()
        while self._window and self._window[0]["at"] <= now - self._window_s:
            self._window_tokens -= self._window.popleft().pop("tokens")
        if len(self._window) + 1 > self._max_requests or self._window_tokens + tokens > self._max_tokens:
            return None
        self._window.append({"at": now, "tokens": tokens})
        self._window_tokens += tokens
        return self._window[-1]

    def _reconcile_tokens(self, reservation, tokens):
        if "tokens" in reservation:
            self._window_tokens += tokens - reservation["tokens"]
            reservation["tokens"] = tokens

    def _cache_prefix(self, prefix_key):
        now = time.monotonic()
        self._cache[prefix_key] = now + _CACHE_TTL_S
        self._cache.move_to_end(prefix_key)
        while next(iter(self._cache.values())) <= now:
            self._cache.popitem(last=False)


def _measure_prompt(body):
    """The tokens before each cache point that has a cacheable number, by key, and the tokens of the whole prompt."""
    digest, size, prefixes = xxh3_64(body["modelId"].encode()), 0, {}
    tools = body.get("toolConfig", {}).get("tools", [])
    for block in (*tools, *body.get("system", []), *(b for message in body["messages"] for b in message["content"])):
        if "cachePoint" in block:
            if size // _BYTES_PER_TOKEN in _CACHEABLE_TOKENS:
                prefixes[digest.intdigest()] = size // _BYTES_PER_TOKEN
        else:
            text = block["text"].encode() if "text" in block else orjson.dumps(block)
            digest.update(text)
            size += len(text)
    return prefixes, size // _BYTES_PER_TOKEN


def _build_content(body, response):
    if isinstance(response, Stopped):
        return response.reason, _build_content(body, response.response)[1]
    if isinstance(response, dict) and "toolConfig" in body:
        response = make_tool_use(body["toolConfig"]["tools"][0]["toolSpec"]["name"], response)
    elif not isinstance(response, list):
        response = [{"text": response if isinstance(response, str) else orjson.dumps(response).decode()}]
    return "tool_use" if any("toolUse" in block for block in response) else "end_turn", response


def _build_error_response(error):
    headers = [("x-amzn-ErrorType", error.code)]
    if error.retry_after_s is not None:
        headers.append(("Retry-After", error.retry_after_s))
    return Response(_STATUSES.get(error.code, 400), {"message": error.message}, tuple(headers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--delay-s", type=float, default=0)
    parser.add_argument("--rpm", type=float)
    parser.add_argument("--tpm", type=float)
    parser.add_argument("--window-s", type=float, default=60)
    parser.add_argument("--varied", action="store_true")
    options = parser.parse_args()
    respond = make_varied_scores if options.varied else make_scores
    with BedrockStub(options.delay_s, options.rpm, options.tpm, options.window_s, respond, options.port, False) as stub:
        print(stub.url, flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
