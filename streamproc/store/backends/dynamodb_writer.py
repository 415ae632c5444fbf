"""Sends all DynamoDB writes, through aiohttp: boto3 costs too much CPU for each request."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import orjson
from botocore.exceptions import BotoCoreError, ClientError

from streamproc.common.retry import RetryPolicy
from streamproc.http.aws import SignedAwsClient
from streamproc.http.errors import ServiceUnavailableError, TransportError
from streamproc.http.io_thread import get_io_thread
from streamproc.store.backends.dynamodb_client import CONCURRENCY, TIMEOUT_S
from streamproc.store.backends.dynamodb_responses import (
    CONDITION_FAILED,
    DynamoDBError,
    Message,
    check_response,
    parse_message,
)
from streamproc.store.backends.protocol import RetryWrite
from streamproc.store.errors import StoreUnavailable

Operation = Literal["BatchWriteItem", "PutItem"]

_ITEM_ERROR_CODES = (CONDITION_FAILED, "ValidationException", "SerializationException")
_TRANSIENT_ERROR_CODES = (
    "ProvisionedThroughputExceededException",
    "ThrottlingException",
    "RequestLimitExceeded",
    "TransactionConflictException",
    "ReplicatedWriteConflictException",
)
_UNPROCESSED_ITEMS = "UnprocessedItems"
_RETRY_POLICY = RetryPolicy(initial_delay_s=0.1, max_delay_s=1)
_MAX_NO_PROGRESS_COUNT = 4
_MIN_CONCURRENCY = 2


class _TransientError(StoreUnavailable):
    """A retry can succeed."""


@dataclass
class _PendingWrites:
    operation: Operation
    bodies: dict[int, bytes]
    """The unfinished requests, by index."""
    item_errors: dict[int, DynamoDBError] = field(default_factory=dict)
    no_progress_count: int = 0
    """Consecutive attempts that wrote nothing."""
    concurrency: int = CONCURRENCY

    def count_bytes(self) -> int:
        return sum(map(len, self.bodies.values()))


class DynamoDBWriter:
    def __init__(self, store_name: str, region: str, endpoint_url: str, retry_write: RetryWrite) -> None:
        self._retry_write = retry_write
        self._store_name = store_name
        self._endpoint_url = endpoint_url
        try:
            self._client = SignedAwsClient("dynamodb", region, "DynamoDB", TIMEOUT_S)
        except (BotoCoreError, ClientError) as error:
            raise StoreUnavailable(f"cannot set up the DynamoDB client: {error}") from error

    def send_writes(self, operation: Operation, requests: Iterable[Message]) -> dict[int, DynamoDBError]:
        """Send `requests` concurrently. Return the errors caused by an item or a condition, by request index.

        Transient errors and unprocessed items are retried until `_MAX_NO_PROGRESS_COUNT` consecutive attempts have
        written nothing. That, or any other error, raises `StoreUnavailable` to `retry_write`. No request is in flight
        when this returns or raises.
        """
        writes = _PendingWrites(operation, dict(enumerate(map(orjson.dumps, requests))))
        self._retry_write(lambda: self._send_while_progressing(writes))
        return writes.item_errors

    def _send_while_progressing(self, writes: _PendingWrites) -> None:
        _RETRY_POLICY.call(
            lambda: get_io_thread().run_coroutine(self._send_pending(writes)),
            lambda error: isinstance(error, _TransientError) and writes.no_progress_count < _MAX_NO_PROGRESS_COUNT,
        )

    async def _send_pending(self, writes: _PendingWrites) -> None:
        prefix = f"DynamoDB {writes.operation} on {self._store_name} failed"
        initial_bytes = writes.count_bytes()
        signed_headers = await self._sign_requests(writes, prefix)
        errors: list[StoreUnavailable] = []

        async def consume_indexes(indexes: Iterator[int]) -> None:
            while not errors and (index := next(indexes, None)) is not None:
                try:
                    await self._send_request(writes, index, signed_headers[index], prefix)
                except StoreUnavailable as error:
                    errors.append(error)

        indexes = iter(list(writes.bodies))
        await asyncio.gather(*(consume_indexes(indexes) for _ in range(min(writes.concurrency, len(writes.bodies)))))
        if writes.bodies:
            writes.no_progress_count = 0 if writes.count_bytes() < initial_bytes else writes.no_progress_count + 1
            writes.concurrency = max(_MIN_CONCURRENCY, writes.concurrency // 2)
            raise errors[0] if errors else _TransientError(f"{prefix}: items stay unprocessed; the table is throttled")

    async def _sign_requests(self, writes: _PendingWrites, prefix: str) -> dict[int, dict[str, str]]:
        """Signing all requests in one loop costs less CPU than interleaving it with I/O."""
        headers = {
            "X-Amz-Target": f"DynamoDB_20120810.{writes.operation}",
            "Content-Type": "application/x-amz-json-1.0",
        }
        try:
            return {index: await self._client.sign_request("/", body, headers) for index, body in writes.bodies.items()}
        except (BotoCoreError, ClientError) as error:
            raise StoreUnavailable(f"{prefix}: {error}") from error

    async def _send_request(self, writes: _PendingWrites, index: int, headers: dict[str, str], prefix: str) -> None:
        try:
            response = await self._client.post_request("/", writes.bodies[index], headers)
        except ServiceUnavailableError as error:
            raise _TransientError(f"{prefix}: {error}") from error
        except TransportError as error:
            raise StoreUnavailable(f"{prefix}: {error}") from error
        message = parse_message(response.data)
        if response.status == 200:
            required_field = _UNPROCESSED_ITEMS if writes.operation == "BatchWriteItem" else None
            if items := check_response(prefix, message, required_field, self._endpoint_url).get(_UNPROCESSED_ITEMS):
                writes.bodies[index] = orjson.dumps({"RequestItems": items})
                return
        else:
            writes.item_errors[index] = _parse_item_error(prefix, response.status, message or {})
        del writes.bodies[index]


def _parse_item_error(prefix: str, status: int, message: Message) -> DynamoDBError:
    """Return the error in a response if the item caused it, and otherwise raise it."""
    code = str(message.get("__type", "")).rpartition("#")[2] or f"HTTP {status}"
    error = DynamoDBError(prefix, code, message.get("message") or message.get("Message", ""))
    if status >= 500 or status == 429 or code in _TRANSIENT_ERROR_CODES:
        raise _TransientError(str(error))
    if code not in _ITEM_ERROR_CODES:
        raise error
    return error
