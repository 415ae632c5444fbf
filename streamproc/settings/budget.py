"""Sampling rate, budget and rate limits of the judge."""

from typing import Annotated, Literal

from pydantic import Field

from streamproc.settings.section import Section


class BudgetSettings(Section):
    sample_rate: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        default="auto", alias="STREAMPROC_JUDGE_SAMPLE_RATE"
    )
    """The fraction of gate-passing traces to judge; 0 runs the gates alone, and `auto` fits the quota and budget."""
    daily_budget_usd: float | None = Field(default=None, alias="STREAMPROC_JUDGE_DAILY_BUDGET_USD", gt=0)
    """The spending limit of all judge workers together for one UTC day; unset, only the quota limits the spend."""
    deadline_s: float = Field(default=86_400, alias="STREAMPROC_JUDGE_DEADLINE_S", gt=0)
    """How long a job may wait before it becomes UNJUDGED."""
    requests_per_minute: float = Field(default=250, alias="STREAMPROC_JUDGE_RPM", gt=0)
    """Judge requests a minute, for all judge workers together."""
    tokens_per_minute: float = Field(default=1_000_000, alias="STREAMPROC_JUDGE_TPM", gt=0)
    """Judge tokens a minute, for all judge workers together."""
    risk_cpu_fraction: float = Field(default=0.1, alias="STREAMPROC_RISK_CPU_FRACTION", ge=0, le=1)
    """The fraction of a core that a gate worker may spend on risk scores. 0 turns off scoring and daily training."""

    @property
    def uses_risk_model(self) -> bool:
        return self.risk_cpu_fraction > 0 and self.sample_rate != 0
