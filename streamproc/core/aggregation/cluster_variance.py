"""The sums from which cluster-robust confidence intervals are computed. A cluster is a run group, or else a session.

A cluster's totals are n traces, g that passed the gates (f failed them), w of judged weight and p of passed weight; o
is the passed weight before review minus p. `dn`, `dg`, `dw` and `dp` are the changes from one run.

The `group_` and `cross_` products are exact, but only when summed over every hour of a run group. The bin sums are
linear in the runs: they need no state for a cluster, do not depend on arrival order, and hold for any set of hours.
"""

from streamproc.core.contracts.records import Totals, VersionRunsDict
from streamproc.core.contribution import CLUSTER_BIN_COUNT, Contribution

PRODUCTS = ("nn", "ng", "gg", "ww", "wp", "pp")
BIN_NAMES = [tuple(f"bin:{column}{index}" for column in "nfwpo") for index in range(CLUSTER_BIN_COUNT)]


def add_bin_sums(totals: Totals, run: Contribution, dn: int, cluster_bin: int) -> None:
    """The `binned_` squares are those of single runs, which the bins' squares include."""
    n_name, f_name, w_name, p_name, o_name = BIN_NAMES[cluster_bin]
    totals[n_name] += dn
    if not run.run_group_id:
        totals["session_traces"] += dn
    if not run.gates_passed:
        totals[f_name] += dn
    elif weight := run.weight:
        dw, is_passed = dn * weight, run.status == "PASS"
        totals[w_name] += dw
        totals[p_name] += dw * is_passed
        totals["binned_ww"] += dw * weight
        totals["binned_wp"] += dw * weight * is_passed
        if run.judge_status:
            totals[o_name] += dw * run.prereview_pass_delta
            totals["binned_wo"] += dw * weight * run.prereview_pass_delta


def add_single_run_squares(totals: Totals, run: Contribution, dn: int) -> None:
    """Add the products of a run that is its own group."""
    totals["group_nn"] += dn
    if run.gates_passed:
        totals["group_ng"] += dn
        totals["group_gg"] += dn
    if weight := run.weight:
        square = dn * weight * weight
        totals["group_ww"] += square
        if run.status == "PASS":
            totals["group_wp"] += square
            totals["group_pp"] += square


def add_group_squares(totals: Totals, run: Contribution, dn: int, version_entry: VersionRunsDict) -> None:
    """`version_entry` is the state before the run is added."""
    n, g = version_entry["count"], version_entry["gate_passed"]
    if not (n and n + dn):
        totals["group_count"] += dn
    totals["group_nn"] += 2 * n * dn + 1
    if run.gates_passed:
        totals["group_ng"] += (n + g) * dn + 1
        totals["group_gg"] += 2 * g * dn + 1
    else:
        totals["group_ng"] += g * dn
    if weight := run.weight:
        w, p, dw = version_entry["judged_weight"], version_entry["passed_weight"], dn * weight
        dp = dw if run.status == "PASS" else 0
        totals["group_ww"] += (2 * w + dw) * dw
        totals["group_wp"] += (w + dw) * (p + dp) - w * p
        totals["group_pp"] += (2 * p + dp) * dp


def add_cross_products(totals: Totals, run: Contribution, dn: int, versions: list[VersionRunsDict]) -> None:
    """Pair the run with its group's runs of the same application and prompt version on other models."""
    for other in versions:
        if (
            other["prompt_version"] == run.prompt_version
            and other["model_version"] != run.model_version
            and other.get("application", "") == run.application
        ):
            n, g, w, p = other["count"], other["gate_passed"], other["judged_weight"], other["passed_weight"]
            dg, dw = dn * run.gates_passed, dn * run.weight
            dp = dw if run.status == "PASS" else 0
            totals["cross_nn"] += 2 * n * dn
            totals["cross_ng"] += n * dg + g * dn
            totals["cross_gg"] += 2 * g * dg
            totals["cross_ww"] += 2 * w * dw
            totals["cross_wp"] += w * dp + p * dw
            totals["cross_pp"] += 2 * p * dp
