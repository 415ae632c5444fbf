"""The archive's errors."""

from streamproc.common.errors import StreamprocError


class ArchiveUnavailableError(StreamprocError):
    """The archive cannot be read or written now. A write can be retried."""


class ArchiveMissingError(ArchiveUnavailableError):
    """A table has not been created."""
