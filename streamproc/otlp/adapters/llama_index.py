"""LlamaIndex, whose OpenInference tool spans record an envelope around the tool's result."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Span
from streamproc.otlp.values import coerce_object


def _read_tool_output(span: Span) -> Any:
    value = span.attributes.get("output.value")
    envelope = coerce_object(value) if type(value) is str and '"raw_output"' in value else {}
    return envelope.get("raw_output") if "tool_name" in envelope else None


ADAPTER = Adapter(markers=("tool.name",), output=(_read_tool_output,))
