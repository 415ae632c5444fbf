"""The sums of `core.aggregation.risk_sums` over archived decisions, without those before review."""

from streamproc.archive.queries.literals import quote_string
from streamproc.archive.tables import Row
from streamproc.core.aggregation.risk_sums import CLUSTERED, GAP_BIN_NAMES, UNCLUSTERED
from streamproc.core.contracts.records import Totals
from streamproc.core.contribution import compute_weight
from streamproc.core.sampling import NOT_SAMPLED

_IS_SCORED = "risk_score IS NOT NULL AND sample_rate > 0 AND status NOT IN ('LOST', 'WITHDRAWN')"
_WEIGHT = (
    f"(CASE WHEN array_has(reasons, {quote_string(NOT_SAMPLED)}) THEN 0 "
    f"ELSE least(1 / nullif(sample_rate, 0), {compute_weight(1e-300)}) END)"
)
_AMOUNTS = {
    "all": "1",
    "gap": f"(1 - {_WEIGHT})",
    "sampled": f"{_WEIGHT} * ({_WEIGHT} - 1)",
    "judged": "weight * (weight - 1)",
    "passed": "weight * (weight - 1) * (status = 'PASS')::INT",
}
_TERMS = {
    **{f"{name}0": amount for name, amount in _AMOUNTS.items()},
    **{f"{name}1": f"{amount} * risk_score" for name, amount in _AMOUNTS.items()},
    "sampled2": f"{_AMOUNTS['sampled']} * risk_score * risk_score",
    "verdicts": "(weight > 1)::INT",
}
RISK_SUMS = {f"risk_{name}": f"sum(CASE WHEN {_IS_SCORED} THEN {term} END)" for name, term in _TERMS.items()}
"""Aggregate expressions by column name."""


def add_risk_row(totals: Totals, row: Row) -> None:
    """`row` has one `cluster_bin`, and `RISK_SUMS` unless no trace is scored."""
    if not row.get("risk_all0"):
        return
    cluster_bin = row["cluster_bin"]
    for name in _TERMS:
        totals[(UNCLUSTERED if cluster_bin is None else CLUSTERED) + name] += row[f"risk_{name}"]
    if cluster_bin is not None:
        for power, name in enumerate(GAP_BIN_NAMES[cluster_bin]):
            totals[name] += row[f"risk_gap{power}"]
