import instrumentation
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OutputGuardrailTripwireTriggered,
    Runner,
    SQLiteSession,
    function_tool,
    output_guardrail,
)
from harness import GUARDRAIL_PROMPT, MODEL, SUMMARY_PROMPT, TOOLS, Invoice, cancel_order, is_approval, run_scenarios
from openinference.instrumentation import using_session

sessions = {}


async def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return (await Runner.run(Agent("summarizer", instructions=SUMMARY_PROMPT, model=MODEL), order_id)).final_output


@output_guardrail
async def check_output(context, agent, output):
    verdict = await Runner.run(Agent("moderator", instructions=GUARDRAIL_PROMPT, model=MODEL), output)
    return GuardrailFunctionOutput(verdict.final_output, tripwire_triggered=not is_approval(verdict.final_output))


async def answer_question(scenario):
    tool_options = {"failure_error_function": None} if scenario.name == "tool_crash" else {}
    guarded_tool = cancel_order if scenario.name == "approval" else None
    agent = Agent(
        "support",
        instructions=scenario.system_prompt,
        model=MODEL,
        tools=[
            function_tool(tool, needs_approval=tool is guarded_tool, **tool_options)
            for tool in (*TOOLS, summarize_order)
        ],
        output_type=Invoice if scenario.name == "structured_output" else None,
        output_guardrails=[check_output] if scenario.name == "guardrail" else [],
    )
    session = sessions.setdefault(scenario.session_id, SQLiteSession(scenario.session_id))
    options = {"session": session, "max_turns": scenario.step_limit}
    with using_session(scenario.session_id):
        if scenario.name != "streaming":
            try:
                return (await Runner.run(agent, scenario.question, **options)).final_output
            except OutputGuardrailTripwireTriggered:
                return "Blocked."
        result = Runner.run_streamed(agent, scenario.question, **options)
        async for _ in result.stream_events():
            pass
        return result.final_output


run_scenarios(answer_question)
