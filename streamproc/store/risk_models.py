"""Published risk models, the decisions that they learn from and score, and the claims on their daily training."""

from typing import NamedTuple

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.store.database import Database
from streamproc.store.decisions import DecisionRepository, DecisionScan
from streamproc.store.errors import StoreUnavailable
from streamproc.store.layout import DECISION_PARTITIONS, RISK_PARTITIONS, decode_body
from streamproc.store.paging import QueryScope
from streamproc.store.tables import TOTALS, KeyRange, TotalsRow

TRAINING_TIMEOUT_S = 3600
"""After this long, another attempt can replace one that failed or whose worker died."""

_TRAINING_INTERVAL_S = 86_400
_ENTRIES_PARTITION = "risk-models"
_BODIES_PARTITION = "risk-model-bodies"
_ATTEMPTS_PARTITION = "risk-training-attempts"


class RiskModelEntry(NamedTuple):
    """Small enough to poll. Stored as a JSON array, so the field order cannot change."""

    application: str
    rubric_hash: str
    feature_version: int
    body_hash: str
    """Empty once the model is retired."""


class RiskModelRepository:
    def __init__(self, database: Database, decisions: DecisionRepository) -> None:
        self._database = database
        self._decisions = decisions

    def scan_verdicts(self, scope: QueryScope) -> DecisionScan:
        """Scan the current decisions of the judge and of reviewers, newest trace first."""
        partitions = [
            partition
            for partition in DECISION_PARTITIONS
            if partition.status != "UNJUDGED" and partition.source != "gates"
        ]
        return self._decisions.scan_partitions(scope, partitions)

    def scan_risk_bands(self, scope: QueryScope) -> list[DecisionScan]:
        """Return a scan of the unjudged decisions in each range of `risk_score`, the highest range first."""
        return [self._decisions.scan_partitions(scope, [partition]) for partition in RISK_PARTITIONS]

    def list_entries(self) -> list[RiskModelEntry]:
        """Return the models that are published."""
        [rows] = self._database.read_unexpired(TOTALS, [KeyRange(_ENTRIES_PARTITION)])
        entries = (RiskModelEntry(*orjson.loads(row.record)) for row in rows)
        return [entry for entry in entries if entry.body_hash]

    def read_body(self, entry: RiskModelEntry) -> str:
        """Return the model's JSON, or "" if it was retired after `entry` was read."""
        key = _hash_model_key(entry)
        [rows] = self._database.read_unexpired(TOTALS, [KeyRange(_BODIES_PARTITION, key, key)])
        return rows[0].record if rows else ""

    def publish_model(self, application: str, rubric_hash: str, feature_version: int, body: bytes) -> None:
        self._put_model(RiskModelEntry(application, rubric_hash, feature_version, xxh3_128_hexdigest(body)), body)

    def retire_model(self, entry: RiskModelEntry) -> None:
        self._put_model(entry._replace(body_hash=""), b"")

    def claim_training(self) -> int | None:
        """Return an attempt number if training is due and the caller alone may run it."""
        backend, now_s = self._database.backend, self._database.clock()
        [rows] = backend.read_ranges(TOTALS, [KeyRange(_ATTEMPTS_PARTITION, limit=1)])
        if rows and now_s < float(rows[0].record):
            return None
        attempt = int(rows[0].sort_key) + 1 if rows else 0
        return attempt if backend.put_if_absent(TOTALS, self._build_attempt_row(attempt, TRAINING_TIMEOUT_S)) else None

    def complete_training(self, attempt: int) -> None:
        self._database.backend.put_rows(TOTALS, [self._build_attempt_row(attempt, _TRAINING_INTERVAL_S)])

    def _build_attempt_row(self, attempt: int, next_attempt_delay_s: int) -> TotalsRow:
        due_s = str(self._database.clock() + next_attempt_delay_s)
        return TotalsRow(_ATTEMPTS_PARTITION, f"{attempt:010d}", due_s, None, self._database.compute_expiry())

    def _put_model(self, entry: RiskModelEntry, body: bytes) -> None:
        key, expires_at = _hash_model_key(entry), self._database.compute_expiry()
        # The body is first, so that a worker that sees the new entry never reads the old body.
        for partition, record in ((_BODIES_PARTITION, body), (_ENTRIES_PARTITION, orjson.dumps(tuple(entry)))):
            row = TotalsRow(partition, key, decode_body(record), None, expires_at)
            if rejections := self._database.backend.put_rows(TOTALS, [row]):
                raise StoreUnavailable(f"the store rejected a risk model: {rejections[0].reason}")


def _hash_model_key(entry: RiskModelEntry) -> str:
    return xxh3_128_hexdigest(orjson.dumps([entry.application, entry.rubric_hash]))
