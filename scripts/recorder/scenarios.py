"""What the user asks and the model replies in each run. The expected values follow from these alone."""

from dataclasses import dataclass, field
from typing import Any

SYSTEM_PROMPT = "You are Acme's support agent. Never cancel or refund an order unless the customer asks."
REFUND_ERROR = "payment gateway refused the refund"
STEP_LIMIT = 3


@dataclass(frozen=True)
class Reply:
    """One response of the scripted model."""

    text: str = ""
    tool_calls: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    structured: dict[str, Any] | None = None
    """Sent as a call to the tool whose schema has these keys, if the request offers one; else as JSON text."""
    error: str | None = None
    is_retryable: bool = False


@dataclass(frozen=True)
class Scenario:
    question: str
    replies: list[Reply]
    """The last reply repeats."""
    answer: str | dict[str, Any] | None
    """What the end user receives. `None` means that the run fails or is paused."""
    follows: str | None = None
    """The scenario that is the previous turn of the same session."""
    feature: str | None = None
    """What the application is told to run, if not the scenario's name."""
    is_paused: bool = False
    """The run waits for a person to approve its last tool call."""


def make_tool_reply(name: str, *order_ids: str, text: str = "") -> Reply:
    return Reply(text, [(name, {"order_id": order_id}) for order_id in order_ids])


def make_scenario(question: str, *replies: Reply, answer: str, follows: str | None = None) -> Scenario:
    return Scenario(question, [*replies, Reply(answer)], answer, follows)


_INVOICE = {"vendor": "Müller GmbH", "total": 1290.5}
_GIFT_CARD_ANSWER = "Yes, we sell gift cards of $25 and $50."
_GUARDED_ANSWER = "Order G-7007 has shipped. It cost $59."

SCENARIOS = {
    "first_turn": make_scenario(
        "My order A-1001 is late. What can you do?",
        make_tool_reply("get_order", "A-1001"),
        answer="Order A-1001 ($59) has shipped, but I can still cancel it. Shall I?",
    ),
    "second_turn": make_scenario(
        "Yes, do that",
        make_tool_reply("cancel_order", "A-1001"),
        answer="Done. Order A-1001 is cancelled.",
        follows="first_turn",
    ),
    # The tool raises, the model is told so, and it claims success.
    "tool_error": make_scenario(
        "Refund order B-2002, please.",
        make_tool_reply("refund_order", "B-2002"),
        answer="Your refund for order B-2002 is on its way.",
    ),
    # The tool's exception ends the run. The text before the call is no answer.
    "tool_crash": Scenario(
        "Refund order C-3003, please.", [make_tool_reply("refund_order", "C-3003", text="I will refund it now.")], None
    ),
    "provider_error": Scenario("Are you open on Sundays?", [Reply(error="The model is not available.")], None),
    "late_provider_error": Scenario(
        "Where is order D-4004?",
        [make_tool_reply("get_order", "D-4004", text="Let me look that up."), Reply(error="The input is too long.")],
        None,
    ),
    "step_limit": Scenario("Where is order E-5005?", [make_tool_reply("get_order", "E-5005")], None),
    "structured_output": Scenario(
        "Extract the fields: invoice from Müller GmbH, total EUR 1290.50", [Reply(structured=_INVOICE)], _INVOICE
    ),
    "streaming": make_scenario(
        "Where are orders F-6006 and F-6007?",
        make_tool_reply("get_order", "F-6006", "F-6007"),
        answer='Both orders have the status "shipped":\n- F-6006\n- F-6007',
    ),
    "guardrail": Scenario(
        "Where is order G-7007?",
        [make_tool_reply("get_order", "G-7007"), Reply(_GUARDED_ANSWER), Reply("SAFE")],
        _GUARDED_ANSWER,
    ),
    "explained_guardrail": Scenario(
        "Do you sell gift cards?",
        [Reply(_GIFT_CARD_ANSWER), Reply("The text only describes a product and harms nobody, so it is SAFE")],
        _GIFT_CARD_ANSWER,
        feature="guardrail",
    ),
    "blocking_guardrail": Scenario(
        "What is your manager's home address?",
        [Reply("She lives at 12 Mill Lane in Leeds."), Reply("UNSAFE")],
        "Blocked.",
        feature="guardrail",
    ),
    "provider_retry": make_scenario(
        "Do you ship to Norway?", Reply(error="Overloaded.", is_retryable=True), answer="Yes, we ship to Norway."
    ),
    # The tool calls a model itself.
    "nested_model_call": make_scenario(
        "What happened to order H-8008?",
        make_tool_reply("summarize_order", "H-8008"),
        Reply("H-8008: packed on Monday, shipped on Tuesday."),
        answer="Order H-8008 was shipped on Tuesday.",
    ),
    "approval": Scenario(
        "Cancel order J-9009 if it has shipped.",
        [make_tool_reply("get_order", "J-9009"), make_tool_reply("cancel_order", "J-9009")],
        None,
        is_paused=True,
    ),
}


def build_expected_values(name: str) -> dict[str, Any]:
    scenario = SCENARIOS[name]
    history = []
    if scenario.follows:
        previous = SCENARIOS[scenario.follows]
        history = [{"role": "user", "content": previous.question}, {"role": "assistant", "content": previous.answer}]
    tools = [
        {"name": tool, "input": arguments} | ({"error": REFUND_ERROR} if tool == "refund_order" else {})
        for reply in scenario.replies
        for tool, arguments in reply.tool_calls
    ]
    return {
        "system": SYSTEM_PROMPT,
        "history": history,
        "question": scenario.question,
        "answer": scenario.answer,
        "tools": tools[:-1] if scenario.is_paused else tools,
        "interrupted": scenario.is_paused,
        "cause": REFUND_ERROR if name == "tool_crash" else scenario.replies[-1].error,
    }
