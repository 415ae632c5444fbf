"""One parameter model for each query, shared by the HTTP routes, the console and the analyst's tools.

A field's docstring is its description in OpenAPI. The models are built at import: FastAPI warns about deferred ones.
"""

from typing import Annotated

from pydantic import ConfigDict, Field

from streamproc import insights
from streamproc.common.result_model import Result
from streamproc.core.contracts.records import Status
from streamproc.insights.comparison.results import MAX_WITHOUT_VERDICT, TOLERANCE, CompareBy
from streamproc.store import MAX_PAGE_SIZE, Queue, Store


class ScopeParameters(insights.Scope):
    # An ignored, misspelt filter would silently return statistics for all traces.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=False)


class FilterParameters(ScopeParameters):
    where: list[str] = Field(default=[])
    """`KEY=VALUE` filters on archived traces, all of which must hold, such as `metadata.tenant=acme`."""


class StatsParameters(FilterParameters):
    by: insights.By | Annotated[str, Field(pattern=r"^metadata\.")] = "version"
    """`version` is a prompt with a model. `metadata.NAME` reads the archive. A row has one policy and application."""
    pass_k: bool = False
    """Add the probability that k runs of one input all pass. This reads every run group."""

    def run_query(self, store: Store) -> insights.Stats:
        return insights.stats(store, self, self.by, pass_k=self.pass_k, where=self.where, feedback=True)


class TimelineParameters(ScopeParameters):
    by: insights.By = "prompt"
    step: insights.Step | None = None

    def run_query(self, store: Store) -> insights.Timeline:
        return insights.timeline(store, self, self.by, self.step)


class CompareParameters(ScopeParameters):
    baseline: str
    candidate: str
    by: CompareBy = "prompt"
    """Whether `baseline` and `candidate` are prompt versions or model versions."""
    paired: bool = False
    """Compare a suite input by input, matched by `run_group_id`. The interval is for a single look."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] = TOLERANCE
    """The acceptable drop in pass rate, as a fraction."""
    max_without_verdict: Annotated[float, Field(ge=0, le=1)] = MAX_WITHOUT_VERDICT
    gates_only: bool = False

    def run_query(self, store: Store) -> insights.Comparison:
        return insights.compare(
            store,
            self.baseline,
            self.candidate,
            self,
            by=self.by,
            paired=self.paired,
            tolerance=self.tolerance,
            max_without_verdict=self.max_without_verdict,
            gates_only=self.gates_only,
        )


class ExplainParameters(FilterParameters):
    baseline: str | None = None
    """Without two versions, the traces from `since` are compared with those before."""
    candidate: str | None = None
    by: CompareBy = "prompt"
    """Whether `baseline` and `candidate` are prompt versions or model versions."""

    def run_query(self, store: Store) -> insights.Explanation:
        return insights.explain_change(
            store, self, baseline=self.baseline, candidate=self.candidate, by=self.by, where=self.where
        )


class CalibrationParameters(ScopeParameters):
    def run_query(self, store: Store) -> insights.Calibration:
        return insights.calibrate(store, self)


class PageParameters(ScopeParameters):
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 50
    cursor: str | None = None
    """The `next_cursor` of the previous page."""


class DecisionListParameters(PageParameters):
    status: Status | None = None
    reason: str | None = None
    """A full reason code, such as `gate_failed:LATENCY_SLA`, or its prefix before the colon."""

    def run_query(self, store: Store) -> insights.DecisionPage:
        return insights.list_decisions(
            store, self, status=self.status, reason=self.reason, limit=self.limit, cursor=self.cursor
        )


class HighVarianceParameters(PageParameters):
    def run_query(self, store: Store) -> insights.DecisionPage:
        return insights.high_variance(store, self, limit=self.limit, cursor=self.cursor)


class RiskyTraceParameters(ScopeParameters):
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 50

    def run_query(self, store: Store) -> insights.RiskyTraces:
        return insights.list_risky_traces(store, self, limit=self.limit)


class RunGroupListParameters(PageParameters):
    unstable_only: bool = True

    def run_query(self, store: Store) -> insights.RunGroupPage:
        return insights.list_run_groups(
            store, self, unstable_only=self.unstable_only, limit=self.limit, cursor=self.cursor
        )


class ReviewQueueParameters(PageParameters):
    queue: Queue = "all"

    def run_query(self, store: Store) -> insights.DecisionPage:
        return insights.review_queue(store, self, queue=self.queue, limit=self.limit, cursor=self.cursor)


class SearchParameters(PageParameters, FilterParameters):
    text: str = ""
    """Part of the question or response, in any letter case."""

    def run_query(self, store: Store) -> insights.TracePage:
        return insights.search_traces(
            store, self, text=self.text, where=self.where, limit=self.limit, cursor=self.cursor
        )


class TraceHistoryParameters(Result):
    model_config = ConfigDict(defer_build=False)

    trace_id: str

    def run_query(self, store: Store) -> insights.TraceHistory:
        return insights.trace_history(store, self.trace_id)


class ShowParameters(TraceHistoryParameters):
    def run_query(self, store: Store) -> insights.TraceDetail:
        return insights.show_trace(store, self.trace_id)
