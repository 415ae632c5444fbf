"""The options and the result of a comparison."""

from typing import Literal, NamedTuple

from streamproc.common.result_model import Result
from streamproc.insights.statistics.confidence_intervals import Estimate
from streamproc.insights.statistics.sequential_test import Outcome
from streamproc.insights.statistics.summary_statistics import Figures
from streamproc.store import Bucket

TOLERANCE = 0.02
MAX_WITHOUT_VERDICT = 0.05

CompareBy = Literal["prompt", "model"]
Method = Literal["same_hours", "same_hours_of_day", "pooled", "paired"]


class ComparisonOptions(NamedTuple):
    baseline: str
    candidate: str
    by: CompareBy
    tolerance: float
    max_without_verdict: float
    gates_only: bool

    @property
    def rate_name(self) -> str:
        return "gate pass rate" if self.gates_only else "pass rate"

    @property
    def variant_name(self) -> CompareBy:
        """The dimension that is held equal."""
        return "model" if self.by == "prompt" else "prompt"

    def get_version(self, bucket: Bucket) -> str:
        return bucket.prompt_version if self.by == "prompt" else bucket.model_version

    def get_variant(self, bucket: Bucket) -> str:
        return bucket.model_version if self.by == "prompt" else bucket.prompt_version


class Check(Result):
    name: Literal[
        "pass-rate",
        "required-cases",
        "judge-coverage",
        "all-traffic",
        "same-models",
        "same-prompts",
        "same-policy",
        "same-judge",
        "same-inputs",
    ]
    outcome: Outcome | Literal["WARN"]
    detail: str


class Side(Result):
    version: str
    """The prompt version or the model version, as `by` says."""
    prompt_version: str | None
    """None when models are compared across all prompts."""
    figures: Figures | None
    """Of all its traces in the period, after review. None if it has no traces yet."""
    compared_rate: float | None = None
    """The rate that `change` is computed from: before review, on the compared hours or inputs."""


class InputChange(Result):
    run_group_id: str
    baseline: float
    """The share of the input's runs that passed."""
    candidate: float

    def format_shares(self) -> str:
        return f"{self.baseline:.0%} to {self.candidate:.0%}"


class PairedInputs(Result):
    compared: int
    sampled: int
    """Omitted because a run had a sample rate under 1."""
    without_verdict: int
    """Omitted because all runs of one version are UNJUDGED."""
    baseline_only: int
    candidate_only: int
    regressed_count: int
    improved_count: int
    regressed: list[InputChange]
    """Up to 1,000, the largest change first."""
    improved: list[InputChange]


class Measurement(NamedTuple):
    """The result of one method."""

    checks: list[Check]
    method: Method | None = None
    change: Estimate | None = None
    rates: tuple[float | None, float | None] = (None, None)
    hours: tuple[str | None, str | None] = (None, None)
    inputs: PairedInputs | None = None


class Comparison(Result):
    outcome: Outcome
    summary: str
    """What was compared, over which hours, and what would settle it if it is undecided."""
    change: Estimate | None = None
    """The candidate's pass rate minus the baseline's, with an interval that allows for missing verdicts.

    Unless `method` is `paired`, the interval is valid under repeated polling.
    """
    baseline: Side
    candidate: Side
    by: CompareBy
    method: Method | None
    """`same_hours_of_day` and `pooled` are before-and-after comparisons. None if nothing could be compared."""
    first_hour: str | None
    """Of the candidate's compared traces, in UTC, such as `2026-08-04T10`."""
    last_hour: str | None
    inputs: PairedInputs | None
    """Set if `method` is `paired`."""
    application: str | None
    policy_id: str | None
    policy_label: str | None
    """The policy's id with its rule's name and first date."""
    tolerance: float
    gates_only: bool
    checks: list[Check]
