"""The deployment's pseudonym key. The first process that needs one creates it."""

import secrets

import orjson

from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.store.database import Database
from streamproc.store.errors import PseudonymKeyError
from streamproc.store.tables import TOTALS, KeyRange, TotalsRow

_PARTITION = "pseudonym-key"


def load_pseudonymizer(database: Database, configured_key: str | None) -> Pseudonymizer:
    """Of a configured key, only a fingerprint is stored. Raises `PseudonymKeyError` if the store has another key."""
    [rows] = database.backend.read_ranges(TOTALS, [KeyRange(_PARTITION)])
    if not rows:
        generated_key = None if configured_key else secrets.token_hex(32)
        record = {"key": generated_key, "fingerprint": _compute_fingerprint(configured_key or generated_key)}
        database.backend.put_if_absent(TOTALS, TotalsRow(_PARTITION, "key", orjson.dumps(record).decode(), None, None))
        [rows] = database.backend.read_ranges(TOTALS, [KeyRange(_PARTITION)])  # another process may have won
    stored = orjson.loads(rows[0].record)
    key = configured_key or stored["key"]
    if key is None:
        raise PseudonymKeyError("STREAMPROC_PSEUDONYM_KEY is not set, but the store was set up with it")
    if _compute_fingerprint(key) != stored["fingerprint"]:
        remedy = "unset it" if stored["key"] else "set the original"
        raise PseudonymKeyError(f"STREAMPROC_PSEUDONYM_KEY is not the key that the store was set up with: {remedy}")
    return Pseudonymizer(key)


def _compute_fingerprint(key: str | None) -> str:
    return Pseudonymizer(key).hash_identifier(_PARTITION)
