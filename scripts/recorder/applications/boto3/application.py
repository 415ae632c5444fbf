import json

import boto3
import instrumentation
from harness import (
    GUARDRAIL_PROMPT,
    MODEL,
    ORDER_SCHEMA,
    SUMMARY_PROMPT,
    TOOLS,
    Invoice,
    is_approval,
    run_scenarios,
    tracer,
)

client = boto3.client("bedrock-runtime")
sessions = {}


def make_tool_spec(name, description, schema):
    return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}


def read_stream(stream):
    texts, calls = [], []
    for event in stream:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        if "contentBlockStart" in event:
            calls.append(dict(event["contentBlockStart"]["start"]["toolUse"]))
        elif "toolUse" in delta:
            calls[-1]["input"] = json.loads(delta["toolUse"]["input"])
        elif "text" in delta:
            texts.append(delta["text"])
    return [{"toolUse": call} for call in calls] or [{"text": "".join(texts)}]


def call_model(system_prompt, messages, is_streamed=False, **options):
    request = {"modelId": MODEL, "system": [{"text": system_prompt}], "messages": messages, **options}
    if is_streamed:
        return read_stream(client.converse_stream(**request)["stream"])
    return client.converse(**request)["output"]["message"]["content"]


def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return call_model(SUMMARY_PROMPT, [{"role": "user", "content": [{"text": order_id}]}])[0]["text"]


FUNCTIONS = {tool.__name__: tool for tool in (*TOOLS, summarize_order)}


def call_tool(call, reports_errors):
    try:
        result = {"content": [{"text": json.dumps(FUNCTIONS[call["name"]](**call["input"]))}]}
    except RuntimeError as error:
        if not reports_errors:
            raise
        result = {"content": [{"text": str(error)}], "status": "error"}
    return {"toolResult": {"toolUseId": call["toolUseId"], **result}}


def run_agent(scenario, messages):
    config = {"tools": [make_tool_spec(name, tool.__doc__, ORDER_SCHEMA) for name, tool in FUNCTIONS.items()]}
    for _ in range(scenario.step_limit):
        content = call_model(scenario.system_prompt, messages, scenario.name == "streaming", toolConfig=config)
        messages.append({"role": "assistant", "content": content})
        calls = [block["toolUse"] for block in content if "toolUse" in block]
        if not calls:
            return content[0]["text"]
        results = [call_tool(call, scenario.name == "tool_error") for call in calls]
        messages.append({"role": "user", "content": results})
    raise RuntimeError(f"no answer after {scenario.step_limit} steps")


def answer_question(scenario):
    messages = sessions.setdefault(scenario.session_id, [])
    messages.append({"role": "user", "content": [{"text": scenario.question}]})
    with tracer.start_as_current_span("POST /chat", attributes={"session.id": scenario.session_id}) as span:
        if scenario.name == "structured_output":
            tool = make_tool_spec("invoice", "Record an invoice.", Invoice.model_json_schema())
            config = {"tools": [tool], "toolChoice": {"tool": {"name": "invoice"}}}
            invoice = call_model(scenario.system_prompt, messages, toolConfig=config)[0]["toolUse"]["input"]
            span.set_attribute("output.value", json.dumps(invoice))
            return invoice
        answer = run_agent(scenario, messages)
        if scenario.name == "guardrail":
            verdict = call_model(GUARDRAIL_PROMPT, [{"role": "user", "content": [{"text": answer}]}])
            return answer if is_approval(verdict[0]["text"]) else "Blocked."
        return answer


run_scenarios(answer_question)
