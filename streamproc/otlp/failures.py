"""Reads how a span failed. Frameworks also raise exceptions to pause a run or to transfer control."""

import re

from streamproc.otlp.spans import Span
from streamproc.otlp.steps import Step, StepError
from streamproc.otlp.values import coerce_string

_MAX_MESSAGE_CHARACTERS = 2000
_TYPE_PREFIX = re.compile(r"([A-Za-z_][\w.]*)(?:: |\()")
_INTERRUPT = re.compile(r"(?<!Keyboard)Interrupt(Exception)?$|ApprovalRequired$|CallDeferred$|WaitingForEvent$")
_CONTROL_FLOW = re.compile(r"(ParentCommand|GeneratorExit|StopAsyncIteration)$")
_TIMEOUT = re.compile(r"time[d_ -]*out|deadline.?exceeded", re.IGNORECASE)


def add_failure(span: Span, step: Step, recorded_message: str) -> None:
    error = _read_error(span, recorded_message)
    if _INTERRUPT.search(error["type"]):
        step["interrupted"] = True
    elif not _CONTROL_FLOW.search(error["type"]):
        step["failed"], step["error"] = True, error
        if step["kind"] == "tool":
            # The message alone decides only without a type: "timeout must be positive" is no timeout.
            is_message_decisive = not error["type"] or "timed out" in error["message"]
            step["timed_out"] = bool(_TIMEOUT.search(error["type"] + (error["message"] if is_message_decisive else "")))


def _read_error(span: Span, recorded_message: str) -> StepError:
    exception = next((body for name, body in reversed(span.events) if name == "exception"), {})
    description = span.status_message or recorded_message
    error_type = coerce_string(exception.get("exception.type") or span.attributes.get("error.type"))
    if not error_type and (match := _TYPE_PREFIX.match(description)) and not match[1].islower():
        error_type = match[1]
    message = coerce_string(exception.get("exception.message")) or description.removeprefix(f"{error_type}: ")
    message = message.partition("Traceback (most recent call last)")[0].strip()
    return {"type": error_type[:200], "message": message[:_MAX_MESSAGE_CHARACTERS]}
