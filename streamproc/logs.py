"""Structured logs: one JSON object a line on standard error. Pass fields as `extra`, and never trace text."""

import logging
import traceback

import orjson

from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import format_time

_STANDARD_FIELDS = vars(logging.makeLogRecord({})).keys() | {"message", "asctime", "color_message"}
_MIN_REPEAT_INTERVAL_S = 5


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": format_time(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info and (error := record.exc_info[1]):
            # Only our own errors guarantee a message free of trace text.
            entry["error"] = str(error) if isinstance(error, StreamprocError) else type(error).__name__
            entry["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return orjson.dumps(entry, default=str).decode()


class _RateLimitFilter(logging.Filter):
    """Rate-limits by first word, because every Kafka client logs each failed connection during an outage."""

    def __init__(self) -> None:
        super().__init__()
        self._last_logged_s: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.getMessage().partition(" ")[0]
        if record.created - self._last_logged_s.get(kind, 0) < _MIN_REPEAT_INTERVAL_S:
            return False
        self._last_logged_s[kind] = record.created
        return True


def configure_logs(level: int = logging.INFO) -> None:
    """Libraries log at WARNING and above."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("librdkafka").filters = [_RateLimitFilter()]
    logging.getLogger("streamproc").setLevel(level)
