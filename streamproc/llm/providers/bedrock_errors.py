"""Maps Bedrock's errors to judge errors."""

import re

import orjson
from botocore import exceptions

from streamproc.http.async_client import Response
from streamproc.http.errors import parse_retry_after
from streamproc.llm.errors import (
    CallFailedError,
    ConfigurationError,
    InputTooLongError,
    JudgeError,
    JudgeUnavailableError,
    ModelFailedError,
    RequestRejectedError,
    ResponseLostError,
    ThrottledError,
)

_TOO_LONG = re.compile(r"(?i)too long|too many (?:input )?tokens|input tokens exceeded|context (?:length|limit|window)")
_CREDENTIALS_HINT = "check the AWS credentials and this machine's clock"
_HINTS = {
    "AccessDeniedException": "allow bedrock:InvokeModel on the model, and on its inference profile if it has one",
    "ResourceNotFoundException": "check the model id in STREAMPROC_JUDGE or the policy, and AWS_REGION",
    "ExpiredTokenException": "renew the AWS credentials",
}
# These also report a missing use-case form or subscription. The message of a signature error quotes the session token.
_CODES_WITH_MESSAGE = ("AccessDeniedException", "ResourceNotFoundException")
_MAX_MESSAGE_CHARACTERS = 500


def classify_signing_error(error: Exception) -> JudgeError:
    """Signing can renew the credentials, which calls another service."""
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return JudgeUnavailableError(
            f"cannot reach the service that renews the AWS credentials ({type(error).__name__})"
        )
    if isinstance(error, exceptions.NoCredentialsError):
        return ConfigurationError("Bedrock needs AWS credentials: set AWS_PROFILE, or use STREAMPROC_JUDGE=local")
    return ConfigurationError(f"cannot sign a call to Bedrock: {' '.join(str(error).split())}")


def classify_response(response: Response, model: str, region: str) -> JudgeError:
    status = response.status
    code = response.headers.get("x-amzn-errortype", "").partition(":")[0].rpartition("#")[2] or f"HTTP {status}"
    summary = f"Bedrock returned {code} for {model} in {region}"
    if code == "ModelNotReadyException" or status == 503:
        return JudgeUnavailableError(summary)
    if code in ("ThrottlingException", "ServiceQuotaExceededException") or status == 429:
        return ThrottledError(summary, parse_retry_after(response.headers.get("retry-after")))
    if code == "ModelErrorException":
        return ModelFailedError(summary)
    if status == 408 or status >= 500:
        return ResponseLostError(summary) if status in (408, 504) else CallFailedError(summary)
    if status == 413:
        return InputTooLongError(summary)
    if code == "ValidationException":
        return _classify_validation_error(response.data[:2000].decode(errors="replace"), summary, model, region)
    if code in _CODES_WITH_MESSAGE and (message := _parse_message(response.data)):
        return ConfigurationError(f"{summary}: {message!r}. Unless that gives another cause, {_HINTS[code]}")
    return ConfigurationError(f"{summary}: {_HINTS.get(code, _CREDENTIALS_HINT)}")


def _parse_message(body: bytes) -> str:
    try:
        document = orjson.loads(body)
        return " ".join((document.get("message") or document["Message"]).split())[:_MAX_MESSAGE_CHARACTERS]
    except (AttributeError, KeyError, ValueError):
        return ""


def _classify_validation_error(message: str, summary: str, model: str, region: str) -> JudgeError:
    if "on-demand throughput" in message:
        area = "apac" if region.startswith("ap-") else "eu" if region.startswith(("eu-", "il-")) else "us"
        return ConfigurationError(
            f"{model} needs an inference profile in {region}: set STREAMPROC_JUDGE=bedrock:{area}.{model}"
        )
    return InputTooLongError(summary) if _TOO_LONG.search(message) else RequestRejectedError(summary, message)
