"""A step: a span reduced to the convention-independent fields that a trace needs."""

from typing import Any, Literal, Required, TypedDict

from streamproc.core.contracts.records import ChunkDict, ToolDefinitionDict
from streamproc.otlp.messages import Message

Kind = Literal["model", "retrieval", "tool", "agent", "chain", "guardrail", "other", "log"]


class StepError(TypedDict):
    type: str
    message: str


class LogEntry(TypedDict):
    id: str
    time_ns: int
    messages: list[Message]
    reply: Message | None


class Step(TypedDict, total=False):
    """Stored as JSON in a topic and a changelog: add fields, and never change one."""

    kind: Required[Kind]
    """`other` is unrelated to an LLM. `log` holds the log records of the span `parent_id`."""
    span_id: Required[str]
    parent_id: Required[str]
    name: Required[str]
    start_ns: Required[int]
    end_ns: Required[int]
    failed: Required[bool]
    labels: Required[dict[str, str]]
    error: StepError
    interrupted: bool
    """The span paused the run, for example to await approval."""
    entry: bool
    """The span's parent is in another process."""
    oversized: bool
    """Marks a placeholder for a step that exceeds the record size limit."""
    dropped_attributes: int
    truncated: bool
    """An attribute that has the messages was cut."""
    uses_logs: bool
    """The instrumentation is known to emit messages only as log records."""
    question: str
    answer: str | None
    model: str
    input_tokens: int
    output_tokens: int
    messages: list[Message]
    continues: bool
    """`messages` starts at the previous call's reply. The history that precedes it is in that call's step."""
    reply: Message
    tools: list[ToolDefinitionDict]
    entries: list[LogEntry]
    source: str
    query: str
    chunks: list[ChunkDict] | None
    tool: str
    call_id: str
    input: Any
    output: Any
    """A tool's result, or the return value of an agent or a chain if it is not text."""
    timed_out: bool


def has_output(step: Step) -> bool:
    """Return whether an agent, a chain or an application's own span states what it returned."""
    return step["kind"] in ("agent", "chain", "other") and (bool(step.get("answer")) or "output" in step)


def compute_duration_ms(step: Step) -> int:
    return (step["end_ns"] - step["start_ns"]) // 1_000_000
