"""The tables' columns. Users query them, so a column can be added but not changed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

ColumnType = Literal["string", "long", "double", "boolean", "timestamp", "array<string>", "array<double>"]
Row: TypeAlias = dict[str, Any]
"""A value by column name. A timestamp is in microseconds since the epoch, and an absent column is null."""

PARTITION_COLUMN = "day"

_COMMON_COLUMNS: dict[str, ColumnType] = {
    PARTITION_COLUMN: "string",  # the UTC date of `written_at`, so retention drops whole partitions
    "written_at": "timestamp",  # increases within a write
    "trace_id": "string",
    "timestamp": "timestamp",
    "received_at": "timestamp",
    "erased_at": "timestamp",
    # Keyed hashes. They are integers, which filter, join and group several times faster than strings.
    "trace_key": "long",
    "content_key": "long",  # of `trace_id` and `content_hash`
    "user_key": "long",
    "session_key": "long",
}
_RUN_COLUMNS: dict[str, ColumnType] = {
    "content_hash": "string",
    "received_offset": "long",
    "application": "string",
    "prompt_version": "string",
    "model_version": "string",
    "run_group_id": "string",
    "session_id": "string",
    "total_latency_ms": "long",
    "input_tokens": "long",
    "output_tokens": "long",
}


class TableDefinition(NamedTuple):
    name: str
    own_columns: Mapping[str, ColumnType]
    erased_columns: Mapping[str, str | None]
    """What erasure sets each column to: another column's value if that is not null, or else for None, null."""
    text_columns: tuple[str, ...]
    """Long values that are rarely equal. They get no dictionary and no statistics."""
    common_columns: Mapping[str, ColumnType] = _COMMON_COLUMNS

    @property
    def columns(self) -> dict[str, ColumnType]:
        return {**self.common_columns, **self.own_columns}


TRACES = TableDefinition(
    "traces",
    {
        **_RUN_COLUMNS,
        "user_id": "string",
        "metadata_keys": "array<string>",
        "metadata_values": "array<string>",
        "tools": "array<string>",
        "failed_tools": "array<string>",
        "error_type": "string",
        "question": "string",
        "response": "string",
        "trace": "string",
    },
    dict.fromkeys(
        ("user_key", "user_id", "metadata_keys", "metadata_values", "error_type", "question", "response", "trace")
    ),
    ("question", "response", "trace"),
)
DECISIONS = TableDefinition(
    "decisions",
    {
        **_RUN_COLUMNS,
        "policy_id": "string",
        "revision": "long",
        "reviewed": "boolean",
        "status": "string",
        "judge_status": "string",
        "reasons": "array<string>",
        "gates_passed": "boolean",
        "sample_rate": "double",
        "weight": "double",
        "risk_score": "double",
        "cluster_bin": "long",
        "score_names": "array<string>",
        "score_values": "array<double>",
        "judge_id": "string",
        "judge_input_tokens": "long",
        "judge_output_tokens": "long",
        "judge_cost_usd": "double",
        "rule": "string",
        "eval_timestamp": "timestamp",
        "decision": "string",
        "decision_without_text": "string",
    },
    {"user_key": None, "decision": "decision_without_text"},
    ("decision", "decision_without_text"),
)
FEEDBACK = TableDefinition(
    "feedback",  # `content_key` identifies the trace, the name and the user; its latest row is current
    {"name": "string", "value": "double", "sentiment": "string", "comment": "string", "user_id": "string"},
    dict.fromkeys(("user_key", "user_id", "comment")),
    ("comment",),
)
TABLES = (TRACES, DECISIONS, FEEDBACK)

# Derived from the others. It names metadata only by keyed hashes, so erasure has nothing to remove from it.
SLICE_SUMMARY = TableDefinition(
    "slice_summary",
    {
        "hour": "long",
        **dict.fromkeys(("policy_id", "application", "prompt_version", "model_version"), "string"),
        "name_key": "long",
        "value_key": "long",
        "value_written_at": "long",  # of a row of `traces` that holds the value
        "row_count": "long",
        "sum_names": "array<string>",
        "sum_values": "array<double>",
        "state": "string",
    },
    {},
    ("state",),
    {PARTITION_COLUMN: "string"},
)


def convert_to_key(subject_hash: str) -> int:
    """Convert 16 hexadecimal digits to the signed integer of a `_key` column."""
    return int.from_bytes(bytes.fromhex(subject_hash), signed=True)


def convert_to_hash(key: int) -> str:
    return key.to_bytes(8, signed=True).hex()
