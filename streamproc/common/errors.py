"""Base classes of the errors that commands print as a single line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class StreamprocError(Exception):
    """An error that the user can fix. The message names the cause and the location, and contains no secret."""


class DocumentError(ValueError):
    """A JSON or YAML document is invalid. The message names the cause and the location."""


@contextmanager
def prefix_errors(
    location: str | os.PathLike[str], error_type: type[Exception] = DocumentError, separator: str = ": "
) -> Iterator[None]:
    """Prepend `location` to the message of an `error_type` that the block raises. The error keeps its class."""
    try:
        yield
    except error_type as error:
        raise type(error)(f"{os.fspath(location)}{separator}{error}") from None


@contextmanager
def convert_document_errors(error_type: type[Exception]) -> Iterator[None]:
    """Re-raise a `DocumentError` from the block as `error_type`, with the same message."""
    try:
        yield
    except DocumentError as error:
        raise error_type(str(error)) from None
