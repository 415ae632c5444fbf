"""The usage reports that workers exchange about the judge's quota and budget, and their aggregation."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from streamproc.quota.budget import SECONDS_PER_DAY
from streamproc.quota.pacing import PacingInputs
from streamproc.quota.rate_limiter import JobUsage

LEASE_TIMEOUT_S = 6.0
"""A worker's quota lease expires this long after its last report, by the broker's clock."""

Reporter = Literal["gate", "judge", "replay"]
Amount = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class UsageReport(BaseModel):
    """A record on `judge-usage`. Releases run side by side in an upgrade, so a new field needs a default."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)

    worker: str
    role: Reporter
    sequence: int = 0
    leaving: bool = False
    day: int = 0
    """Days since 1970, in UTC."""
    claims: dict[str, tuple[int, Amount]] = {}
    """For each judge of that day, the sequence of its last report and the dollars that it may have spent.

    Every report repeats all claims, so the last few records of the topic are all that a new worker needs.
    """
    usage: tuple[Annotated[float, Field(ge=1)], Amount, Amount] | None = None
    """Calls, tokens and dollars of an average job."""

    share: Fraction = 0
    """Claimed fraction of the quota. Effective once the worker reads it back, limited by earlier claims."""
    demand: Fraction = 0
    spent_usd: Amount = 0
    trust: Annotated[float, Field(gt=0, le=1)] = 1
    pauses: int = 0
    pause_left_s: Amount = 0
    backlog: int = 0

    paused_models: list[str] = []
    is_answered: bool = False
    """A judge call succeeded in the last few seconds."""
    budget_usd: Amount | None = None
    """The daily budget, or 0 without one."""
    is_budget_spent: bool = False

    traffic: Amount = 0
    debt: Amount = 0


class UsageRegistry:
    """One worker's view. Every worker reads the reports in the same order, which orders their claims."""

    def __init__(self, worker: str) -> None:
        self.worker = worker
        self.day = 0
        self.claims: dict[str, tuple[int, float]] = {}
        self.usage: JobUsage | None = None
        self._latest: dict[str, tuple[float, UsageReport]] = {}

    def advance_day(self, epoch_s: float) -> None:
        if (day := int(epoch_s // SECONDS_PER_DAY)) > self.day:
            self.day, self.claims = day, {}

    def add_report(self, report: UsageReport, broker_time_s: float) -> None:
        self._latest[report.worker] = (broker_time_s, report)
        self._latest = {
            worker: (received_s, latest)
            for worker, (received_s, latest) in self._latest.items()
            if received_s > broker_time_s - LEASE_TIMEOUT_S and not latest.leaving
        }
        if report.day == self.day:
            for worker, claim in report.claims.items():
                self.claims[worker] = max(claim, self.claims.get(worker, claim))
        # Gates only relay `usage`, so that it survives while no judge runs.
        if report.usage and (report.role == "judge" or self.usage is None):
            self.usage = JobUsage(*report.usage)

    def get_peer_reports(self, *roles: str) -> list[UsageReport]:
        return [report for _, report in self._latest.values() if report.role in roles and report.worker != self.worker]

    def sum_peer_claims_usd(self) -> float:
        return sum(usd for worker, (_, usd) in self.claims.items() if worker != self.worker)

    def sum_peer_spend_usd(self) -> float:
        """Return the other workers' spend. A worker whose lease expired is charged its full claim."""
        spend_by_worker = {
            report.worker: report.spent_usd
            for report in self.get_peer_reports("judge", "replay")
            if report.day == self.day
        }
        return sum(
            spend_by_worker.get(worker, usd) for worker, (_, usd) in self.claims.items() if worker != self.worker
        )

    def build_pacing_inputs(self) -> PacingInputs:
        judges, gates = self.get_peer_reports("judge"), self.get_peer_reports("gate")
        usages = [report.usage for report in judges if report.usage] or [self.usage or PacingInputs().usage]
        return PacingInputs(
            usage=JobUsage(*(sum(amounts) / len(usages) for amounts in zip(*usages, strict=True))),
            rate_multiplier=max((report.trust for report in judges), default=1.0),
            spent_usd=self.sum_peer_spend_usd(),
            backlog=sum(report.backlog for report in judges),
            peer_traffic=sum(report.traffic for report in gates),
            peer_debt=sum(report.debt for report in gates),
        )
