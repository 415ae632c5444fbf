"""The tool-calling loop: a model queries the store until it answers, within `MAX_TURNS` and `MAX_QUERIES`."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from streamproc.analyst.conversation import Conversation, InitialPrompt, Turn
from streamproc.analyst.tool import Json
from streamproc.analyst.tools import INSTRUCTIONS, TOOLS, try_call_tool
from streamproc.common.errors import StreamprocError
from streamproc.common.escaping import escape_line
from streamproc.common.retry import RetryPolicy
from streamproc.llm.chat import ToolCall
from streamproc.llm.errors import JudgeUnavailableError, ModelFailedError, RequestRejectedError
from streamproc.settings.judge import JudgeSettings
from streamproc.store import Store

MAX_TURNS = 8
MAX_QUERIES = 12
MAX_QUESTION_CHARACTERS = 4000

_RETRY_POLICY = RetryPolicy(initial_delay_s=1.5, max_delay_s=5, max_attempts=4, max_retry_after_s=30)
_THINKING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)
_QUERY_LIMIT_RESULT = {"error": "no more queries are allowed: answer now from the results that you have"}


class Query(NamedTuple):
    tool: str
    arguments: object
    result: Json
    """Exactly what was sent to the model: the result, or `error`."""


class Answer(NamedTuple):
    text: str
    queries: list[Query]


def answer_question(question: str, store: Store, model: str, settings: JudgeSettings) -> Answer:
    if not 0 < len(question.strip()) <= MAX_QUESTION_CHARACTERS:
        raise StreamprocError(f"the question must have 1 to {MAX_QUESTION_CHARACTERS:,} characters")
    if question.encode(errors="replace").decode() != question:
        raise StreamprocError("the question is not valid Unicode: check the terminal's encoding")
    store.check()  # fail before any billable call
    instructions = f"{INSTRUCTIONS}\nThe time is {datetime.now(UTC):%Y-%m-%dT%H:%MZ}. Write plain text, not Markdown."
    queries: list[Query] = []
    conversation = Conversation(model, settings, InitialPrompt(instructions, question, TOOLS))
    for remaining_turns in reversed(range(MAX_TURNS)):
        turn = _request_next_turn(conversation)
        if not turn.calls:
            return Answer(_extract_final_text(turn, model), queries)
        remaining_queries = MAX_QUERIES - len(queries) if remaining_turns > 1 else 0
        completed_queries = [_run_tool_call(call, store) for call in turn.calls[:remaining_queries]]
        queries += completed_queries
        skipped_count = len(turn.calls) - len(completed_queries)
        results = [query.result for query in completed_queries] + [_QUERY_LIMIT_RESULT] * skipped_count
        conversation.add_tool_results(list(zip(turn.calls, results, strict=True)))
    raise StreamprocError(f"{model} returned no answer in {MAX_TURNS} turns: ask a narrower question")


def _run_tool_call(call: ToolCall, store: Store) -> Query:
    return Query(call.name, call.arguments, try_call_tool(store, call.name, call.arguments))


def _request_next_turn(conversation: Conversation) -> Turn:
    try:
        return _RETRY_POLICY.call(conversation.request_turn, retry_on=(JudgeUnavailableError, ModelFailedError))
    except RequestRejectedError as error:
        raise StreamprocError(f"{error}: {escape_line(error.explanation[:300])}") from None


def _extract_final_text(turn: Turn, model: str) -> str:
    text = _THINKING.sub("", turn.text).strip()
    if not text:
        raise StreamprocError(f"{model} returned an empty answer")
    return f"{text} [truncated at the token limit]" if turn.is_truncated else text
