"""RFC 3339 timestamps that round-trip with nanosecond precision."""

import re
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

UNSET_TIME = "0001-01-01T00:00:00Z"
_UNSET = datetime.min.replace(tzinfo=UTC)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


class _ParsedTime(datetime):
    """Retains the source string, because Go writes nanoseconds and `datetime` has microsecond precision."""

    text = ""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def is_time_set(time: datetime) -> bool:
    """Return False for the year-1 timestamp that represents an unset value."""
    return time != _UNSET


def _parse_timestamp(value: object) -> datetime:
    if isinstance(value, datetime) and value.tzinfo:
        return value
    if not (isinstance(value, str) and _RFC_3339.fullmatch(value)):
        raise ValueError("should be an RFC 3339 timestamp with a UTC offset, such as 2026-08-04T10:00:00Z")
    time = _ParsedTime.fromisoformat(value)
    time.text = value
    return time


def _format_timestamp(time: datetime) -> str:
    return getattr(time, "text", "") or time.isoformat().replace("+00:00", "Z")


Time = Annotated[
    datetime,
    PlainValidator(_parse_timestamp),
    PlainSerializer(_format_timestamp, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
