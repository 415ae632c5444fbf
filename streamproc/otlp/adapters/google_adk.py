"""Google's Agent Development Kit, which records Gemini's request and response objects."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Span
from streamproc.otlp.values import coerce_object, coerce_objects, parse_json_value

_PREFIX = "gcp.vertex.agent."
_REQUEST, _RESPONSE = f"{_PREFIX}llm_request", f"{_PREFIX}llm_response"
_MERGED_TOOLS = "(merged"  # the name of a span that repeats the results of parallel tool calls
_PLACEHOLDERS = ("{}", "N/A", "<not specified>", '{"result": "<not specified>"}')


def _read_attribute(span: Span, key: str) -> Any:
    """Parse the attribute in place, because several fields read it."""
    value = span.attributes.get(key)
    if value is None or value in _PLACEHOLDERS:
        return None
    span.attributes[key] = parse_json_value(value)
    return span.attributes[key]


def _read_kind(span: Span) -> str | None:
    return "chain" if str(span.attributes.get("gen_ai.tool.name")).startswith(_MERGED_TOOLS) else None


def _read_config(span: Span) -> dict[str, Any]:
    return coerce_object(coerce_object(_read_attribute(span, _REQUEST)).get("config"))


def _read_inputs(span: Span) -> Any:
    request = _read_attribute(span, _REQUEST)
    return request.get("contents") if type(request) is dict else request


def _read_outputs(span: Span) -> Any:
    response = _read_attribute(span, _RESPONSE)
    return [response["content"]] if type(response) is dict and "content" in response else None


def _read_tool_definitions(span: Span) -> list[Any] | None:
    tools = coerce_objects(_read_config(span).get("tools"))
    return [function for tool in tools for function in coerce_objects(tool.get("function_declarations"))] or None


def _read_error(span: Span) -> Any:
    response = coerce_object(_read_attribute(span, _RESPONSE))
    return None if "content" in response else response.get("error_message") or response.get("error_code")


def _awaits_confirmation(span: Span) -> bool | None:
    result = _read_attribute(span, f"{_PREFIX}tool_response") or span.attributes.get("gen_ai.tool.call.result")
    return str(coerce_object(result).get("error")).startswith("This tool call requires confirmation") or None


ADAPTER = Adapter(
    markers=(_PREFIX,),
    kind=(_read_kind,),
    model=(lambda span: coerce_object(_read_attribute(span, _RESPONSE)).get("model_version"),),
    instructions=(lambda span: _read_config(span).get("system_instruction"),),
    input_messages=(_read_inputs,),
    output_messages=(_read_outputs,),
    tool_definitions=(_read_tool_definitions,),
    input=(lambda span: _read_attribute(span, f"{_PREFIX}tool_call_args"),),
    output=(lambda span: _read_attribute(span, f"{_PREFIX}tool_response"),),
    error=(_read_error,),
    interrupted=(_awaits_confirmation,),
    labels={f"{_PREFIX}session_id": "session.id"},
)
