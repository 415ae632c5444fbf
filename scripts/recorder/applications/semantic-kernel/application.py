import instrumentation
from harness import GUARDRAIL_PROMPT, MODEL, SUMMARY_PROMPT, TOOLS, Invoice, is_approval, run_scenarios, tracer
from semantic_kernel import Kernel
from semantic_kernel.agents import ChatCompletionAgent, ChatHistoryAgentThread
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion, OpenAIChatPromptExecutionSettings
from semantic_kernel.functions import KernelArguments, kernel_function

kernel = Kernel()
kernel.add_service(OpenAIChatCompletion(ai_model_id=MODEL))
sessions = {}


async def summarize_order(order_id: str) -> str:
    """Summarize an order."""
    summarizer = ChatCompletionAgent(kernel=kernel, name="summarizer", instructions=SUMMARY_PROMPT)
    return str(await summarizer.get_response(order_id))


kernel.add_functions("shop", list(map(kernel_function, [*TOOLS, summarize_order])))


async def answer_question(scenario):
    is_structured = scenario.name == "structured_output"
    agent = ChatCompletionAgent(
        kernel=kernel,
        name="support",
        instructions=scenario.system_prompt,
        arguments=KernelArguments(
            OpenAIChatPromptExecutionSettings(response_format=Invoice if is_structured else None)
        ),
    )
    thread = sessions.setdefault(scenario.session_id, ChatHistoryAgentThread())
    with tracer.start_as_current_span("POST /chat", attributes={"session.id": scenario.session_id}):
        if scenario.name == "streaming":
            return "".join([str(chunk) async for chunk in agent.invoke_stream(scenario.question, thread=thread)])
        answer = str(await agent.get_response(scenario.question, thread=thread))
        if scenario.name == "guardrail":
            moderator = ChatCompletionAgent(kernel=kernel, name="moderator", instructions=GUARDRAIL_PROMPT)
            return answer if is_approval(await moderator.get_response(answer)) else "Blocked."
        return Invoice.model_validate_json(answer) if is_structured else answer


run_scenarios(answer_question)
