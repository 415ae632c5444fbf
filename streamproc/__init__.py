"""Judge LLM applications as they run.

The names load on first use, so that importing a part such as `streamproc.reports` imports nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamproc.batch.evaluator import Evaluator, read_traces
    from streamproc.common.errors import StreamprocError
    from streamproc.core.contracts.decision import Decision
    from streamproc.core.contracts.trace import Trace
    from streamproc.core.validation.trace_parser import InvalidTrace
    from streamproc.experiments.experiment import Experiment
    from streamproc.runtime.agent import AgentContext, agent
    from streamproc.runtime.batches import Batches
    from streamproc.runtime.faust_topics import get_topics
else:
    _MODULES = {
        "AgentContext": "runtime.agent",
        "Batches": "runtime.batches",
        "Decision": "core.contracts.decision",
        "Evaluator": "batch.evaluator",
        "Experiment": "experiments.experiment",
        "InvalidTrace": "core.validation.trace_parser",
        "StreamprocError": "common.errors",
        "Trace": "core.contracts.trace",
        "agent": "runtime.agent",
        "get_topics": "runtime.faust_topics",
        "read_traces": "batch.evaluator",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


__all__ = [
    "AgentContext",
    "Batches",
    "Decision",
    "Evaluator",
    "Experiment",
    "InvalidTrace",
    "StreamprocError",
    "Trace",
    "agent",
    "get_topics",
    "read_traces",
]
