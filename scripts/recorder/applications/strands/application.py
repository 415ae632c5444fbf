import instrumentation
from harness import GUARDRAIL_PROMPT, MODEL, SUMMARY_PROMPT, TOOLS, Invoice, is_approval, run_scenarios, tracer
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent
from strands.models import BedrockModel

sessions = {}


def create_agent(name, system_prompt, is_streamed=False, **options):
    model = BedrockModel(model_id=MODEL, streaming=is_streamed)
    return Agent(model, name=name, system_prompt=system_prompt, callback_handler=None, **options)


async def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return str(await create_agent("summarizer", SUMMARY_PROMPT).invoke_async(order_id))


def request_approval(event: BeforeToolCallEvent):
    if event.tool_use["name"] == "cancel_order":
        event.interrupt("approval")


async def answer_question(scenario):
    options = {
        "tools": list(map(tool, [*TOOLS, summarize_order])),
        "trace_attributes": {"session.id": scenario.session_id},
    }
    agent = create_agent("support", scenario.system_prompt, scenario.name == "streaming", **options)
    agent = sessions.setdefault(scenario.session_id, agent)
    if scenario.name == "approval":
        agent.hooks.add_callback(BeforeToolCallEvent, request_approval)
    if scenario.name == "streaming":
        return "".join([event.get("data", "") async for event in agent.stream_async(scenario.question)])
    if scenario.name == "structured_output":
        return (await agent.invoke_async(scenario.question, structured_output_model=Invoice)).structured_output
    if scenario.name == "guardrail":
        with tracer.start_as_current_span("POST /chat"):
            answer = str(await agent.invoke_async(scenario.question)).strip()
            verdict = await create_agent("moderator", GUARDRAIL_PROMPT).invoke_async(answer)
            return answer if is_approval(verdict) else "Blocked."
    result = await agent.invoke_async(scenario.question, limits={"turns": scenario.step_limit})
    return None if result.interrupts else str(result).strip()


run_scenarios(answer_question)
