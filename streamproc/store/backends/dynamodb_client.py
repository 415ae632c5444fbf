"""Reads and table management, through boto3."""

import os
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from streamproc.settings.section import InvalidSettingError
from streamproc.store.backends.dynamodb_responses import DynamoDBError, Message, check_response, parse_message
from streamproc.store.errors import StoreUnavailable

CONCURRENCY = 16
TIMEOUT_S = 10


class DynamoDBClient:
    def __init__(self, store_name: str) -> None:
        self._store_name = store_name
        config = Config(
            connect_timeout=5,
            read_timeout=TIMEOUT_S,
            max_pool_connections=2 * CONCURRENCY,
            parameter_validation=False,
            retries={"mode": "standard", "total_max_attempts": 3},
            tcp_keepalive=True,
        )
        try:
            session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
            if not session.region_name:
                raise InvalidSettingError(
                    "the DynamoDB store needs a region: set AWS_REGION, or STREAMPROC_STORE=sqlite:///FILE"
                )
            self._client = session.client("dynamodb", config=config)
        except (BotoCoreError, ValueError) as error:
            raise InvalidSettingError(f"cannot set up the DynamoDB client: {error}") from error
        self._client.meta.events.register("before-parse.dynamodb", _parse_body)
        self.region: str = self._client.meta.region_name
        self.endpoint_url: str = self._client.meta.endpoint_url

    def call_operation(self, operation: str, request: Message, required_field: str | None = None) -> Message:
        """`operation` is a boto3 method name. Raises `StoreUnavailable` if the response lacks `required_field`."""
        prefix = f"DynamoDB {operation} on {self._store_name} failed"
        try:
            response = getattr(self._client, operation)(**request).get("parsed_body")
        except ClientError as error:
            details = error.response.get("Error", {})
            raise DynamoDBError(prefix, details.get("Code") or "no error code", details.get("Message", "")) from None
        except BotoCoreError as error:
            raise StoreUnavailable(f"{prefix}: {error}") from error
        return check_response(prefix, response, required_field, self.endpoint_url)

    def call_ignoring_error(
        self, error_code: str, operation: str, request: Message, required_field: str | None = None
    ) -> Message | None:
        """Like `call_operation`, but return None if DynamoDB responds with `error_code`."""
        try:
            return self.call_operation(operation, request, required_field)
        except DynamoDBError as error:
            if error.code == error_code:
                return None
            raise

    def close(self) -> None:
        self._client.close()


def _parse_body(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """botocore would parse any body with status 200 as an empty response."""
    message = parse_message(response_dict["body"])
    if response_dict["status_code"] < 300:
        customized_response_dict["parsed_body"] = message
    elif message is not None:
        return  # botocore parses the error and decides whether to retry
    response_dict["body"] = b"{}"
