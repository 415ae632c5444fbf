import instrumentation
from harness import GUARDRAIL_PROMPT, MODEL, SUMMARY_PROMPT, TOOLS, Invoice, is_approval, run_scenarios, tracer
from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_session

model = OpenAI(model=MODEL, additional_kwargs={"stream_options": {"include_usage": True}})
sessions = {}


def make_prompt(system_prompt, text):
    return [ChatMessage(role="system", content=system_prompt), ChatMessage(role="user", content=text)]


async def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    return (await model.achat(make_prompt(SUMMARY_PROMPT, order_id))).message.content


async def run_agent(scenario):
    is_streamed = scenario.name == "streaming"
    agent = FunctionAgent(
        llm=model, tools=[*TOOLS, summarize_order], system_prompt=scenario.system_prompt, streaming=is_streamed
    )
    memory = sessions.setdefault(scenario.session_id, ChatMemoryBuffer.from_defaults(tokenizer_fn=str.split))
    handler = agent.run(scenario.question, memory=memory, max_iterations=scenario.step_limit)
    deltas = [event.delta async for event in handler.stream_events() if isinstance(event, AgentStream)]
    result = await handler
    return "".join(deltas) if is_streamed else str(result)


async def answer_question(scenario):
    with using_session(scenario.session_id):
        if scenario.name == "structured_output":
            return model.as_structured_llm(Invoice).chat(make_prompt(scenario.system_prompt, scenario.question)).raw
        if scenario.name != "guardrail":
            return await run_agent(scenario)
        with tracer.start_as_current_span("POST /chat"):
            answer = await run_agent(scenario)
            verdict = await model.achat(make_prompt(GUARDRAIL_PROMPT, answer))
            return answer if is_approval(verdict.message.content) else "Blocked."


run_scenarios(answer_question)
