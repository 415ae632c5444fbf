"""Reads the prompt version, the run group, the session and metadata from attributes."""

from typing import Any

from streamproc.otlp.adapters import FRAMEWORK_LABEL_PREFIXES
from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Attributes
from streamproc.otlp.values import coerce_object, coerce_string


def read_labels(attributes: Attributes, adapter: Adapter, metadata: Any = None) -> dict[str, str]:
    """`streamproc.*` overrides a convention's names, which override the keys of `metadata`."""
    labels = {}
    if metadata is not None:
        for key, value in coerce_object(metadata).items():
            if not key.startswith(FRAMEWORK_LABEL_PREFIXES) and (text := coerce_string(value)):
                labels[key] = text
    for key, name in adapter.labels.items():
        if text := coerce_string(attributes.get(key)):
            labels[name] = text
    return labels
