"""The contracts of `run-groups` and `rollups`."""

from streamproc.core.contracts.trace import Contract, Count, Timestamp


class CriterionSpread(Contract):
    """One criterion across the judged runs of a version."""

    count: Count
    mean: float
    stddev: float
    sum: float
    sum_of_squares: float


class VersionRuns(Contract):
    prompt_version: str
    model_version: str
    count: Count
    status_counts: dict[str, int]
    gate_passed: Count
    judged_weight: float
    passed_weight: float
    criteria: dict[str, CriterionSpread]
    last_hour: str
    """The latest UTC hour with a run. `hour_count` and `hour_weight` are its part of `count` and `judged_weight`."""
    hour_count: int
    hour_weight: float
    application: str = ""
    missing_verdicts: int = 0
    """Runs that are UNJUDGED although their sample rate was 1."""
    prereview_pass_delta: int = 0
    """The number of runs that passed before any review, minus the number that pass now."""


class RunGroup(Contract):
    """The runs of one input under one policy."""

    run_group_id: str
    policy_id: str
    count: Count
    """Distinct traces with a decision."""
    status_counts: dict[str, int]
    unstable: bool
    """Within one version, runs both pass and fail, or a criterion's deviation is over 0.15."""
    versions: list[VersionRuns]
    """One entry for each application, prompt version and model version: the 50 with the latest runs."""
    sequence: Count
    """Increases with every change: of two records for a group, the higher is current."""
    updated_at: Timestamp


class Rollup(Contract):
    """One writer's running totals. Readers keep each writer's highest `sequence` and sum over writers."""

    policy_id: str
    prompt_version: str
    model_version: str
    application: str = ""
    hour: Timestamp
    """The start of the UTC hour of the traces' own timestamps."""
    writer: str
    """Differs between applications."""
    totals: dict[str, float]
    """Sums over current decisions; an absent name is 0, and a correction can make one writer's sum negative.

    Counts: `traces` (decided), `waiting`, `lost` (dead letters), `gate_passed` (of the decided), `judged`,
    `reviewed`, `missing` (sampled, without a verdict), `zero_rate` (passed the gates at a sample rate of 0),
    `status:STATUS`, `reason:CODE`, `rule:NAME`, `judge_id:ID`,
    `latency_up_to:MS` (the smallest bound that holds, or `inf`).
    Sums: `latency_ms`, `input_tokens`, `output_tokens`, `judge_input_tokens`, `judge_output_tokens`,
    `judge_cost_usd`.
    Weighted by 1 / `sample_rate`: `judged_weight`, `passed_weight`, `review_weight`, `missing_weight`,
    `score_weight:CRITERION`, `score_sum:CRITERION`.
    Add `prereview:STATUS` to a count, or `prereview_weight:STATUS` to a weight, for its value before any review.
    Sums over run groups of products of a group's totals for these versions, where n is `traces`, g `gate_passed`,
    w `judged_weight` and p `passed_weight`: `group_nn`, `group_ng`, `group_gg`, `group_ww`, `group_wp`, `group_pp`.
    They give intervals that repeated runs of one input do not narrow. When adding models up, add `cross_nn` to
    `cross_pp` to them, which pair runs on different models. These hold only when summed over all hours.
    The `bin:` sums hold for any period, and for sessions too: n, f (gate failures), w and p of the run groups and
    sessions that hash to each of 64 bins. Other names are internal.
    """
    sequence: Count
    updated_at: Timestamp
