from .archive_access import ArchiveOffError
from .calibration import Calibration, calibrate
from .comparison.gate import compare
from .comparison.results import Comparison
from .comparison.selection import PolicyMismatch
from .decisions import (
    DecisionPage,
    DecisionSummary,
    TraceHistory,
    all_decisions,
    high_variance,
    list_decisions,
    review_queue,
    trace_history,
)
from .drift_detection import Drift, drift
from .explanation.explain import explain_change
from .explanation.results import Cause, Explanation
from .exports import (
    InvalidQuery,
    NotFound,
    Publish,
    Queue,
    ReviewConflict,
    ReviewReceipt,
    Verdict,
    erase,
    submit_review,
)
from .groups import RunGroupDetail, RunGroupPage, list_run_groups, run_group
from .rates import By, Stats, Step, Timeline, VersionStats, stats, timeline
from .risky_traces import RiskyTrace, RiskyTraces, list_risky_traces
from .scope import Scope
from .search import TracePage, TraceSummary, search_traces
from .statistics.confidence_intervals import Estimate
from .statistics.summary_statistics import Figures
from .trace_detail import TraceDetail, show_trace

__all__ = [
    "ArchiveOffError",
    "By",
    "Calibration",
    "Cause",
    "Comparison",
    "DecisionPage",
    "DecisionSummary",
    "Drift",
    "Estimate",
    "Explanation",
    "Figures",
    "InvalidQuery",
    "NotFound",
    "PolicyMismatch",
    "Publish",
    "Queue",
    "ReviewConflict",
    "ReviewReceipt",
    "RiskyTrace",
    "RiskyTraces",
    "RunGroupDetail",
    "RunGroupPage",
    "Scope",
    "Stats",
    "Step",
    "Timeline",
    "TraceDetail",
    "TraceHistory",
    "TracePage",
    "TraceSummary",
    "Verdict",
    "VersionStats",
    "all_decisions",
    "calibrate",
    "compare",
    "drift",
    "erase",
    "explain_change",
    "high_variance",
    "list_decisions",
    "list_risky_traces",
    "list_run_groups",
    "review_queue",
    "run_group",
    "search_traces",
    "show_trace",
    "stats",
    "submit_review",
    "timeline",
    "trace_history",
]
