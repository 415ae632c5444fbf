"""Converts DynamoDB's responses to results or errors."""

from typing import Any

import orjson

from streamproc.store.errors import StoreUnavailable

Message = dict[str, Any]

CONDITION_FAILED = "ConditionalCheckFailedException"
_CREDENTIALS_HINT = "check the AWS credentials"
_HINTS = {
    "ResourceNotFoundException": "run `streamproc setup`, or check STREAMPROC_STORE and AWS_REGION",
    "AccessDeniedException": "grant the action to this role",
    "ExpiredTokenException": "renew the AWS credentials",
    "UnrecognizedClientException": _CREDENTIALS_HINT,
    "InvalidSignatureException": _CREDENTIALS_HINT,
}


class DynamoDBError(StoreUnavailable):
    """An error response from DynamoDB."""

    def __init__(self, prefix: str, code: str, message: object) -> None:
        # The message of a ValidationException can quote the item.
        detail = "" if code == "ValidationException" else f" ({str(message)[:300]})"
        hint = f": {_HINTS[code]}" if code in _HINTS else ""
        super().__init__(f"{prefix}: {code}{detail}{hint}")
        self.code = code


def parse_message(body: bytes) -> Message | None:
    """Return None unless `body` is a JSON object."""
    try:
        message = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    return message if isinstance(message, dict) else None


def check_response(prefix: str, response: Message | None, required_field: str | None, url: str) -> Message:
    """A proxy can respond with status 200, so a response without `required_field` is not a success."""
    if response is None or (required_field and required_field not in response):
        raise StoreUnavailable(f"{prefix}: the response from {url} is not DynamoDB's")
    return response
