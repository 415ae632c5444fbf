"""Sends to `POST /traces` and `POST /feedback`, as JSON Lines."""

from collections.abc import Sequence
from typing import Any

from streamproc.client.sender import QueuedRecord
from streamproc.common.errors import StreamprocError
from streamproc.http.errors import ServiceUnavailableError
from streamproc.http.sync_client import Endpoint

_PATHS = {"raw-traces": "/traces", "feedback": "/feedback"}


class HttpTransport:
    def __init__(self, url: str, token: str | None) -> None:
        headers = {"content-type": "application/x-ndjson"} | ({"authorization": f"Bearer {token}"} if token else {})
        try:
            self._endpoints = {topic: Endpoint(url.rstrip("/") + path, headers) for topic, path in _PATHS.items()}
        except ValueError as error:
            raise StreamprocError(f"invalid url or token: {error}") from None

    def send_batch(self, records: Sequence[QueuedRecord]) -> list[str]:
        response = self._endpoints[records[0].topic].send_request(b"\n".join(record.body for record in records))
        results: Any = response.parse_json().get("results")
        if type(results) is list and len(results) == len(records):
            return [_format_rejection(result) for result in results if result["status"] != "accepted"]
        if response.status != 413:  # such as a proxy's login page
            raise ServiceUnavailableError(f"the HTTP {response.status} response is not from `streamproc api`")
        if len(records) == 1:
            return ["a proxy rejected its size with HTTP 413"]
        middle = len(records) // 2
        return self.send_batch(records[:middle]) + self.send_batch(records[middle:])

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()


def _format_rejection(result: dict[str, Any]) -> str:
    messages = (f"{violation['path']} {violation['message']}" for violation in result.get("violations", ()))
    return "; ".join(messages) or result["error"]
