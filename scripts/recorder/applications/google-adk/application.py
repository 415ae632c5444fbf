import instrumentation
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models import Gemini
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.genai.types import Content, HttpRetryOptions, Part
from harness import (
    GUARDRAIL_PROMPT,
    MODEL,
    SUMMARY_PROMPT,
    TOOLS,
    Invoice,
    cancel_order,
    get_order,
    is_approval,
    run_scenarios,
    tracer,
)

sessions = InMemorySessionService()


def report_tool_error(tool, args, tool_context, error):
    return {"error": str(error)}


async def run_agent(agent, text, session_id, config=None):
    runner = Runner(app_name="shop", agent=agent, session_service=sessions, auto_create_session=True)
    message = Content(role="user", parts=[Part(text=text)])
    events = runner.run_async(user_id="user-1", session_id=session_id, new_message=message, run_config=config)
    return [event async for event in events if event.is_final_response()][-1].content.parts[0].text


async def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return await run_agent(LlmAgent(name="summarizer", model=MODEL, instruction=SUMMARY_PROMPT), order_id, order_id)


async def answer_question(scenario):
    is_structured = scenario.name == "structured_output"
    tools = {"structured_output": [], "approval": [get_order, FunctionTool(cancel_order, require_confirmation=True)]}
    agent = LlmAgent(
        name="support",
        model=Gemini(model=MODEL, retry_options=HttpRetryOptions(attempts=2)),
        instruction=scenario.system_prompt,
        tools=tools.get(scenario.name, [*TOOLS, summarize_order]),
        output_schema=Invoice if is_structured else None,
        on_tool_error_callback=report_tool_error if scenario.name == "tool_error" else None,
    )
    mode = StreamingMode.SSE if scenario.name == "streaming" else StreamingMode.NONE
    config = RunConfig(max_llm_calls=scenario.step_limit, streaming_mode=mode)
    if scenario.name != "guardrail":
        answer = await run_agent(agent, scenario.question, scenario.session_id, config)
        return Invoice.model_validate_json(answer) if is_structured else answer
    with tracer.start_as_current_span("POST /chat"):
        answer = await run_agent(agent, scenario.question, scenario.session_id, config)
        moderator = LlmAgent(name="moderator", model=MODEL, instruction=GUARDRAIL_PROMPT)
        verdict = await run_agent(moderator, answer, f"moderation-{scenario.session_id}")
        return answer if is_approval(verdict) else "Blocked."


run_scenarios(answer_question)
