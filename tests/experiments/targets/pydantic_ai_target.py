import instrumentation  # noqa: F401
from harness import MODEL, TOOLS
from pydantic_ai import Agent

agent = Agent(f"openai-chat:{MODEL}", instructions="Help with orders.", tools=TOOLS)


async def answer_case(case):
    return (await agent.run(case["user_input"])).output
