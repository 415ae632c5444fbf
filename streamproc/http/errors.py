"""The errors of the HTTP clients. No message contains a request body, a header value or a password."""

import math

from streamproc.common.errors import StreamprocError

_MAX_RETRY_AFTER_S = 300


class TransportError(StreamprocError):
    """A request produced no usable response."""


class HttpConfigurationError(TransportError, ValueError):
    """The URL, proxy, CA bundle or API key is invalid. A retry cannot succeed."""


class ServiceUnavailableError(TransportError):
    """The request failed for a reason unrelated to its body, so it can be retried."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class ConnectError(ServiceUnavailableError):
    """The server did not receive the request."""


class ReadError(ServiceUnavailableError):
    """No complete response arrived. The server may have processed the request."""


def parse_retry_after(header: str | None) -> float | None:
    """Return the seconds in a Retry-After header, at most `_MAX_RETRY_AFTER_S`, or None if it has no valid number."""
    try:
        seconds = float(header or "")
    except ValueError:
        return None
    return min(seconds, _MAX_RETRY_AFTER_S) if math.isfinite(seconds) and seconds >= 0 else None
