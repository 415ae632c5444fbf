"""Estimates the memory of parsed JSON, which for many small containers is over 40 times that of its text."""

# The text, and its strings at up to 4 bytes a character.
_BYTES_PER_BYTE = 5
# A list with its first slot, a dict with its smallest table, a member's entry and key, and any further value.
_BYTES_PER_TOKEN = ((b"[", 80), (b"{", 240), (b":", 48), (b",", 64))


def estimate_parsed_bytes(text: bytes) -> int:
    """Return an upper estimate for `text` and its parsed value together, without parsing it."""
    return _BYTES_PER_BYTE * len(text) + sum(size * text.count(token) for token, size in _BYTES_PER_TOKEN)
