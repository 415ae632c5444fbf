"""The result of `explain`."""

from typing import Literal

from streamproc.common.result_model import Result
from streamproc.insights.statistics.confidence_intervals import Estimate

RateMeasure = Literal["pass_rate", "gate_pass_rate"]
Measure = Literal[RateMeasure, "share"]
MEASURE_NAMES = {"pass_rate": "pass rate", "gate_pass_rate": "gate pass rate", "share": "share of traces"}


class Cause(Result):
    key: str
    """`metadata.NAME`, `tool`, `failed_tool`, `prompt_version`, `model_version` or `reason`."""
    value: str
    measure: Measure
    """What changed: the slice's own rate, or its share of all traces."""
    baseline: float
    candidate: float
    effect: float
    """The part of the overall change that it accounts for. Slices overlap, so effects do not add up."""
    p_value: float
    """Multiplied by the number of tests."""
    description: str
    examples: list[str] = []  # noqa: RUF012
    """Trace ids."""


class ExplainedSide(Result):
    label: str
    traces: int
    judged: int
    rate: float
    """Of the explanation's `measure`, before review."""


class Explanation(Result):
    summary: str
    policy_id: str
    application: str
    measure: RateMeasure
    """The gate pass rate if a side has no judged trace."""
    baseline: ExplainedSide
    candidate: ExplainedSide
    change: Estimate
    causes: list[Cause]
    """Slices and tools, the strongest evidence first."""
    reasons: list[Cause]
    """Reasons for not passing whose share changed, the strongest evidence first."""
    slice_count: int
    """The slices and reasons that were tested."""
    skipped_keys: list[str]
    """Metadata keys that were not tested, because they have too many values or there are too many keys."""
