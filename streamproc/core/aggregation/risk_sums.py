"""The sums from which `insights.statistics.risk_control` narrows a pass rate with risk scores.

A trace has a score r, and a weight w: 1 / `sample_rate` if it was sampled, with or without a verdict, and else 0. Each
sum is kept for several powers of r, named by the suffix, so that a query can centre the scores on its own mean.

- `all`: of every scored trace.
- `gap`: times 1 - w. Its expected value is 0, whatever the scores are.
- `sampled`, `judged`, `passed`: of those traces, times w(w - 1). `prereview` is `passed` before review minus `passed`.

Traces with a sample rate of 0 are omitted, because no verdict represents them. All sums are linear in the traces,
so corrections can arrive in any order.
"""

from streamproc.core.contracts.records import NOTICE_STATUSES, WAITING, Totals
from streamproc.core.contribution import CLUSTER_BIN_COUNT, Contribution, compute_weight
from streamproc.core.sampling import NOT_SAMPLED

UNCLUSTERED, CLUSTERED = "risk:", "binned_risk:"
"""The prefixes of the sums over traces without and with a cluster bin."""
GAP_BIN_NAMES = [(f"risk_bin:s{index}", f"risk_bin:r{index}") for index in range(CLUSTER_BIN_COUNT)]
"""Each bin's `gap0` and `gap1`."""


def add_risk_sums(totals: Totals, run: Contribution, risk_score: float, sign: int) -> None:
    if not run.sample_rate or (run.status in NOTICE_STATUSES and run.status != WAITING):
        return
    prefix = UNCLUSTERED if run.cluster_bin is None else CLUSTERED
    weight = 0 if NOT_SAMPLED in run.reasons else compute_weight(run.sample_rate)
    gap = sign * (1 - weight)
    amounts: dict[str, float] = {"all": sign, "gap": gap}
    if run.cluster_bin is not None:
        count_name, score_name = GAP_BIN_NAMES[run.cluster_bin]
        totals[count_name] += gap
        totals[score_name] += gap * risk_score
    if weight > 1:
        amounts["sampled"] = excess = sign * weight * (weight - 1)
        totals[prefix + "sampled2"] += excess * risk_score * risk_score
        if run.weight:
            totals[prefix + "verdicts"] += sign
            amounts["judged"] = excess
            amounts["passed"] = excess * (run.status == "PASS")
            amounts["prereview"] = excess * run.prereview_pass_delta
    for name, amount in amounts.items():
        totals[f"{prefix}{name}0"] += amount
        totals[f"{prefix}{name}1"] += amount * risk_score
