import json

import instrumentation
from harness import GUARDRAIL_PROMPT, MODEL, ORDER_SCHEMA, SUMMARY_PROMPT, TOOLS, Invoice, is_approval, run_scenarios
from langfuse import observe, propagate_attributes
from langfuse.openai import OpenAI

completions = OpenAI().chat.completions
sessions = {}


def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    messages = [{"role": "system", "content": SUMMARY_PROMPT}, {"role": "user", "content": order_id}]
    return completions.create(model=MODEL, messages=messages).choices[0].message.content


FUNCTIONS = {tool.__name__: observe(as_type="tool")(tool) for tool in (*TOOLS, summarize_order)}
DEFINITIONS = [
    {"type": "function", "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": ORDER_SCHEMA}}
    for tool in (*TOOLS, summarize_order)
]


def call_model(messages, is_streamed):
    request = {"model": MODEL, "messages": messages, "tools": DEFINITIONS}
    if not is_streamed:
        return completions.create(**request).choices[0].message.to_dict()
    chunks = completions.create(**request, stream=True, stream_options={"include_usage": True})
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
    calls = [call.to_dict() for delta in deltas for call in delta.tool_calls or ()]
    text = "".join(delta.content or "" for delta in deltas)
    return {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})


def call_tool(call, reports_errors):
    try:
        result = json.dumps(FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"])))
    except RuntimeError as error:
        if not reports_errors:
            raise
        result = f"Error: {error}"
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


@observe(as_type="guardrail")
def is_safe(text):
    messages = [{"role": "system", "content": GUARDRAIL_PROMPT}, {"role": "user", "content": text}]
    return is_approval(completions.create(model=MODEL, messages=messages).choices[0].message.content)


def answer_question(scenario):
    messages = sessions.setdefault(scenario.session_id, [{"role": "system", "content": scenario.system_prompt}])

    @observe(as_type="agent")
    def run_agent(question):
        messages.append({"role": "user", "content": question})
        if scenario.name == "structured_output":
            return completions.parse(model=MODEL, messages=messages, response_format=Invoice).choices[0].message.parsed
        for _ in range(scenario.step_limit):
            messages.append(message := call_model(messages, scenario.name == "streaming"))
            if "tool_calls" not in message:
                return message["content"] if scenario.name != "guardrail" or is_safe(message["content"]) else "Blocked."
            messages.extend(call_tool(call, scenario.name == "tool_error") for call in message["tool_calls"])
        raise RuntimeError(f"no answer after {scenario.step_limit} steps")

    with propagate_attributes(session_id=scenario.session_id):
        return run_agent(scenario.question)


run_scenarios(answer_question)
