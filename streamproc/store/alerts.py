"""The state of each webhook alert, and the claims that let one worker of many announce a change of it."""

from typing import NamedTuple

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.store.database import Database
from streamproc.store.tables import TOTALS, KeyRange, TotalsRow

CLAIM_TIMEOUT_S = 60
"""After this long, another attempt can replace one that failed or whose worker died. Longer than an HTTP timeout."""

_STATES_PARTITION = "alerts"


class AlertState(NamedTuple):
    """Stored as a JSON array, so the field order cannot change."""

    name: str
    subject: str = ""
    """The application, for drift."""
    is_active: bool = False
    episode: str = ""
    """Identifies the circumstances in which the alert began, such as the UTC day."""
    sequence: int = 0
    """The number of changes that were announced."""

    def toggle_activity(self, episode: str = "") -> "AlertState":
        """Return the state that follows this one."""
        return self._replace(is_active=not self.is_active, episode=episode, sequence=self.sequence + 1)


class AlertRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_states(self) -> dict[tuple[str, str], AlertState]:
        """Return the alerts that were ever announced, by name and subject."""
        [rows] = self._database.read_unexpired(TOTALS, [KeyRange(_STATES_PARTITION)])
        states = (AlertState(*orjson.loads(row.record)) for row in rows)
        return {(state.name, state.subject): state for state in states}

    def claim_change(self, state: AlertState) -> bool:
        """Return whether the caller alone may announce `state` now. It then calls `put_state`."""
        backend, now_s = self._database.backend, self._database.clock()
        partition = f"alert-claims#{_hash_alert(state)}#{state.sequence}"
        [claims] = backend.read_ranges(TOTALS, [KeyRange(partition, limit=1)])
        if claims and now_s < float(claims[0].record) + CLAIM_TIMEOUT_S:
            return False
        attempt = int(claims[0].sort_key) + 1 if claims else 0
        row = TotalsRow(partition, f"{attempt:010d}", str(now_s), None, self._database.compute_expiry())
        return backend.put_if_absent(TOTALS, row)

    def put_state(self, state: AlertState) -> None:
        record = orjson.dumps(tuple(state)).decode()
        self._database.backend.put_unless_older(
            [TotalsRow(_STATES_PARTITION, _hash_alert(state), record, state.sequence, None)]
        )


def _hash_alert(state: AlertState) -> str:
    return xxh3_128_hexdigest(orjson.dumps([state.name, state.subject]))
