"""Diverts the client's traces while an experiment runs in the process, so that they are not live traffic."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_call_traces: ContextVar[list[bytes] | None] = ContextVar("call_traces", default=None)
_active_calls: dict[int, list[bytes]] = {}


def get_capture_buffer() -> list[bytes] | None:
    """Return the list that receives a trace in place of the sender, or None outside an experiment."""
    traces = _call_traces.get()
    # A thread that the target starts has no context, so its trace belongs to no call and is discarded.
    return [] if traces is None and _active_calls else traces


@contextmanager
def capture_traces() -> Iterator[list[bytes]]:
    """Collect the JSON of the traces that are recorded in the block's context, in the order of their end."""
    traces: list[bytes] = []
    token = _call_traces.set(traces)
    _active_calls[id(traces)] = traces
    try:
        yield traces
    finally:
        del _active_calls[id(traces)]
        _call_traces.reset(token)
