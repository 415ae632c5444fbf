import instrumentation  # noqa: F401
from harness import MODEL, TOOLS
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

agent = create_agent(ChatOpenAI(model=MODEL), TOOLS, system_prompt="Help with orders.")


def answer_case(case):
    return agent.invoke({"messages": [{"role": "user", "content": case["user_input"]}]})["messages"][-1].text
