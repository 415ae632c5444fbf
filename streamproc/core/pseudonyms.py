"""Keyed hashes of identifiers, and the pseudonyms that replace sensitive ones."""

import re
from functools import lru_cache
from hashlib import blake2b

from streamproc.core.limits import MAX_ID_BYTES
from streamproc.core.redaction import Redactor

_PSEUDONYM = re.compile(r"\[REDACTED_([0-9a-f]{16})\]")


class Pseudonymizer:
    """A pseudonym has the hash of its original, so either identifies the same user or session."""

    def __init__(self, key: str | None = None) -> None:
        self._hasher = blake2b(key=blake2b(_encode_text(key)).digest(), digest_size=8) if key else None

    def hash_identifier(self, value: str) -> str:
        """Return 16 hexadecimal digits."""
        if match := _PSEUDONYM.fullmatch(value):
            return match[1]
        if self._hasher is None:  # 8 bits identify no one, and spare most other users' records from an erasure
            return f"{blake2b(_encode_text(value), digest_size=1).hexdigest():0>16}"
        hasher = self._hasher.copy()
        hasher.update(_encode_text(value))
        return hasher.hexdigest()

    def create_pseudonym(self, value: str) -> str:
        return f"[REDACTED_{self.hash_identifier(value)}]"

    def mask_identifier(self, value: str, metadata_key: str = "") -> str:
        if not is_sensitive(value, metadata_key):
            return value
        # A metadata value can be a secret, and erasure never searches by one.
        return f"[REDACTED_{0:016}]" if metadata_key and self._hasher is None else self.create_pseudonym(value)


def list_keyless_hashes(identifier: str) -> list[str]:
    """Return each hash that a process with no key could have given `identifier`, or the original of a pseudonym."""
    if _PSEUDONYM.fullmatch(identifier):
        return [f"{number:016x}" for number in range(256)]
    return [Pseudonymizer().hash_identifier(identifier)]


def is_sensitive(value: str, metadata_key: str = "") -> bool:
    """Return whether redaction would change `value`, or it exceeds `MAX_ID_BYTES`."""
    return len(value) > MAX_ID_BYTES or _has_finding(value, metadata_key[-MAX_ID_BYTES:])


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # a command-line argument can hold a lone surrogate


@lru_cache(maxsize=16_384)
def _has_finding(value: str, metadata_key: str) -> bool:
    if len(_encode_text(value)) > MAX_ID_BYTES:
        return True
    if metadata_key:  # it is context, as in `password`
        return value not in Redactor().redact_value({metadata_key: value}).values()
    return Redactor().redact_text(value) != value
