"""An agent's health, which outlives its sessions."""

import threading
import time
from dataclasses import dataclass, field

from streamproc.runtime.offset_tracker import Offsets


@dataclass
class AgentStatus:
    """Shared between an agent's poll thread and the worker."""

    stop_event: threading.Event = field(default_factory=threading.Event)
    is_ready: bool = False
    has_started: bool = False
    """Whether the agent was ever ready."""
    is_recovering: bool = False
    """True from a restart until the agent makes progress. A restart loop does not count as activity."""
    error: BaseException | None = None
    """The agent's own exception, until it makes progress again."""
    last_active_s: float = field(default_factory=time.monotonic)
    committed_offsets: Offsets = field(default_factory=dict)
    topic_ids: dict[str, str] = field(default_factory=dict)
