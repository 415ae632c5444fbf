"""The tools as a Lambda function, for a Bedrock Agent's action group and for an AgentCore gateway."""

from functools import cache
from typing import Any

from streamproc.analyst.tool import Json, to_json
from streamproc.analyst.tools import call_tool, try_call_tool
from streamproc.common.errors import StreamprocError
from streamproc.settings import load_settings
from streamproc.store import Store, StoreUnavailable, open_store

_GATEWAY_TOOL = "bedrockAgentCoreToolName"


def handler(event: Json, context: Any) -> Json:
    custom = getattr(getattr(context, "client_context", None), "custom", None) or {}
    if _GATEWAY_TOOL in custom:
        return try_call_tool(_get_store(), custom[_GATEWAY_TOOL].rpartition("___")[2], event)
    if isinstance(event, dict) and "actionGroup" in event and "function" in event:
        return _handle_agent_event(event)
    raise StreamprocError("the event is neither a Bedrock Agent's function call nor an AgentCore gateway's tool call")


@cache
def _get_store() -> Store:
    """Cached, so that invocations reuse its connections."""
    return open_store(load_settings().store)


def _handle_agent_event(event: Json) -> Json:
    store = _get_store()
    arguments = {parameter["name"]: parameter.get("value") for parameter in event.get("parameters") or []}
    function_response: Json = {}
    try:
        body = to_json(call_tool(store, event["function"], arguments))
    except StreamprocError as error:
        body = str(error)
        # REPROMPT returns the message to the model; FAILURE ends the agent's turn.
        function_response["responseState"] = "FAILURE" if isinstance(error, StoreUnavailable) else "REPROMPT"
    function_response["responseBody"] = {"TEXT": {"body": body}}
    return {
        "messageVersion": "1.0",
        "response": {
            "actionGroup": event["actionGroup"],
            "function": event["function"],
            "functionResponse": function_response,
        },
        "sessionAttributes": event.get("sessionAttributes") or {},
        "promptSessionAttributes": event.get("promptSessionAttributes") or {},
    }
