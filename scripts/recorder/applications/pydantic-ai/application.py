import instrumentation
from harness import (
    GUARDRAIL_PROMPT,
    MODEL,
    SUMMARY_PROMPT,
    TOOLS,
    Invoice,
    cancel_order,
    get_order,
    is_approval,
    refund_order,
    run_scenarios,
)
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool, UsageLimits

sessions = {}


def refund_or_report_error(order_id: str) -> str:
    try:
        return refund_order(order_id)
    except RuntimeError as error:
        raise ModelRetry(str(error)) from error


async def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return (await Agent(f"openai-chat:{MODEL}", name="summarizer", instructions=SUMMARY_PROMPT).run(order_id)).output


async def check_output(output: str) -> str:
    verdict = await Agent(f"openai-chat:{MODEL}", name="moderator", instructions=GUARDRAIL_PROMPT).run(output)
    return output if is_approval(verdict.output) else "Blocked."


async def answer_question(scenario):
    tools = {
        "tool_error": [Tool(refund_or_report_error, name="refund_order")],
        "approval": [get_order, Tool(cancel_order, requires_approval=True)],
    }
    agent = Agent(
        f"openai-chat:{MODEL}",
        name="support",
        instructions=scenario.system_prompt,
        tools=tools.get(scenario.name, [*TOOLS, summarize_order]),
        output_type={"structured_output": Invoice, "approval": [str, DeferredToolRequests]}.get(scenario.name, str),
    )
    if scenario.name == "guardrail":
        agent.output_validator(check_output)
    options = {
        "message_history": sessions.get(scenario.session_id),
        "conversation_id": scenario.session_id,
        "usage_limits": UsageLimits(request_limit=scenario.step_limit),
    }
    if scenario.name == "streaming":
        async with agent.run_stream(scenario.question, **options) as stream:
            return "".join([text async for text in stream.stream_text(delta=True)])
    result = await agent.run(scenario.question, **options)
    sessions[scenario.session_id] = result.all_messages()
    return None if isinstance(result.output, DeferredToolRequests) else result.output


run_scenarios(answer_question)
