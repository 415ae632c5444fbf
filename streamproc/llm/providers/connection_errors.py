"""Maps HTTP transport errors to judge errors."""

from streamproc.http.errors import HttpConfigurationError, ReadError, TransportError
from streamproc.llm.errors import ConfigurationError, JudgeError, JudgeUnavailableError, ResponseLostError


def convert_transport_error(error: TransportError) -> JudgeError:
    if isinstance(error, HttpConfigurationError):
        return ConfigurationError(str(error))
    return ResponseLostError(str(error)) if isinstance(error, ReadError) else JudgeUnavailableError(str(error))
