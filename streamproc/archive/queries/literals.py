"""Formats values as SQL literals. The query engine has no bound parameters."""

from collections.abc import Iterable

from streamproc.store import InvalidQuery

MAX_VALUE_CHARACTERS = 1000


def check_value(name: str, value: str) -> None:
    if len(value) > MAX_VALUE_CHARACTERS:
        raise InvalidQuery(f"{name} has {len(value):,} characters; the limit is {MAX_VALUE_CHARACTERS:,}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidQuery(f"{name} is not valid UTF-8") from None


def quote_string(value: str) -> str:
    """A backslash has no special meaning in DataFusion's strings."""
    return "'" + value.replace("'", "''") + "'"


def quote_strings(values: Iterable[str]) -> str:
    return ", ".join(map(quote_string, values))


def format_keys(keys: Iterable[int]) -> str:
    return ", ".join(map(str, keys))


def quote_substring_pattern(text: str) -> str:
    """Return a regular expression that matches `text` in any letter case."""
    # Without `.?`, DataFusion rewrites a pattern that has no letters as LIKE, and leaves its backslashes unescaped.
    return "'(?i)" + "".join(f"\\x{{{ord(character):x}}}" for character in text) + ".?'"


def quote_timestamp(epoch_us: int) -> str:
    """A TIMESTAMP literal is in nanoseconds, which end in the year 2262."""
    return f"""arrow_cast({epoch_us}, 'Timestamp(Microsecond, Some("UTC"))')"""


def join_conditions(conditions: Iterable[str]) -> str:
    return " AND ".join(conditions) or "TRUE"
