"""Request and response in raw ASGI, for the hot-path routes that bypass FastAPI."""

import asyncio
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson
from starlette.types import Receive, Scope

from streamproc.common.errors import StreamprocError

MAX_BODY_BYTES = 16 * 1024 * 1024
RETRY_AFTER_HEADERS = {"retry-after": "1"}
"""An OpenTelemetry exporter drops its batch if Retry-After exceeds its 10 s deadline."""

_MAX_BUFFERED_BYTES = 112 * 1024 * 1024
_BODY_TIMEOUT_S = 30
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_MAX_GZIP_MEMBERS = 100

Headers = dict[bytes, bytes]


class HttpResponse(NamedTuple):
    status: int
    body: bytes
    content_type: bytes = b"application/json"
    headers: Mapping[str, str] | None = None


class HttpError(StreamprocError):
    """Fails a request with `status`. `details` are added to the JSON body, beside `error`."""

    def __init__(self, status: int, error: str, headers: Mapping[str, str] | None = None, **details: Any) -> None:
        super().__init__(error)
        self.status = status
        self.headers = headers
        self.details = details

    def to_response(self) -> HttpResponse:
        return HttpResponse(self.status, orjson.dumps({"error": str(self), **self.details}), headers=self.headers)


class AsgiRequest:
    """Until `release_buffers`, the body counts against the process-wide `_MAX_BUFFERED_BYTES`."""

    __slots__ = ("_buffered_bytes", "_receive", "headers", "scope")
    _total_buffered_bytes = [0]  # noqa: RUF012 (a list: assigning a class attribute invalidates the type cache)

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope = scope
        self.headers: Headers = dict(scope["headers"])
        self._receive = receive
        self._buffered_bytes = 0

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    async def read_body(self, limit_bytes: int = MAX_BODY_BYTES) -> bytes:
        """Return the decompressed body. `limit_bytes` applies both before and after decompression."""
        declared_bytes = int(self.headers.get(b"content-length", 0))
        if declared_bytes > limit_bytes:
            raise _build_too_large_error(limit_bytes)
        message = await self._receive()
        body: bytes = message.get("body", b"")
        self.reserve_bytes(len(body))
        if message.get("more_body"):
            body = await self._read_remaining_body(body, limit_bytes)
        elif len(body) < declared_bytes:
            raise _build_truncated_error()
        if b"content-encoding" in self.headers:
            body = _decompress_body(body, self.headers[b"content-encoding"], limit_bytes)
            self.reserve_bytes(len(body))
        return body

    def release_buffers(self) -> None:
        self._total_buffered_bytes[0] -= self._buffered_bytes
        self._buffered_bytes = 0

    def reserve_bytes(self, size_bytes: int) -> None:
        """Raises a 503 `HttpError` if the process's requests then exceed the limit."""
        self._buffered_bytes += size_bytes
        self._total_buffered_bytes[0] += size_bytes
        if self._total_buffered_bytes[0] > _MAX_BUFFERED_BYTES:
            raise HttpError(503, "too many large requests are in flight", RETRY_AFTER_HEADERS)

    async def _read_remaining_body(self, first_chunk: bytes, limit_bytes: int) -> bytes:
        chunks = [first_chunk]
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                while True:
                    message = await self._receive()
                    if message["type"] != "http.request":
                        raise _build_truncated_error()
                    chunks.append(message.get("body", b""))
                    self.reserve_bytes(len(chunks[-1]))
                    if self._buffered_bytes > limit_bytes:
                        raise _build_too_large_error(limit_bytes)
                    if not message.get("more_body"):
                        return b"".join(chunks)
        except TimeoutError:
            raise HttpError(
                408, f"the body did not arrive within {_BODY_TIMEOUT_S} s", {"connection": "close"}
            ) from None


def _build_too_large_error(limit_bytes: int) -> HttpError:
    return HttpError(413, f"the body exceeds {limit_bytes:,} bytes, before or after decompression")


def _build_truncated_error() -> HttpError:
    return HttpError(400, "the connection closed before the end of the body")


def _decompress_body(body: bytes, encoding: bytes, limit_bytes: int) -> bytes:
    encoding = encoding.strip().lower()
    if encoding in (b"", b"identity"):
        return body
    if encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise HttpError(415, "Content-Encoding must be gzip or deflate", {"accept-encoding": "gzip, deflate"})
    members = []
    remaining_bytes = limit_bytes
    for _ in range(_MAX_GZIP_MEMBERS):  # a gzip file may have several concatenated members
        decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            members.append(decompressor.decompress(body, remaining_bytes + 1))
        except zlib.error:
            raise HttpError(400, f"the body is not valid {encoding.decode()}") from None
        remaining_bytes -= len(members[-1])
        if remaining_bytes < 0:
            raise _build_too_large_error(limit_bytes)
        if not decompressor.eof:
            raise HttpError(400, f"the {encoding.decode()} body is truncated")
        if not (body := decompressor.unused_data):
            return b"".join(members)
    raise HttpError(413, f"the body has more than {_MAX_GZIP_MEMBERS} gzip members")
