"""The sums by slice and cluster bin from which `explain` estimates rates and their variances."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.archive.queries.current_rows import define_current_decisions, define_unique_traces
from streamproc.archive.queries.filters import METADATA_PREFIX, RowFilter, build_metadata_expression
from streamproc.archive.queries.literals import join_conditions, quote_string
from streamproc.archive.queries.slice_totals import MAX_SLICES
from streamproc.archive.tables import Row
from streamproc.core.contribution import CLUSTER_BIN_COUNT

MAX_METADATA_KEYS = 20
ALL_TRACES, REASON = "", "reason"
_KEY_SAMPLE_ROWS = 200_000
_SUMS = (
    "count(*) AS traces, sum(gates_passed::INT) AS gate_passed, sum((weight > 0)::INT) AS judged, "
    "sum(weight) AS weight, sum(passed_weight) AS passed_weight, sum(weight * weight) AS squared_weight"
)


class MetadataKeys(NamedTuple):
    selected: list[str]
    skipped: list[str]
    """With too many values, such as a request id, or beyond `MAX_METADATA_KEYS`."""


def read_series_days(row_filter: RowFilter, is_candidate: str) -> list[Row]:
    """Return each `policy_id`, `application` and `is_candidate` with its `last_time`."""
    return row_filter.archive.query_rows(
        f"SELECT * FROM (SELECT policy_id, application, {is_candidate} AS is_candidate, "
        "max(timestamp) AS last_time FROM decisions "
        f"WHERE {row_filter.build_decision_predicate()} AND status <> 'LOST' GROUP BY 1, 2, 3) "
        "WHERE is_candidate IS NOT NULL"
    )


def select_metadata_keys(row_filter: RowFilter, is_candidate: str) -> MetadataKeys:
    """Select from a sample of each side, since a key can be new."""
    predicate = join_conditions([*row_filter.build_shared_conditions(), *row_filter.iterate_trace_conditions()])
    samples = " UNION ALL ".join(
        f"(SELECT metadata_keys, metadata_values FROM traces WHERE {predicate} AND {side} LIMIT {_KEY_SAMPLE_ROWS})"
        for side in (is_candidate, f"NOT {is_candidate}")
    )
    rows = row_filter.archive.query_rows(
        "SELECT name, count(DISTINCT value) AS value_count, count(*) AS trace_count FROM "
        f"(SELECT unnest(metadata_keys) AS name, unnest(metadata_values) AS value FROM ({samples})) "
        f"WHERE name <> '' GROUP BY name ORDER BY trace_count DESC, name LIMIT {5 * MAX_METADATA_KEYS}"
    )
    selected = [row["name"] for row in rows if row["value_count"] <= MAX_SLICES][:MAX_METADATA_KEYS]
    return MetadataKeys(selected, [METADATA_PREFIX + row["name"] for row in rows if row["name"] not in selected])


def read_slice_bins(
    row_filter: RowFilter, is_candidate: str, version_columns: Sequence[str], metadata_names: Sequence[str]
) -> list[Row]:
    """Return `_SUMS`, of the judge's statuses before review, by `key`, `value`, `is_candidate` and `bin`.

    `is_candidate` is an SQL condition that is null for a trace on neither side.
    """
    runs = (
        f"SELECT content_key, prompt_version, model_version, reasons, gates_passed, weight, {is_candidate} AS "
        f"is_candidate, coalesce(cluster_bin, trace_key & {CLUSTER_BIN_COUNT - 1}) AS bin, "
        "weight * (coalesce(judge_status, status) = 'PASS')::INT AS passed_weight FROM current_decisions "
        f"WHERE status NOT IN ('LOST', 'WITHDRAWN') AND {is_candidate} IS NOT NULL"
    )
    narrow_runs = "SELECT content_key, is_candidate, bin, gates_passed, weight, passed_weight FROM runs"
    joined = f"({narrow_runs}) JOIN unique_traces USING (content_key)"
    slices = [
        (ALL_TRACES, "''", "runs"),
        *((column, column, "runs") for column in version_columns),
        (REASON, "unnest(reasons)", "runs WHERE weight > 0 OR NOT gates_passed"),
        ("tool", "unnest(tools)", joined),
        ("failed_tool", "unnest(failed_tools)", f"{joined} WHERE NOT empty(failed_tools)"),
        *((METADATA_PREFIX + name, build_metadata_expression(name), joined) for name in metadata_names),
    ]
    setup = [
        *define_current_decisions(row_filter, before_review=True),
        *define_unique_traces(row_filter),
        f"CREATE VIEW runs AS {runs}",
        # One statement each, so that only one join is in memory at a time.
        *(
            f"CREATE TABLE sums_{number} AS SELECT {quote_string(key)} AS key, value, is_candidate, bin, {_SUMS} FROM "
            f"(SELECT {value} AS value, is_candidate, bin, gates_passed, weight, passed_weight FROM {source}) "
            "WHERE value IS NOT NULL GROUP BY value, is_candidate, bin"
            for number, (key, value, source) in enumerate(slices)
        ),
    ]
    return row_filter.archive.query_rows(
        " UNION ALL ".join(f"SELECT * FROM sums_{number}" for number in range(len(slices))), setup
    )
