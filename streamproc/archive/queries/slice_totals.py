"""Sums archived decisions into the totals that `core.aggregation.aggregator` keeps. A test holds the two equal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamproc.archive.queries.current_rows import (
    IS_NOTICE,
    define_current_decisions,
    define_unique_traces,
    split_by_run_group,
    split_into_shards,
)
from streamproc.archive.queries.filters import RowFilter, build_metadata_expression
from streamproc.archive.queries.literals import join_conditions
from streamproc.archive.queries.slice_risk import RISK_SUMS, add_risk_row
from streamproc.archive.queries.time_ranges import HOUR_US, build_period_expression
from streamproc.archive.tables import Row
from streamproc.core.aggregation.aggregator import LATENCY_BOUNDS_MS
from streamproc.core.aggregation.cluster_variance import BIN_NAMES, PRODUCTS
from streamproc.core.contracts.records import LOST, NOTICE_STATUSES, WAITING, Totals
from streamproc.core.contribution import compute_weight
from streamproc.core.sampling import NOT_SAMPLED
from streamproc.store import InvalidQuery

MAX_SLICES = 2000
_CARDINALITY_SAMPLE_ROWS = 200_000
_OUTCOME_COLUMNS = "status, gates_passed, reviewed, judge_id, rule, reason_list, score_list, is_grouped, cluster_bin"
_AMOUNT_COLUMNS = ("input_tokens", "output_tokens", "judge_input_tokens", "judge_output_tokens", "judge_cost_usd")
_SUMS = {
    "traces": "count(*)",
    "latency_ms": "sum(total_latency_ms::DOUBLE)",  # an integer sum can overflow
    **{name: f"sum({name}::DOUBLE)" for name in _AMOUNT_COLUMNS},
    "judged_weight": "sum(weight)",
    "trace_ww": "sum(weight * weight)",
    "zero_rate": "sum((sample_rate = 0)::INT)",
    "inverse_rate": f"sum(least(1 / nullif(sample_rate, 0), {compute_weight(1e-300)}) * (sample_rate > 0)::INT)",
    **{f"up_to_{bound}": f"sum((total_latency_ms <= {bound})::INT)" for bound in LATENCY_BOUNDS_MS},
}

SliceKey = tuple[Any, ...]


class SliceTotals(NamedTuple):
    totals: Totals
    hours: Counter[int]
    """The number of rows by hour since the epoch. It has at least the first hour and the last."""


Slices = defaultdict[SliceKey, SliceTotals]


def create_slices() -> Slices:
    return defaultdict(lambda: SliceTotals(defaultdict(int), Counter()))


def sum_slices(row_filter: RowFilter, columns: Sequence[str], metadata_name: str | None) -> Slices:
    """Return the totals by the values of `columns`, followed by the metadata value (None without `metadata_name`).

    A column can be `hour`. The totals lack the products of run groups, which are not sums over traces.
    """
    slices, keys = create_slices(), [*columns, "slice"]
    sql = _select_sums(row_filter, _select_source(metadata_name), ", ".join(keys))
    for row in _iterate_rows(split_into_shards(row_filter), sql, metadata_name):
        totals, hours = slices[tuple(row[name] for name in keys)]
        if row["is_bin_row"]:
            _add_bin_row(totals, row)
            add_risk_row(totals, row)
        else:
            _add_outcome_row(totals, row)
            hours.update(dict.fromkeys((row["first_hour"], row["last_hour"]), row["traces"]))
    return slices


def add_group_products(
    slices: Slices, row_filter: RowFilter, columns: Sequence[str], metadata_name: str | None
) -> None:
    """Does nothing if each slice with run groups has sessions too, since its intervals then use the bins alone."""
    if any(totals["grouped_traces"] and not totals["session_traces"] for totals, _ in slices.values()):
        keys = [*columns, "slice"]
        sql = _select_group_products(_select_source(metadata_name), ", ".join(keys))
        for row in _iterate_rows(split_by_run_group(row_filter), sql, metadata_name):
            for name in PRODUCTS:
                slices[tuple(row[key] for key in keys)].totals[f"group_{name}"] += row[name]


def _select_source(metadata_name: str | None) -> str:
    decisions = f"(SELECT *, {build_period_expression(HOUR_US)} AS hour FROM current_decisions)"
    if not metadata_name:
        return f"(SELECT *, NULL::VARCHAR AS slice FROM {decisions})"
    slices = f"SELECT content_key, {build_metadata_expression(metadata_name)} AS slice FROM unique_traces"
    return f"({slices}) slices RIGHT JOIN {decisions} hourly USING (content_key)"


def _iterate_rows(shards: list[RowFilter], sql: str, metadata_name: str | None) -> Iterator[Row]:
    for shard in shards:
        setup = define_current_decisions(shard) + (define_unique_traces(shard) if metadata_name else [])
        yield from shard.archive.query_rows(sql, setup)


def check_slice_count(row_filter: RowFilter, metadata_name: str) -> None:
    predicate = join_conditions([*row_filter.build_shared_conditions(), *row_filter.iterate_trace_conditions()])
    [row] = row_filter.archive.query_rows(
        f"SELECT count(DISTINCT slice) AS slice_count FROM (SELECT {build_metadata_expression(metadata_name)} AS slice "
        f"FROM traces WHERE {predicate} LIMIT {_CARDINALITY_SAMPLE_ROWS})"
    )
    if row["slice_count"] > MAX_SLICES:
        raise InvalidQuery(f"metadata.{metadata_name:.80} has more than {MAX_SLICES:,} values: select one with where")


def _select_sums(row_filter: RowFilter, source: str, keys: str) -> str:
    """Select each slice's sums by outcome and by cluster bin, from one scan."""
    [row] = row_filter.archive.query_rows(
        "SELECT max(cardinality(score_values)) AS score_count, count(risk_score) AS risk_count FROM decisions "
        f"WHERE {join_conditions([*row_filter.build_time_conditions(), '(weight > 0 OR risk_score IS NOT NULL)'])}"
    )
    score_sums = {
        f"score_{index}": f"sum(weight * score_values[{index + 1}])" for index in range(row["score_count"] or 0)
    }
    sums = _SUMS | score_sums | (RISK_SUMS if row["risk_count"] else {})
    rows = (
        "SELECT *, array_to_string(reasons, chr(0)) AS reason_list, array_to_string(score_names, chr(0)) "
        f"AS score_list, run_group_id <> '' AS is_grouped FROM {source}"
    )
    cells = (
        f"SELECT {keys}, {_OUTCOME_COLUMNS}, min(hour) AS first_hour, max(hour) AS last_hour, "
        f"{', '.join(f'{expression} AS {name}' for name, expression in sums.items())} "
        f"FROM ({rows}) GROUP BY {keys}, {_OUTCOME_COLUMNS}"
    )
    is_passed, has_bin = "(status = 'PASS')::INT", "(cluster_bin IS NOT NULL)::INT"
    return (
        f"SELECT {keys}, {_OUTCOME_COLUMNS}, status IS NULL AS is_bin_row, min(first_hour) AS first_hour, "
        f"max(last_hour) AS last_hour, {', '.join(f'sum({name}) AS {name}' for name in sums)}, "
        f"sum(traces * (NOT {IS_NOTICE})::INT) AS decided, sum(traces * (NOT gates_passed)::INT) AS gate_failed, "
        f"sum(judged_weight * {is_passed}) AS passed_weight, sum(trace_ww * {is_passed}) AS trace_wp, "
        f"sum(traces * {has_bin}) AS binned FROM ({cells}) "
        f"GROUP BY GROUPING SETS (({keys}, {_OUTCOME_COLUMNS.removesuffix(', cluster_bin')}), ({keys}, cluster_bin))"
    )


