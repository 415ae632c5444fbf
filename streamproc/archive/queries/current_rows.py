"""SQL that omits redelivered and superseded rows, as `core.contribution.apply_contribution` does for the totals."""

from itertools import pairwise
from math import ceil

from streamproc.archive.queries.filters import RowFilter
from streamproc.archive.queries.literals import join_conditions, quote_string, quote_strings
from streamproc.core.contracts.records import NOTICE_STATUSES
from streamproc.store import InvalidQuery

MAX_AGGREGATED_ROWS = 20_000_000
_MAX_SHARD_ROWS = 2_000_000  # deduplication and joins hold about 200 bytes for each row in memory
_SAMPLE_ROWS_PER_SHARD = 100

IS_NOTICE = f"status IN ({quote_strings(sorted(NOTICE_STATUSES))})"
LATEST_ARRIVAL_FIRST = "received_at DESC, received_offset DESC, content_hash DESC"
_CONTENT_RISK_SCORE = "max(risk_score) OVER (PARTITION BY trace_key, policy_id, content_key)"


def select_first_rows(source: str, partition: str, order: str) -> str:
    return (
        f"SELECT * EXCLUDE (row_rank) FROM (SELECT *, row_number() OVER (PARTITION BY {partition} ORDER BY {order}) "
        f"AS row_rank FROM ({source})) WHERE row_rank = 1"
    )


def select_current_decisions(predicate: str, before_review: bool = False) -> str:
    """Select one decision for each trace and policy. `predicate` must select all of a trace's rows, or none."""
    ranked = (
        f"SELECT *, first_value(content_key) OVER (PARTITION BY trace_key, policy_id ORDER BY {LATEST_ARRIVAL_FIRST}) "
        f"AS latest_content_key, {_CONTENT_RISK_SCORE} AS content_risk_score "
        f"FROM decisions WHERE NOT {IS_NOTICE} AND {predicate}"
    )
    return select_first_rows(
        "SELECT * EXCLUDE (latest_content_key, content_risk_score) REPLACE (content_risk_score AS risk_score) "
        f"FROM ({ranked}) WHERE content_key = latest_content_key",
        "trace_key, policy_id",
        f"reviewed {'ASC' if before_review else 'DESC'}, revision DESC, written_at DESC",
    )


def define_current_decisions(row_filter: RowFilter, before_review: bool = False) -> list[str]:
    """Return statements that define the view `current_decisions`: decisions, and the notices that have none yet.

    Only traces with several decisions are ranked, because sorting every row is ten times slower than counting keys.
    """
    in_period = has_row_in_period = join_conditions([*row_filter.build_time_conditions(), row_filter.shard_condition])
    if in_period != "TRUE":  # a resend can have another timestamp or run group, so its row is looked for everywhere
        has_row_in_period = f"trace_key IN (SELECT trace_key FROM decisions WHERE {in_period})"
    is_repeated = "trace_key IN (SELECT trace_key FROM repeated_traces)"
    pending = (
        f"SELECT notice.* FROM (SELECT * FROM decisions WHERE {IS_NOTICE} AND {has_row_in_period}) notice "
        "LEFT SEMI JOIN pending_traces USING (trace_key, policy_id)"
    )
    return [
        f"CREATE OR REPLACE TABLE repeated_traces AS SELECT trace_key FROM decisions WHERE NOT {IS_NOTICE} "
        f"AND {has_row_in_period} GROUP BY trace_key HAVING count(*) > 1",
        "CREATE OR REPLACE TABLE pending_traces AS SELECT trace_key, policy_id FROM "
        f"(SELECT trace_key, policy_id FROM decisions WHERE {IS_NOTICE} AND {in_period}) notice "
        f"LEFT ANTI JOIN (SELECT trace_key, policy_id FROM decisions WHERE NOT {IS_NOTICE}) decided "
        "USING (trace_key, policy_id)",
        "CREATE OR REPLACE VIEW current_decisions AS SELECT * FROM ("
        f"SELECT decisions.* FROM repeated_traces RIGHT ANTI JOIN decisions USING (trace_key) WHERE NOT {IS_NOTICE} "
        f"UNION ALL {select_current_decisions(is_repeated, before_review)} "
        f"UNION ALL {select_first_rows(pending, 'trace_key, policy_id', 'written_at DESC')}"
        f") WHERE {row_filter.build_decision_predicate()}",
    ]


def define_unique_traces(row_filter: RowFilter) -> list[str]:
    """Return statements that define the view `unique_traces`, with one row for each content that is not erased."""
    predicate = join_conditions([*row_filter.build_shared_conditions(), "erased_at IS NULL"])
    repeated = f"SELECT * FROM traces WHERE {predicate} AND content_key IN (SELECT content_key FROM repeated_contents)"
    return [
        f"CREATE OR REPLACE TABLE repeated_contents AS SELECT content_key FROM traces WHERE {predicate} "
        "GROUP BY content_key HAVING count(*) > 1",
        "CREATE OR REPLACE VIEW unique_traces AS "
        f"SELECT traces.* FROM repeated_contents RIGHT ANTI JOIN traces USING (content_key) WHERE {predicate} "
        f"UNION ALL {select_first_rows(repeated, 'content_key', 'written_at')}",
    ]


def split_into_shards(row_filter: RowFilter) -> list[RowFilter]:
    """Return filters that divide the traces between them, to be summed one at a time in bounded memory."""
    in_period = join_conditions(row_filter.build_time_conditions())
    [row] = row_filter.archive.query_rows(f"SELECT count(*) AS row_count FROM decisions WHERE {in_period}")
    if row["row_count"] > MAX_AGGREGATED_ROWS:
        raise InvalidQuery(
            f"the period has {row['row_count']:,} archived decisions and the limit is {MAX_AGGREGATED_ROWS:,}: "
            "narrow since and until"
        )
    shard_count = ceil(row["row_count"] / _MAX_SHARD_ROWS)
    if shard_count <= 1:
        return [row_filter]
    conditions = (f"abs(trace_key % {shard_count}) = {number}" for number in range(shard_count))
    return [row_filter._replace(shard_condition=condition) for condition in conditions]


def split_by_run_group(row_filter: RowFilter) -> list[RowFilter]:
    """Like `split_into_shards`, but by ranges of `run_group_id`, and without the traces that have none."""
    if len(split_into_shards(row_filter)) == 1:
        return [row_filter]
    is_sampled = f"trace_key % {ceil(_MAX_SHARD_ROWS / _SAMPLE_ROWS_PER_SHARD)} = 0"
    rows = row_filter.archive.query_rows(
        f"SELECT run_group_id FROM decisions WHERE {join_conditions(row_filter.build_time_conditions())} "
        f"AND run_group_id <> '' AND {is_sampled} ORDER BY 1"
    )
    sample = [row["run_group_id"] for row in rows]
    bounds = ["", *sample[_SAMPLE_ROWS_PER_SHARD::_SAMPLE_ROWS_PER_SHARD], None]
    return [
        row_filter._replace(
            shard_condition=f"run_group_id > {quote_string(low or '')}"
            + ("" if high is None else f" AND run_group_id <= {quote_string(high)}")
        )
        for low, high in pairwise(bounds)
    ]
