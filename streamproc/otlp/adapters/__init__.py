"""One adapter for each convention. A span may mix several, so each field comes from the first that records it."""

from dataclasses import fields
from functools import lru_cache
from typing import Any

from streamproc.otlp.adapters import (
    genai,
    general,
    google_adk,
    langfuse,
    llama_index,
    openinference,
    openllmetry,
    pydantic_ai,
    semantic_kernel,
    strands,
    vercel_ai,
)
from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Attributes, Events

ADAPTERS = tuple(
    module.ADAPTER
    for module in (
        pydantic_ai,
        strands,
        google_adk,
        semantic_kernel,
        vercel_ai,
        llama_index,
        openllmetry,
        openinference,
        genai,
        langfuse,
        general,
    )
)
"""In order of precedence."""

FRAMEWORK_LABEL_PREFIXES = ("ls_", "lc_", "langgraph_", "checkpoint_")
"""LangChain's own metadata, which is not a label."""

_MAX_CACHED_CHARACTERS = 16_000
_SOURCE_FIELDS = [field.name for field in fields(Adapter) if field.name not in ("markers", "labels", "label_prefixes")]


def select_adapter(attributes: Attributes, events: Events) -> Adapter:
    """Return the adapters that apply to a span, merged into one. Spans repeat their keys, so the result is cached."""
    joined_names = "\0".join([*attributes, *dict(events)] if events else attributes)
    is_cacheable = len(joined_names) <= _MAX_CACHED_CHARACTERS
    return (_merge_adapters if is_cacheable else _merge_adapters.__wrapped__)(joined_names)


@lru_cache(maxsize=512)
def _merge_adapters(joined_names: str) -> Adapter:
    """Omit the attribute keys that are absent, and resolve the label prefixes."""
    names, searchable_names = dict.fromkeys(joined_names.split("\0")), f"\0{joined_names}"
    adapters = [
        adapter
        for adapter in ADAPTERS
        if not adapter.markers
        or any(
            f"\0{marker}" in searchable_names if marker[-1] == "." else marker in names for marker in adapter.markers
        )
    ]
    sources: dict[str, Any] = {
        field: tuple(
            source for adapter in adapters for source in getattr(adapter, field) if callable(source) or source in names
        )
        for field in _SOURCE_FIELDS
    }
    labels = {key: name for adapter in adapters for key, name in adapter.labels.items() if key in names}
    for prefix in (prefix for adapter in adapters for prefix in adapter.label_prefixes):
        suffixes = (key.removeprefix(prefix) for key in names if key.startswith(prefix))
        labels |= {prefix + name: name for name in suffixes if not name.startswith(FRAMEWORK_LABEL_PREFIXES)}
    return Adapter(**sources, labels=labels)
