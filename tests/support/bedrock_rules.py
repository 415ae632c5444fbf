"""What Bedrock's Converse API rejects in a request, from its documentation. boto3 checks little of this."""

import re
from itertools import pairwise

_TOP_LEVEL = {
    "messages",
    "system",
    "inferenceConfig",
    "toolConfig",
    "additionalModelRequestFields",
    "requestMetadata",
    "outputConfig",
    "serviceTier",
}
_BLOCKS = {"text", "toolUse", "toolResult", "cachePoint"}


def find_violations(body, model):
    yield from (f"extraneous key [{key}] is not permitted" for key in body.keys() - _TOP_LEVEL)
    messages = body.get("messages", [])
    if not messages or any(m["role"] != ("user", "assistant")[i % 2] for i, m in enumerate(messages)):
        yield "A conversation must start with a user message and alternate between roles."
    blocks = [*body.get("system", []), *(block for message in messages for block in message["content"])]
    for block in blocks:
        if len(block) != 1 or not block.keys() <= _BLOCKS:
            yield f"A content block must have exactly one known key, not {sorted(block)}."
        elif "text" in block and not block["text"].strip():
            yield "The text field in the ContentBlock object is blank."
    if sum("cachePoint" in block for block in blocks) > 4:
        yield "A maximum of 4 cache points may be provided."
    if "toolConfig" not in body and any("toolUse" in block or "toolResult" in block for block in blocks):
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    yield from _find_turn_violations(messages)
    yield from _find_inference_violations(body.get("inferenceConfig", {}))
    yield from _find_tool_violations(body.get("toolConfig", {}))
    if body.get("outputConfig", {}).get("effort", "low") not in ("low", "medium", "high", "xhigh", "max"):
        yield "outputConfig.effort is not a supported value."
    if body.get("serviceTier", {"type": "default"})["type"] not in ("priority", "default", "flex", "reserved"):
        yield "serviceTier.type is not a supported value."
    if "claude" in model:
        yield from _find_claude_violations(body, model)


def _find_claude_violations(body, model):
    tool_config = body.get("toolConfig", {})
    keys = [
        key for tool in tool_config.get("tools", []) for key in tool["toolSpec"]["inputSchema"]["json"]["properties"]
    ]
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in keys):
        yield "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"
    if "-5-5" in model:  # these always reason
        if "temperature" in body.get("inferenceConfig", {}):
            yield "`temperature` is deprecated for this model."
        if "tool" in tool_config.get("toolChoice", {}):
            yield 'tool_choice: type "tool" is not supported for this model.'


def _find_turn_violations(messages):
    def get_tool_use_ids(message, kind):
        return sorted(block[kind]["toolUseId"] for block in message["content"] if kind in block)

    if any(
        get_tool_use_ids(previous, "toolUse") != get_tool_use_ids(current, "toolResult")
        for previous, current in pairwise(messages)
    ):
        yield "Each toolUse block needs one toolResult block in the next message."


def _find_inference_violations(config):
    if not 0 <= config.get("temperature", 0) <= 1:
        yield "temperature must be between 0 and 1."
    if "temperature" in config and "topP" in config:
        yield "temperature and top_p cannot both be specified for this model."
    if not 1 <= config.get("maxTokens", 1) <= 10_000:
        yield "The maximum tokens you requested exceeds the model limit of 10000."


def _find_tool_violations(config):
    names = []
    for tool in config.get("tools", []):
        if tool.keys() != {"toolSpec"}:
            yield "A tool must be a toolSpec."
            continue
        names.append(tool["toolSpec"]["name"])
        schema = tool["toolSpec"]["inputSchema"]["json"]
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", names[-1]):
            yield "A tool name must match [a-zA-Z0-9_-]{1,64}."
        if schema.get("type") != "object" or not schema.keys() <= {"type", "properties", "required"}:
            yield "The root of a tool's schema may hold only type, properties and required."
    forced = config.get("toolChoice", {}).get("tool")
    if forced and forced["name"] not in names:
        yield "toolChoice names an unknown tool."
