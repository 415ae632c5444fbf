"""The input of an evaluator: named texts, a conversation and a context, quoted as JSON so that all is data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import orjson

from streamproc.core.contracts.records import ToolDefinitionDict, TraceDict
from streamproc.core.contracts.trace_fields import get_question, get_response, get_tool_schema
from streamproc.core.redaction import Redactor
from streamproc.evaluation.conversation import NO_RESULT_SUFFIX, Turn, build_conversation
from streamproc.evaluation.readable_text import format_value
from streamproc.llm.tokens import BYTES_PER_TOKEN, estimate_tokens
from streamproc.policy.models import JudgeOptions

Redact: TypeAlias = Callable[[str], str]

_MIN_CHUNK_BYTES = 200
_RESERVED_FRACTION = 1 / 8  # of the budget, for the latest history, and again for the tools
_TURN_OVERHEAD_BYTES = len('{"assistant":},')
_TRUNCATION_MARKER = " [cut]"


def create_redactor(options: JudgeOptions) -> Redact:
    """Return a function that redacts the texts of one trace with consistent placeholders."""
    return Redactor().redact_text if options.redact else str


class InputFeatures(NamedTuple):
    """What determines the criteria that apply to an input."""

    has_context: bool
    has_reference: bool


@dataclass(frozen=True)
class JudgeInput:
    texts: dict[str, str]
    context: list[str]
    """The chunks, then the tool calls that are not in `history`."""
    truncated_fields: frozenset[str] = frozenset()
    """The names of the texts that were truncated, and `context`, `conversation` or `tools` if a part of it was."""
    history: Sequence[Turn] = ()
    tools: Sequence[str] = ()

    @cached_property
    def sources(self) -> list[str]:
        """The chunks and the tool results, then the tool results of earlier turns, newest first."""
        entries = dict.fromkeys([*self.context, *reversed(self._get_turns("tool"))])
        return [entry for entry in entries if not entry.endswith(NO_RESULT_SUFFIX)]

    @property
    def evidence(self) -> list[str]:
        """All that can support a claim: `sources`, the system prompt and the user's messages."""
        texts = [self.texts.get("system prompt"), self.texts.get("question"), *reversed(self._get_turns("user"))]
        return list(dict.fromkeys([*self.sources, *filter(None, texts)]))

    @property
    def assistant_turns(self) -> list[str]:
        return self._get_turns("assistant")

    @property
    def features(self) -> InputFeatures:
        return InputFeatures(bool(self.sources), "reference" in self.texts)

    @cached_property
    def serialized(self) -> bytes:
        # The parts that many traces share come first, for a provider that caches prefixes.
        parts = {
            "system prompt": self.texts.get("system prompt"),
            "tools": self.tools,
            "conversation": [{role: text} for role, text in self.history],
            "context": self.context,
        }
        return orjson.dumps({name: part for name, part in parts.items() if part} | self.texts)

    @property
    def token_count(self) -> int:
        return estimate_tokens(self.serialized)

    def truncate_to_tokens(self, max_tokens: int) -> "JudgeInput":
        """Truncates the oldest history, then the tools, then the longest of the texts and of the context's entries.

        The texts and the context each get at least half of what the history and the tools leave.
        """
        if self.token_count <= max_tokens:
            return self
        keys = ["context", *self.texts, *["conversation"] * bool(self.history), *["tools"] * bool(self.tools)]
        remaining_bytes = int(max_tokens * BYTES_PER_TOKEN) - _measure_bytes(keys)
        reserved_bytes = int(remaining_bytes * _RESERVED_FRACTION)
        context_bytes = _measure_bytes(self.context)
        core_bytes = context_bytes + _measure_bytes(list(self.texts.values()))
        history, tools = list(self.history), list(self.tools)
        if history:
            history = _truncate_oldest(
                history, max(reserved_bytes, remaining_bytes - core_bytes - _measure_bytes(tools))
            )
            remaining_bytes -= _measure_bytes([{role: text} for role, text in history])
        if tools:
            tools = _truncate_entries(tools, max(reserved_bytes, remaining_bytes - core_bytes))
            remaining_bytes -= _measure_bytes(tools)
        values = list(self.texts.values())
        if core_bytes > remaining_bytes:
            values = _truncate_longest(values, max(remaining_bytes // 2, remaining_bytes - context_bytes))
        texts = dict(zip(self.texts, values, strict=True))
        context = _truncate_entries(self.context, remaining_bytes - _measure_bytes(values))
        before = self.texts | {"context": self.context, "conversation": list(self.history), "tools": list(self.tools)}
        after = texts | {"context": context, "conversation": history, "tools": tools}
        truncated_fields = self.truncated_fields.union(name for name in before if before[name] != after[name])
        return JudgeInput(texts, context, truncated_fields, history, tools)

    def _get_turns(self, role: str) -> list[str]:
        return [turn.text for turn in self.history if turn.role == role]


def build_judge_input(trace: TraceDict, redact: Redact) -> JudgeInput:
    """Redacts before any truncation, which could leave a partial secret that no pattern matches."""
    question, response = format_value(get_question(trace)), format_value(get_response(trace))
    conversation = build_conversation(trace, question, response)
    texts = {
        "question": question,
        "reference": format_value(trace.get("reference")),
        "response": response,
        "system prompt": conversation.system_prompt,
    }
    contents = dict.fromkeys(
        chunk["content"] for snapshot in trace["retrieval_snapshots"] for chunk in snapshot["chunks"]
    )
    chunks = [format_value(content) for content in contents if content.strip()]
    return JudgeInput(
        {name: redact(text) for name, text in texts.items() if text},
        [redact(entry) for entry in (*chunks, *conversation.tool_calls)],
        history=[Turn(role, redact(text)) for role, text in conversation.history],
        tools=[redact(_format_tool(tool)) for tool in trace.get("tools") or ()],
    )


def truncate_text(text: str, max_bytes: int) -> str:
    """Truncate to at most `max_bytes` bytes of JSON, or to the truncation marker alone."""
    size = len(orjson.dumps(text))
    if size <= max_bytes:
        return text
    max_text_bytes = max(max_bytes - len(_TRUNCATION_MARKER), 2)
    while size > max_text_bytes:
        text = text[: len(text) * max_text_bytes // size]
        size = len(orjson.dumps(text))
    return text + _TRUNCATION_MARKER


def _truncate_longest(strings: list[str], max_total_bytes: int) -> list[str]:
    max_total_bytes -= len(strings) + 1  # commas and brackets
    limit = max_total_bytes
    for index, size in enumerate(sorted(len(orjson.dumps(chunk)) for chunk in strings)):
        limit = max_total_bytes // (len(strings) - index)
        if size > limit:
            break
        max_total_bytes -= size
    return [truncate_text(chunk, limit) for chunk in strings]


def _measure_bytes(value: object) -> int:
    return len(orjson.dumps(value))


def _truncate_entries(entries: list[str], max_total_bytes: int) -> list[str]:
    if _measure_bytes(entries) <= max_total_bytes:
        return entries
    max_count = max(1, max_total_bytes // _MIN_CHUNK_BYTES)
    if len(entries) > max_count:  # the best chunks come first, and the decisive tool calls last
        entries = entries[: (max_count + 1) // 2] + entries[len(entries) - max_count // 2 :]
    return _truncate_longest(entries, max_total_bytes)


def _truncate_oldest(history: list[Turn], max_bytes: int) -> list[Turn]:
    """Keep the latest turns. The oldest of them ends with the truncation marker if anything was removed."""
    if _measure_bytes([{role: text} for role, text in history]) <= max_bytes:
        return history
    max_bytes -= 2 * _TURN_OVERHEAD_BYTES + len(_TRUNCATION_MARKER)
    for index in reversed(range(len(history))):
        role, text = history[index]
        size_bytes = _measure_bytes(text) + _TURN_OVERHEAD_BYTES
        if size_bytes > max_bytes:
            return [Turn(role, truncate_text(text + _TRUNCATION_MARKER, max_bytes)), *history[index + 1 :]]
        max_bytes -= size_bytes
    return history


def _format_tool(tool: ToolDefinitionDict) -> str:
    description, parameters = format_value(tool.get("description")), format_value(get_tool_schema(tool))
    return " ".join(filter(None, [f"{tool['name']}:", description, parameters and f"Parameters: {parameters}"]))
