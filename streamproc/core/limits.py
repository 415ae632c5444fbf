"""Documented limits on size and nesting."""

MAX_TRACE_BYTES = 4 * 1024 * 1024
MAX_NESTING = 200
MAX_ID_BYTES = 256
MAX_DECISION_BYTES = 64_000
MAX_VIOLATIONS = 100
MAX_VERSIONS_PER_GROUP = 50
NEW_SERIES_ALLOWANCE = 100
"""The number of recently added versions, per partition, from which a new one needs several traces to get a rollup."""
MAX_COMMENT_CHARACTERS = 10_000
"""Of feedback."""