def _select_group_products(source: str, keys: str) -> str:
    groups = (
        f"SELECT {keys}, count(*)::DOUBLE AS n, sum(gates_passed::INT)::DOUBLE AS g, sum(weight) AS w, "
        f"sum(weight * (status = 'PASS')::INT) AS p FROM {source} WHERE run_group_id <> '' AND NOT {IS_NOTICE} "
        f"GROUP BY {', '.join(dict.fromkeys([*keys.split(', '), 'prompt_version', 'run_group_id']))}"
    )
    products = ", ".join(f"sum({name[0]} * {name[1]}) AS {name}" for name in PRODUCTS)
    return f"SELECT {keys}, {products} FROM ({groups}) GROUP BY {keys}"


def _add_bin_row(totals: Totals, row: Row) -> None:
    if row["cluster_bin"] is None:
        totals["unclustered_traces"] += row["decided"]
        return
    columns = ("decided", "gate_failed", "judged_weight", "passed_weight")
    for name, column in zip(BIN_NAMES[row["cluster_bin"]], columns, strict=False):
        totals[name] += row[column]
    totals["binned_ww"] += row["trace_ww"]
    totals["binned_wp"] += row["trace_wp"]


def _add_outcome_row(totals: Totals, row: Row) -> None:
    status, count = row["status"], row["traces"]
    if status in NOTICE_STATUSES:
        totals["waiting"] += count * (status == WAITING)
        totals["lost"] += count * (status == LOST)
        return
    for name in ("traces", "latency_ms", *_AMOUNT_COLUMNS, "judged_weight", "passed_weight", "trace_ww", "trace_wp"):
        totals[name] += row[name]
    gate_passed, weight, reasons = count - row["gate_failed"], row["judged_weight"], _split_list(row["reason_list"])
    totals["gate_passed"] += gate_passed
    totals["reviewed"] += count * row["reviewed"]
    totals["judged"] += count * bool(weight)
    totals["review_weight"] += weight * (status == "REVIEW")
    names = [f"status:{status}", *(f"reason:{reason}" for reason in reasons)]
    for name in names + [f"{column}:{row[column]}" for column in ("judge_id", "rule") if row[column]]:
        totals[name] += count
    faster_count = 0
    for bound in LATENCY_BOUNDS_MS:
        totals[f"latency_up_to:{bound}"] += row[f"up_to_{bound}"] - faster_count
        faster_count = row[f"up_to_{bound}"]
    for index, criterion in enumerate(_split_list(row["score_list"])):
        totals[f"score_weight:{criterion}"] += weight
        totals[f"score_sum:{criterion}"] += row[f"score_{index}"]
    if status == "UNJUDGED":
        totals["zero_rate"] += row["zero_rate"]
        if NOT_SAMPLED not in reasons:
            totals["missing"] += count - row["zero_rate"]
            totals["missing_weight"] += row["inverse_rate"]
    if row["is_grouped"]:
        totals["grouped_traces"] += count
    else:
        totals["session_traces"] += row["binned"]
        squares = (count, gate_passed, gate_passed, row["trace_ww"], row["trace_wp"], row["trace_wp"])
        for name, square in zip(PRODUCTS, squares, strict=True):
            totals[f"group_{name}"] += square


def _split_list(joined: str | None) -> list[str]:
    return joined.split("\0") if joined else []
