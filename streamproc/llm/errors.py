"""Errors of LLM calls, classified by the handling that they require. No message contains trace text."""

from streamproc.common.errors import StreamprocError


class JudgeError(StreamprocError):
    kind = "fault"
    """The `outcome` label of `streamproc_judge_calls_total`."""


class JudgeUnavailableError(JudgeError):
    """The service is down or unreachable. Retry with backoff."""

    kind = "unavailable"


class ThrottledError(JudgeUnavailableError):
    """The quota is exceeded. Retry with backoff, and reduce the request rate."""

    kind = "throttled"

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class CallFailedError(JudgeUnavailableError):
    """An internal server error. It counts as an outage, unless the same request succeeds without the trace."""

    kind = "failed"


class ResponseLostError(CallFailedError):
    """A timeout or an unparsable response. The model may have run, so the call is charged, except in an outage."""

    kind = "unanswered"


class ConfigurationError(JudgeError):
    """No call can succeed until the configuration changes. The message names the change."""

    kind = "configuration"


class ModelFailedError(JudgeError):
    """The model produced no usable output. Request another sample."""

    kind = "model_failed"


class InputTooLongError(JudgeError):
    """The prompt exceeds the model's context window. Retry with a truncated input."""

    kind = "input_too_long"


class RequestRejectedError(JudgeError):
    """Either this input or every request is invalid. Do not retry it unchanged."""

    kind = "rejected"

    def __init__(self, message: str, explanation: str) -> None:
        super().__init__(message)
        self.explanation = explanation
        """The server's message. It may quote the request, so display it only if the request had no trace text."""
