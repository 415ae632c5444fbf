import instrumentation
from harness import GUARDRAIL_PROMPT, MODEL, SUMMARY_PROMPT, TOOLS, Invoice, is_approval, run_scenarios
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_agent, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

model = ChatOpenAI(model=MODEL, stream_usage=True)
checkpointer = InMemorySaver()


def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return model.invoke([("system", SUMMARY_PROMPT), ("user", order_id)]).text


@wrap_tool_call
def report_tool_error(request, handler):
    try:
        return handler(request)
    except RuntimeError as error:
        return ToolMessage(f"Error: {error}", tool_call_id=request.tool_call["id"], status="error")


@after_agent
def check_output(state, runtime):
    verdict = model.invoke([("system", GUARDRAIL_PROMPT), ("user", state["messages"][-1].text)])
    return None if is_approval(verdict.text) else {"messages": [AIMessage("Blocked.")]}


def answer_question(scenario):
    middleware = {
        "tool_error": [report_tool_error],
        "guardrail": [check_output],
        "approval": [HumanInTheLoopMiddleware({"cancel_order": True})],
    }
    agent = create_agent(
        model,
        [*TOOLS, summarize_order],
        system_prompt=scenario.system_prompt,
        checkpointer=checkpointer,
        middleware=middleware.get(scenario.name, []),
        response_format=Invoice if scenario.name == "structured_output" else None,
    )
    inputs = {"messages": [{"role": "user", "content": scenario.question}]}
    config = {"configurable": {"thread_id": scenario.session_id}, "recursion_limit": 2 * scenario.step_limit}
    if scenario.name == "streaming":
        chunks = agent.stream(inputs, config, stream_mode="messages")
        return "".join(chunk.text for chunk, _ in chunks if isinstance(chunk, AIMessage))
    state = agent.invoke(inputs, config)
    return state.get("structured_response") or state["messages"][-1].text


run_scenarios(answer_question)
