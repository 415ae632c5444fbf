"""The trace contract. `schemas/eval_trace.json` is generated from it, and validation runs on that schema."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from streamproc.core.contracts.records import UnjudgedReason
from streamproc.core.limits import MAX_ID_BYTES

Identifier = Annotated[str, Field(max_length=MAX_ID_BYTES, json_schema_extra={"x-maxBytes": MAX_ID_BYTES})]
# Every JSON parser represents this range exactly.
Integer = Annotated[int, Field(ge=1 - 2**53, le=2**53 - 1)]
Count = Annotated[int, Field(ge=0, le=2**53 - 1)]
Score = Annotated[float, Field(ge=0, le=1)]
Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


def _keep_invalid_value(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return value


_T = TypeVar("_T")
Lenient = Annotated[_T | None, WrapValidator(_keep_invalid_value)]
"""An optional field whose value of another shape is kept, for `parse_trace` to convert or ignore."""


class Contract(BaseModel):
    """Unknown fields are accepted and kept."""

    model_config = ConfigDict(extra="allow", defer_build=True, use_attribute_docstrings=True)


class Chunk(Contract):
    chunk_id: str
    content: str
    score: Score | None
    """Relevance, higher is better; null when unknown."""


class RetrievalSnapshot(Contract):
    vector_store_id: str
    query: str
    chunks: list[Chunk]
    unscaled_scores: Lenient[bool] = None
    """The scores have no declared scale, so they are gated only if `retrieval_min_score` is set."""


class ToolCall(Contract):
    name: str
    latency_ms: Count
    timed_out: bool
    input: Any = None
    output: Any = None
    error: Lenient[str] = None
    """Why the call failed."""


class Message(Contract):
    """A message in OpenAI's chat format."""

    role: str
    content: Any = None
    """A string, or a list of content parts."""
    tool_calls: Any = None
    tool_call_id: Any = None
    name: Any = None


class ToolDefinition(Contract):
    name: str
    description: str | None = None
    parameters: Any = None
    """The JSON Schema of the tool's input."""


class ExpectedToolCall(Contract):
    name: str
    input: Any = None
    """Without one, any input matches."""


class RunError(Contract):
    type: str
    message: str | None = None


class TraceSpan(Contract):
    span_id: str
    parent_id: str | None = None
    name: str
    kind: str | None = None
    start_ms: float | None = None
    """The offset from the trace's `timestamp`."""
    duration_ms: float | None = None
    status: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class ExecutionStep(Contract):
    step_index: Integer
    description: str
    status: Literal["SUCCESS", "FAILURE", "SKIPPED"]


class TokensUsed(Contract):
    input_tokens: Count
    output_tokens: Count


class Trace(Contract):
    """One run of an LLM application."""

    prompt_version: Identifier
    model_version: Identifier
    run_group_id: Identifier
    """Groups several runs of one input; empty for none."""
    retrieval_snapshots: list[RetrievalSnapshot]
    tool_call_traces: list[ToolCall]
    execution_steps: list[ExecutionStep]
    final_response: str
    tokens_used: TokensUsed
    total_latency_ms: Count
    timestamp: Timestamp
    trace_id: Identifier | None = None
    """Without one, the trace gets 32 hex digits hashed from its bytes."""
    user_input: str | None = None
    """The question. Without it, the last user message is used, or else the retrieval queries."""
    reference: str | None = None
    """An expected answer."""
    metadata: dict[str, str] | None = None
    application: Lenient[Identifier] = None
    """Without it, the metadata's `service.name` is used."""
    session_id: Lenient[Identifier] = None
    """The conversation. A session is not a run group."""
    user_id: Lenient[Identifier] = None
    messages: Lenient[list[Message]] = None
    """All that preceded the response: the system prompt, earlier turns, tool calls and tool results."""
    tools: Lenient[list[ToolDefinition]] = None
    """The tools that were offered to the model."""
    error: Lenient[RunError] = None
    """The exception that ended the run."""
    expected_tool_calls: Lenient[list[ExpectedToolCall]] = None
    """The calls that a correct run makes. An empty list expects none."""
    spans: Lenient[list[TraceSpan]] = None
    """The steps of the run, for display."""
    unjudged_reason: Lenient[UnjudgedReason] = None
    """Why the response cannot be judged. Unless a gate fails, the decision is UNJUDGED with this reason."""
