"""A blocking client for low-volume requests. It starts no thread, never retries and follows no redirect."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson
import urllib3

from streamproc.http.errors import (
    ConnectError,
    HttpConfigurationError,
    ReadError,
    ServiceUnavailableError,
    parse_retry_after,
)
from streamproc.http.proxy import get_proxy_url

_TIMEOUT = urllib3.Timeout(connect=5, read=15)
_MAX_RESPONSE_BYTES = 4 * 1024 * 1024
_REJECTED_STATUSES = (400, 413, 422)


class EndpointResponse(NamedTuple):
    status: int
    body: bytes

    @property
    def is_rejected(self) -> bool:
        """Whether the server rejected the request body, so that a retry cannot succeed."""
        return self.status in _REJECTED_STATUSES

    def parse_json(self) -> dict[str, Any]:
        """Return the body as a JSON object, or an empty dict if it is not one."""
        try:
            document = orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return {}
        return document if type(document) is dict else {}


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], method: str = "POST", display_name: str = "") -> None:
        """Raises `HttpConfigurationError`, whose message contains neither `url` nor a header.

        `display_name` replaces `url` in the errors of requests, for a URL whose path is a secret.
        """
        try:
            parsed_url = urllib3.util.parse_url(url)
        except ValueError:
            parsed_url = urllib3.util.Url()
        if parsed_url.scheme not in ("http", "https") or not parsed_url.host or parsed_url.auth:
            raise HttpConfigurationError("the URL must start with http:// or https:// and contain no user name")
        if not all(text.isascii() and text.isprintable() for header in headers.items() for text in header):
            raise HttpConfigurationError("a key or header contains a character that is invalid in HTTP")
        self._url, self._method = url, method
        self._display_url = display_name or parsed_url._replace(query=None, fragment=None).url
        self._headers = {"user-agent": "streamproc", **headers}
        proxy_url = get_proxy_url(parsed_url.scheme, parsed_url.host)
        self._pool = _create_proxy_manager(proxy_url) if proxy_url else urllib3.PoolManager()

    def send_request(self, body: bytes) -> EndpointResponse:
        """Return a response that is successful or `is_rejected`. Otherwise raise `ServiceUnavailableError`."""
        options: dict[str, Any] = {"timeout": _TIMEOUT, "retries": False, "redirect": False, "preload_content": False}
        try:
            with self._pool.request(self._method, self._url, body, headers=self._headers, **options) as stream:
                response = EndpointResponse(stream.status, stream.read(_MAX_RESPONSE_BYTES))
        except urllib3.exceptions.HTTPError as error:
            error_type = ConnectError if isinstance(error, urllib3.exceptions.ConnectTimeoutError) else ReadError
            raise error_type(f"no response from {self._display_url} ({type(error).__name__})") from None
        status = response.status
        if response.is_rejected or 200 <= status < 300:
            return response
        hint = ": check the key" if status in (401, 403) else ": check the URL" if status < 406 else ""
        retry_after_s = parse_retry_after(stream.headers.get("retry-after")) or 0
        raise ServiceUnavailableError(f"{self._display_url} returned HTTP {status}{hint}", retry_after_s)

    def close(self) -> None:
        self._pool.clear()


def _create_proxy_manager(proxy_url: str) -> urllib3.PoolManager:
    try:
        user_info = urllib3.util.parse_url(proxy_url).auth
        headers = urllib3.make_headers(proxy_basic_auth=unquote(user_info)) if user_info else None
        return urllib3.ProxyManager(proxy_url, proxy_headers=headers)
    except ValueError:
        raise HttpConfigurationError("the proxy URL is not an HTTP URL") from None
