"""The library's error and warning types."""

from streamproc.common.errors import DocumentError


class ReportError(DocumentError):
    """A document is invalid, or no result can be computed from it. The message names the cause and the location."""


class ReportWarning(UserWarning):
    """An input that the caller probably intended to have an effect was ignored."""
