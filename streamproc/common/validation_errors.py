"""The one formatter of pydantic validation errors. Its messages never quote the input, which may be a secret."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

_KEY_MARKER = "[key]"  # pydantic appends it to the location of an invalid dict key


class ValidationFailure(Protocol):
    """pydantic's `ValidationError` or FastAPI's `RequestValidationError`."""

    def errors(self) -> Sequence[Any]: ...


class FieldError(NamedTuple):
    location: tuple[str | int, ...]
    message: str
    """Such as `should be greater than 0`."""
    error_type: str
    """pydantic's code, such as `extra_forbidden`."""

    @property
    def path(self) -> str:
        return format_path(self.location)


def format_path(location: Iterable[str | int]) -> str:
    """Format `("rules", 0, "name")` as `rules[0].name`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def list_field_errors(failure: ValidationFailure, messages: Mapping[str, str] | None = None) -> list[FieldError]:
    """`messages` overrides pydantic's message by error type."""
    messages = {"missing": "is required", **(messages or {})}
    return [
        FieldError(
            tuple(part for part in error["loc"] if part != _KEY_MARKER),
            messages.get(error["type"]) or error["msg"].removeprefix("Input ").removeprefix("Value error, "),
            error["type"],
        )
        for error in failure.errors()
    ]


def format_field_errors(errors: Iterable[FieldError], root_name: str = "") -> str:
    """Join as `path: message; path: message`. `root_name` is the path of an error in the whole input."""
    return "; ".join(": ".join(filter(None, (error.path or root_name, error.message))) for error in errors)


def format_validation_error(failure: ValidationFailure, root_name: str = "") -> str:
    return format_field_errors(list_field_errors(failure), root_name)
