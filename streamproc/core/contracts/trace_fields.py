"""The values of a trace that have a default or are derived from several fields."""

from collections.abc import Mapping
from typing import Any

from streamproc.core.contracts.records import TraceDict
from streamproc.core.limits import MAX_ID_BYTES
from streamproc.core.messages import get_message_text, is_user_message
from streamproc.core.reasoning import strip_reasoning


def get_application(trace: TraceDict) -> str:
    """Return `application`, else the metadata's `service.name` within the size limit of an id, else ""."""
    if application := trace.get("application"):
        return application
    metadata = trace.get("metadata")
    if metadata and (service_name := metadata.get("service.name")):
        return service_name.encode()[:MAX_ID_BYTES].decode(errors="ignore")
    return ""


def get_question(trace: TraceDict) -> str:
    """Return `user_input`, else the last user message, else the retrieval queries."""
    if user_input := trace.get("user_input"):
        return user_input
    for message in reversed(trace.get("messages") or ()):
        if is_user_message(message) and (text := get_message_text(message)):
            return text
    return "\n".join(dict.fromkeys(snapshot["query"] for snapshot in trace["retrieval_snapshots"])).strip()


def get_tool_schema(tool: Mapping[str, Any]) -> Any:
    """Return `parameters`, or its equivalent in the Anthropic, MCP or Converse format."""
    schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
    return schema["json"] if isinstance(schema, dict) and schema.keys() == {"json"} else schema


def get_response(trace: TraceDict) -> str:
    """Return `final_response` without the model's reasoning."""
    return strip_reasoning(trace["final_response"])
