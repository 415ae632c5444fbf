"""The stored format: each record's keys. Stores outlive releases, so existing keys cannot change."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest, xxh3_128_hexdigest

from streamproc.core.aggregation.aggregator import RollupKey, get_stored_key
from streamproc.core.contracts.records import DecisionDict, RunGroupDict
from streamproc.core.limits import MAX_ID_BYTES
from streamproc.store.tables import TOTALS, DecisionRow, TotalsRow

MAX_RECORD_BYTES = 300_000  # the other columns must also fit in DynamoDB's 400 KB item limit
_AUDIT_SLOT_COUNT = 50
_MAX_POINTERS_PER_GROUP = 100
_HASH_SEED = 1  # differs from the sampler's seed, so that audits are independent of sampling

Source = Literal["gates", "judge", "audit", "person", "risk75", "risk50", "risk25", "risk10"]
_RISK_BANDS: dict[Source, float] = {"risk75": 0.75, "risk50": 0.5, "risk25": 0.25, "risk10": 0.1}
"""The lowest `risk_score` of an unjudged decision in each partition."""


class RecordLimitError(ValueError):
    """A record exceeds a limit of the store."""


class IndexPartition(NamedTuple):
    """A decision is in one partition, which costs one index write. A shard accepts 1,000 writes a second."""

    status: str
    source: Source
    shard_count: int

    @property
    def shard_ids(self) -> list[str]:
        return [f"{self.status}#{self.source}#{shard}" for shard in range(self.shard_count)]


RISK_PARTITIONS = tuple(IndexPartition("UNJUDGED", source, 2) for source in _RISK_BANDS)
DECISION_PARTITIONS = (
    *RISK_PARTITIONS,
    IndexPartition("UNJUDGED", "gates", 16),
    IndexPartition("FAIL", "gates", 16),
    IndexPartition("PASS", "judge", 4),
    IndexPartition("FAIL", "judge", 4),
    IndexPartition("REVIEW", "judge", 4),
    IndexPartition("PASS", "audit", 1),
    IndexPartition("FAIL", "audit", 1),
    IndexPartition("PASS", "person", 1),
    IndexPartition("FAIL", "person", 1),
)
_SHARD_IDS = {(partition.status, partition.source): partition.shard_ids for partition in DECISION_PARTITIONS}
UNPUBLISHED_PARTITION = "unpublished"
"""Indexes a review from its claim until its delivery to the `decisions` topic is confirmed."""

STABLE_GROUP_SHARDS = [f"groups#stable#{shard}" for shard in range(8)]
UNSTABLE_GROUP_SHARDS = [f"groups#unstable#{shard}" for shard in range(8)]
UNLISTED_GROUP_SHARDS = [f"groups#unlisted#{shard}" for shard in range(8)]
"""Groups with fewer than two verdicts. Only pass^k and paired comparisons read them."""
DAYS_PARTITION = "days"


def get_audit_slot(trace_id: str) -> int:
    """Hash a trace to one of `_AUDIT_SLOT_COUNT` slots. Audits take the lowest; slot 0 has its own index partitions."""
    return (xxh3_64_intdigest(trace_id.encode(), _HASH_SEED) >> 32) % _AUDIT_SLOT_COUNT


def _get_source(decision: DecisionDict) -> Source:
    status = decision["overall_status"]
    if status == "UNJUDGED":
        if risk_score := decision.get("risk_score"):
            return next((source for source, min_score in _RISK_BANDS.items() if risk_score >= min_score), "gates")
        return "gates"
    if status == "REVIEW":
        return "judge"
    if decision.get("review"):
        return "person"
    if status == "FAIL" and not decision.get("judge_result"):
        return "gates"
    return "audit" if get_audit_slot(decision["trace_id"]) == 0 else "judge"


def build_decision_id(decision: DecisionDict) -> str:
    revision: int | str = decision["revision"]
    if decision.get("review"):
        # Distinct from a replay of the same revision. All first reviews share one key, whatever each supersedes.
        superseded = decision.get("supersedes")
        revision = f"review{revision}" if superseded and superseded.get("reviewed") else "review"
    return f"{decision['policy_id']}#{decision['content_hash']}#{revision}"


def build_decision_row(expires_at: int, decision: DecisionDict, body: bytes) -> DecisionRow:
    """Raises `ValueError`, `LookupError` or `TypeError` if `decision` is malformed."""
    trace_id, status, decision_id = decision["trace_id"], decision["overall_status"], build_decision_id(decision)
    if not 0 < len(trace_id) <= MAX_ID_BYTES:
        raise RecordLimitError(f"trace_id must have 1 to {MAX_ID_BYTES} bytes")
    digest = xxh3_64_hexdigest(f"{trace_id}#{decision_id}".encode())
    shard_ids = _SHARD_IDS[status, _get_source(decision)]
    return DecisionRow(  # positional arguments are faster, and this runs for every trace
        trace_id,
        decision_id,
        decode_body(body),
        status,
        decision["eval_timestamp"],
        decision["prompt_version"],
        decision["model_version"],
        " ".join(decision["reasons"]),
        shard_ids[int(digest[:2], 16) % len(shard_ids)],
        f"{format_utc_second(decision['timestamp'])}#{digest}{build_application_suffix(decision.get('application'))}",
        expires_at,
    )


def build_application_suffix(application: str | None) -> str:
    """Return the end of a `list_position`. The index has no column for the application, and cannot gain one."""
    return "#" + xxh3_64_hexdigest(application.encode()) if application else ""


def get_application_suffix(list_position: str) -> str:
    return list_position[len("2026-08-04T10:00:00#0123456789abcdef") :]


def build_runs_partition(run_group_id: str) -> str:
    return "runs#" + run_group_id


def build_run_pointer(expires_at: int, decision: DecisionDict) -> TotalsRow | None:
    """Return the row that indexes a trace under its run group, if it has a group and a verdict."""
    if decision["overall_status"] == "UNJUDGED" or not decision.get("run_group_id"):
        return None
    trace_id, second = decision["trace_id"], format_utc_second(decision["timestamp"])
    sort_key = f"{decision['policy_id']}#{second}#{xxh3_64_hexdigest(trace_id.encode())}"
    return TotalsRow(build_runs_partition(decision["run_group_id"]), sort_key, trace_id, None, expires_at)


def limit_pointers_per_group(run_pointers: Iterable[TotalsRow]) -> list[TotalsRow]:
    """Deduplicate and limit the pointers of one batch, so that a large run group is not a hot key."""
    pointers_by_key, counts = {}, Counter[str]()
    for pointer in run_pointers:
        counts[pointer.partition_key] += 1
        if counts[pointer.partition_key] <= _MAX_POINTERS_PER_GROUP:
            pointers_by_key[TOTALS.get_key(pointer)] = pointer
    return list(pointers_by_key.values())


def build_group_partition(run_group_id: str) -> str:
    return "group#" + run_group_id


def build_group_row(expires_at: int, group: RunGroupDict, body: bytes) -> TotalsRow:
    """The sort key contains `sequence`, so an unconditional upsert of an old record cannot replace a newer one."""
    if not (isinstance(_count_verdicts(group), int) and isinstance(group["updated_at"], str) and "unstable" in group):
        raise TypeError
    sort_key = f"{group['policy_id']}#{group['sequence']:016d}"
    return TotalsRow(build_group_partition(group["run_group_id"]), sort_key, decode_body(body), None, expires_at)


def _count_verdicts(group: RunGroupDict) -> int:
    count: int = group["count"] - group["status_counts"].get("UNJUDGED", 0)
    return count


def build_group_pointer(expires_at: int | None, group: RunGroupDict) -> TotalsRow | None:
    """Return the row that indexes a group under the hour of its last update: at most one new row an hour."""
    verdict_count = _count_verdicts(group)
    if not verdict_count and len(group["versions"]) < 2:  # with sampling, this saves a write for most groups
        return None
    identity = orjson.dumps([group["run_group_id"], group["policy_id"]])
    digest = xxh3_64_hexdigest(identity)
    shard_ids = UNSTABLE_GROUP_SHARDS if group["unstable"] else STABLE_GROUP_SHARDS
    if verdict_count < 2:  # no variance to report
        shard_ids = UNLISTED_GROUP_SHARDS
    sort_key = f"{group['updated_at'][:13]}#{digest}"
    return TotalsRow(shard_ids[int(digest[:2], 16) % len(shard_ids)], sort_key, identity.decode(), None, expires_at)


def hash_series(key: RollupKey) -> str:
    """Hash the policy id, versions and application, which can be empty or contain any character."""
    return xxh3_128_hexdigest(orjson.dumps(key[:3] + get_stored_key(key)[4:]))


def build_writers_partition(key: RollupKey) -> str:
    return f"writers#{get_period(key)}#{hash_series(key)}"


def get_period(key: RollupKey) -> str:
    return key[3]


def build_hours_partition(day: str) -> str:
    return "hours#" + day


def decode_body(body: bytes) -> str:
    if len(body) > MAX_RECORD_BYTES:
        raise RecordLimitError(f"{len(body)} bytes is over the store's limit of {MAX_RECORD_BYTES}")
    return body.decode()


def format_utc_second(timestamp: str) -> str:
    """Convert an RFC 3339 time to UTC and truncate it to the second, as in `2026-08-04T10:00:00`."""
    if timestamp[-1] == "Z" and timestamp[10] == "T":
        return timestamp[:19]
    try:
        return datetime.fromisoformat(timestamp.upper()).astimezone(UTC).isoformat()[:19]
    except (ValueError, OverflowError):  # a leap second, or a year outside `datetime`'s range
        return timestamp[:19]
