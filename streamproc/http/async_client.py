"""High-volume POST requests, on the I/O loop. No retries, and no redirects, which would leak credentials."""

import asyncio
import atexit
import os
import ssl
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from streamproc.http.errors import ConnectError, HttpConfigurationError, ReadError
from streamproc.http.io_thread import get_io_thread
from streamproc.http.proxy import get_proxy_url

_CONNECT_TIMEOUT_S = 10
_CONNECT_ERRORS = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)

_sessions_by_pid: dict[int, aiohttp.ClientSession] = {}


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """Lookup is case-insensitive."""
    data: bytes


class AsyncHttpClient:
    """A client for one URL. Error messages contain `server_name`, because the URL may contain a password."""

    def __init__(self, url: str, server_name: str, timeout_s: float, ca_file: str | None = None) -> None:
        self._server_name = server_name
        self._timeout_s = timeout_s
        self._options: dict[str, Any] = {"allow_redirects": False}
        try:
            self._url = _parse_url(url).with_user(None)
            if self._url.scheme == "https":
                self._options["ssl"] = _create_ssl_context(ca_file)
            if proxy_url := get_proxy_url(self._url.scheme, self._url.host or ""):
                self._options["proxy"] = _parse_url(proxy_url)
        except ValueError:
            raise HttpConfigurationError(f"the URL of {server_name}, or of its proxy, is not an HTTP URL") from None
        except OSError as error:
            raise HttpConfigurationError(f"cannot read the CA bundle {ca_file}: {error.strerror}") from None

    async def post_request(self, body: bytes, headers: Mapping[str, str], timeout_s: float | None = None) -> Response:
        """Return the response, whatever its status, or raise a `TransportError`. Must run on the I/O loop."""
        timeout = _build_timeout(timeout_s or self._timeout_s)
        try:
            async with _get_session().post(
                self._url, data=body, headers=headers, timeout=timeout, **self._options
            ) as response:
                return Response(response.status, response.headers, await response.read())
        except _CONNECT_ERRORS as error:
            raise ConnectError(f"cannot connect to {self._server_name} ({type(error).__name__})") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ReadError(f"no response from {self._server_name} ({type(error).__name__})") from None
        except ValueError:  # its message could contain the key
            raise HttpConfigurationError(
                f"the key for {self._server_name} contains a character that is invalid in an HTTP header"
            ) from None


@cache
def _build_timeout(timeout_s: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=timeout_s, connect=min(timeout_s / 2, _CONNECT_TIMEOUT_S))


def _get_session() -> aiohttp.ClientSession:
    """The connection pool is unbounded: callers limit their concurrency. Idle connections expire."""
    if (pid := os.getpid()) not in _sessions_by_pid:
        if asyncio.get_running_loop() is not get_io_thread().loop:
            raise RuntimeError("AsyncHttpClient must be used on get_io_thread().loop")
        connector = aiohttp.TCPConnector(limit=0)
        _sessions_by_pid[pid] = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return _sessions_by_pid[pid]


@atexit.register
def _close_session() -> None:
    if session := _sessions_by_pid.get(os.getpid()):
        get_io_thread().run_coroutine(session.close())


def _parse_url(url: str) -> URL:
    parsed_url = URL(url, encoded=True)  # re-encoding would invalidate a signature
    if parsed_url.scheme not in ("http", "https") or not parsed_url.host or not parsed_url.port:
        raise ValueError
    return parsed_url


@cache
def _create_ssl_context(ca_file: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)
