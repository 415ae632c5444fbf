"""The base class and field types of the settings sections."""

from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict

from streamproc.common.errors import StreamprocError


class InvalidSettingError(StreamprocError):
    """Names the variable and never shows its value, which may be a secret."""


class Section(BaseModel):
    """A field's alias is its environment variable, and its docstring is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        validate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )


class HostAndPort(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _parse_address(value: object) -> object:
    if not isinstance(value, str):
        return value
    host, _, port = value.rpartition(":")
    if not (host.strip("[]") and port.isdecimal() and int(port) < 65536):
        raise ValueError("should be HOST:PORT, such as 127.0.0.1:8080")
    return HostAndPort(host.strip("[]"), int(port))


Address = Annotated[HostAndPort, BeforeValidator(_parse_address)]
