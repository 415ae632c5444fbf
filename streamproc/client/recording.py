"""Records one run of the application. No method raises, and the application's exceptions propagate."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, Self

from streamproc.client.capture import get_capture_buffer
from streamproc.client.encoding import encode_json, snapshot_value, to_string
from streamproc.client.sender import Sender
from streamproc.core.contracts.records import (
    ChunkDict,
    ExecutionStepDict,
    RetrievalSnapshotDict,
    ToolCallDict,
    format_time,
)

P = ParamSpec("P")

_MAX_ERROR_CHARACTERS = 10_000
_INTERRUPTS = (KeyboardInterrupt, SystemExit, GeneratorExit)


@dataclass
class ToolCall:
    """Set `output` inside the block. Set `timed_out` or `error` for a failure that raises no exception."""

    output: Any = None
    timed_out: bool = False
    error: str | None = None


def _suppress_errors(method: Callable[P, None]) -> Callable[P, None]:
    """Record an exception instead of raising it. The trace is then dropped: a partial one could get a wrong verdict."""

    @wraps(method)
    def call_method(*arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            method(*arguments, **keywords)
        except Exception as error:
            recording: Any = arguments[0]
            recording._error_message = f"{method.__name__}() raised {type(error).__name__}"

    return call_method


class Recording:
    def __init__(
        self,
        sender: Sender,
        trace_id: object,
        fields: dict[str, Any],
        lists: dict[str, Any],
        metadata: Mapping[str, object] | None,
    ) -> None:
        self.trace_id = to_string(trace_id) if trace_id else os.urandom(16).hex()
        self._sender = sender
        self._fields = fields
        self._capture_buffer = get_capture_buffer()
        self._lists = lists
        self._metadata = metadata
        self._outcome: dict[str, Any] = {}
        self._started_s, self._started_at = time.perf_counter(), time.time()
        self._response = ""
        self._usage: list[tuple[int, int]] = []
        self._retrievals: list[RetrievalSnapshotDict] = []
        self._tools: list[ToolCallDict] = []
        self._steps: list[ExecutionStepDict] = []
        self._error_message = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, error: BaseException | None, *_: object) -> None:
        if error_type and not self._outcome:
            self._add_step(f"raised {error_type.__name__}")["status"] = "FAILURE"
            if not issubclass(error_type, _INTERRUPTS):
                self._outcome = {"error": {"type": error_type.__name__, "message": _format_error_message(error)}}
        self._submit_trace()
        if self._error_message:
            self._sender.drop_trace(f"recording failed: {self._error_message}")

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """Record an execution step, with status FAILURE if the block raises."""
        step = self._add_step(description)
        try:
            yield
        except BaseException:
            step["status"] = "FAILURE"
            raise

    @contextmanager
    def tool(self, name: str, input: Any = None) -> Iterator[ToolCall]:
        """Time a tool call. An exception sets `error`, and also `timed_out` if it has Timeout in a class name."""
        call, input_snapshot, started_s = ToolCall(), snapshot_value(input), time.perf_counter()
        try:
            with self.step(name):
                yield call
        except BaseException as error:
            call.timed_out = call.timed_out or any(
                "Timeout" in error_class.__name__ for error_class in type(error).__mro__
            )
            call.error = call.error or f"{type(error).__name__}: {_format_error_message(error)}".removesuffix(": ")
            raise
        finally:
            record: ToolCallDict = {
                "name": to_string(name),
                "input": input_snapshot,
                "latency_ms": _measure_elapsed_ms(started_s),
                "output": snapshot_value(call.output),
                "timed_out": bool(call.timed_out),
            }
            if call.error:
                record["error"] = to_string(call.error)
            self._tools.append(record)

    @_suppress_errors
    def retrieved(self, query: str, chunks: Iterable[str | Mapping[str, Any]], store: str = "default") -> None:
        """Record a retrieval. A chunk is a string, or a mapping with `content` and optional `chunk_id` and `score`.

        `score` must be in [0, 1], or it is recorded as unknown.
        """
        chunk_iterable = [chunks] if isinstance(chunks, str | Mapping) else chunks
        chunk_records = [_build_chunk(index, chunk) for index, chunk in enumerate(chunk_iterable, start=1)]
        self._retrievals.append(
            {"vector_store_id": to_string(store), "query": to_string(query), "chunks": chunk_records}
        )

    @_suppress_errors
    def used(self, input_tokens: int | None = 0, output_tokens: int | None = 0) -> None:
        """Adds one model call's tokens."""
        self._usage.append((int(input_tokens or 0), int(output_tokens or 0)))

    @_suppress_errors
    def respond(self, response: str | None) -> None:
        """Record the final answer. Without one, the trace fails the RESPONSE_SCHEMA gate."""
        self._response = "" if response is None else to_string(response)

    def set_messages(self, messages: Sequence[object]) -> None:
        """Record the model's input, in OpenAI's chat format. It replaces the `messages` of `Client.trace`."""
        self._lists["messages"] = snapshot_value(messages)

    def mark_interrupted(self) -> None:
        """Record that the run paused, as for an approval. It is UNJUDGED, even if an exception then ends the block."""
        self._outcome = {"unjudged_reason": "interrupted"}

    def _add_step(self, description: str) -> ExecutionStepDict:
        # Numbered at submission, because concurrent threads may add steps.
        step: ExecutionStepDict = {"step_index": 0, "description": to_string(description), "status": "SUCCESS"}
        self._steps.append(step)
        return step

    @_suppress_errors
    def _submit_trace(self) -> None:
        if self._error_message:
            return
        trace = {
            "trace_id": self.trace_id,
            "run_group_id": "",
            **{name: to_string(value) for name, value in self._fields.items() if value is not None},
            **{name: snapshot_value(value) for name, value in self._lists.items() if value is not None},
            **self._outcome,
            "retrieval_snapshots": self._retrievals,
            "tool_call_traces": self._tools,
            "execution_steps": [{**step, "step_index": index} for index, step in enumerate(self._steps, start=1)],
            "final_response": self._response,
            "tokens_used": {
                "input_tokens": sum(tokens for tokens, _ in self._usage),
                "output_tokens": sum(tokens for _, tokens in self._usage),
            },
            "total_latency_ms": _measure_elapsed_ms(self._started_s),
            "timestamp": format_time(self._started_at),
            "metadata": {to_string(key): to_string(value) for key, value in (self._metadata or {}).items()},
        }
        if self._capture_buffer is None:
            self._sender.submit_record(self.trace_id, encode_json(trace))
        else:
            self._capture_buffer.append(encode_json(trace))


def _format_error_message(error: BaseException | None) -> str:
    """A message can hold a whole response body, which could take the trace over its size limit."""
    message = to_string(error)
    return message if len(message) <= _MAX_ERROR_CHARACTERS else message[:_MAX_ERROR_CHARACTERS].rpartition(" ")[0]


def _measure_elapsed_ms(started_s: float) -> int:
    return int((time.perf_counter() - started_s) * 1000)


def _build_chunk(index: int, chunk: str | Mapping[str, Any]) -> ChunkDict:
    """A score outside 0..1 may be a distance, so it is unknown."""
    fields: Mapping[str, Any] = {"content": chunk} if isinstance(chunk, str) else chunk
    score = math.nan if fields.get("score") is None else float(fields["score"])
    return {
        "chunk_id": to_string(fields.get("chunk_id", f"chunk-{index}")),
        "content": to_string(fields["content"] or ""),
        "score": score if 0 <= score <= 1 else None,
    }
