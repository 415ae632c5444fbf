"""The query parameters that tools expose, and their descriptions for the model."""

from typing import Annotated

from pydantic import Field

from streamproc.common.result_model import Result
from streamproc.core.contracts.records import Status
from streamproc.insights.comparison.results import TOLERANCE, CompareBy
from streamproc.insights.parameters import CompareParameters, ExplainParameters, SearchParameters, StatsParameters

SCOPE_ARGUMENTS = ("since", "application", "prompt_version", "model_version", "until")
PAGE_ARGUMENTS = ("since", "application", "prompt_version", "cursor")

ARGUMENT_DESCRIPTIONS = {
    "since": "A span before now, such as 24h or 7d, or a UTC date or time, such as 2026-08-04. All time if left out.",
    "until": "The end of the period, written as since is. Now if left out.",
    "application": "Only this application.",
    "pass_k": "Add the chance that k runs of one input all pass.",
    "prompt_version": "Only this prompt version.",
    "model_version": "Only this model version.",
    "policy_id": "Needed only if both versions ran under several policies.",
    "by": "What a row stands for; prompt if left out. version is a prompt with a model, and policy gives grand totals.",
    "step": "Chosen to suit the period if left out.",
    "cursor": "The next_cursor of the last result, for older entries.",
    "status": "Only this status.",
    "reason": "Only this reason, such as gate_failed:LATENCY_SLA, or all of a kind, such as below_threshold.",
    "baseline": "The version in use.",
    "candidate": "The version to be released.",
    "paired": "True for a test suite that ran the same inputs under both versions.",
    "version_kind": "Whether baseline and candidate are prompt versions or model versions; prompt if left out.",
    "tolerance_points": "The drop in pass rate that is acceptable, in percentage points; 2 if left out.",
    "text": "Part of the question or response, in any letter case.",
    "filter": "One KEY=VALUE. KEY is user_id, session_id, run_group_id, tool, failed_tool, reason, metadata.NAME or "
    "feedback (negative or positive). contains=TEXT searches earlier turns and tool calls too.",
    "metadata_key": "The metadata key whose values are the rows, such as tenant.",
    "trace_id": "As another tool gave it.",
}


class CompareArguments(CompareParameters):
    """Takes the tolerance in percentage points, the unit that questions use."""

    tolerance_points: Annotated[float, Field(ge=0, le=99)] = 100 * TOLERANCE
    version_kind: CompareBy = "prompt"


class _FilterArgument(Result):
    """Tools take scalars only, so one filter replaces `where`."""

    filter: str | None = None

    def list_filters(self) -> list[str]:
        return [self.filter] if self.filter else []


class SearchArguments(_FilterArgument, SearchParameters):
    status: Status | None = None


class SliceArguments(_FilterArgument, StatsParameters):
    metadata_key: str | None = None


class ExplainArguments(_FilterArgument, ExplainParameters):
    version_kind: CompareBy = "prompt"
