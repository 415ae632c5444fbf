"""Caches recent verdicts in the judge agent's table, so that a resent or redelivered trace is not paid for twice."""

from collections.abc import Mapping

import orjson

from streamproc.core.contracts.records import DecisionDict, JudgeJobDict, dump_compact_json
from streamproc.evaluation.gate_runner import build_decision
from streamproc.runtime.table import Key, PartitionedTable

_CACHED_FIELDS = ("overall_status", "reasons", "sample_rate", "judge_result", "excerpt", "judge_id")


def build_verdict_key(partition: int, job: JudgeJobDict) -> Key:
    """The content hash covers the trace id."""
    suffix = "/on-demand" if job.get("unjudged_decision") else ""  # its verdict must not enter the sample
    return partition, f"{job['policy_id']}/{job['content_hash']}{suffix}".encode()


class VerdictCache:
    def __init__(self, table: PartitionedTable) -> None:
        self._table = table

    def get_cached(self, key: Key, job: JudgeJobDict, now: str) -> DecisionDict | None:
        """Return the cached verdict as a decision for `job`, or None."""
        if (serialized := self._table.get(key)) is None:
            return None
        fields = orjson.loads(serialized)
        # One hash decides each time that a trace is received, so the highest rate is its inclusion probability.
        if job["sample_rate"] > fields["sample_rate"]:
            fields["sample_rate"] = job["sample_rate"]
            self._table[key] = dump_compact_json(fields)
        return build_decision(job, fields.pop("overall_status"), fields.pop("reasons"), now, **fields)

    def put_cached(self, key: Key, decision: DecisionDict) -> None:
        fields: Mapping[str, object] = decision
        self._table[key] = dump_compact_json({name: fields[name] for name in _CACHED_FIELDS if name in fields})
