"""What an adapter declares: where one convention records each field of a step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamproc.otlp.spans import Span
from streamproc.otlp.values import MASKED

Sources = tuple[str | Callable[[Span], Any], ...]
"""Attribute keys and functions, in order of precedence. A function returns None for a value that is not recorded."""


@dataclass(frozen=True, eq=False)
class Adapter:
    markers: tuple[str, ...] = ()
    """Attribute keys or event names, or prefixes that end in a dot. Without markers, it applies to every span."""
    kind: Sources = ()
    """A key of `step_reader.KINDS`. Any other name is a chain."""
    model: Sources = ()
    input_tokens: Sources = ()
    output_tokens: Sources = ()
    instructions: Sources = ()
    """The system prompt, where it is not among the messages."""
    input_messages: Sources = ()
    """Anything that `messages.parse_messages` reads."""
    output_messages: Sources = ()
    uses_logs: Sources = ()
    """True if the instrumentation emits messages only as log records."""
    tool_definitions: Sources = ()
    input: Sources = ()
    """The input of an agent, a chain, a retriever or a tool."""
    output: Sources = ()
    name: Sources = ()
    """The name of a tool or a retriever."""
    call_id: Sources = ()
    documents: Sources = ()
    error: Sources = ()
    """The message of a failure that the span's status may not report."""
    interrupted: Sources = ()
    """True if the span paused the run without an exception."""
    metadata: Sources = ()
    """A JSON object of labels."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Label names by attribute key, in ascending precedence."""
    label_prefixes: tuple[str, ...] = ()
    """The rest of such a key is the label's name."""


def read_field(span: Span, sources: Sources) -> Any:
    """Return the first value that `span` records, or None."""
    attributes = span.attributes
    for source in sources:
        value = attributes.get(source) if isinstance(source, str) else source(span)
        if value is not None and value != MASKED:
            return value
    return None
