"""Errors that store operations and queries raise."""

from dataclasses import dataclass

from streamproc.common.errors import StreamprocError


class StoreUnavailable(StreamprocError):
    """The store is unavailable. A write may be partially applied; retrying the whole write is safe."""


class PseudonymKeyError(StreamprocError):
    """The process has another pseudonym key than the store, so it would store ids that `erase` cannot find."""


class InvalidQuery(StreamprocError):
    """A query parameter is invalid. The message names the parameter."""


class NotFound(StreamprocError):
    """No record has the requested id, or the record has expired."""


@dataclass(frozen=True, order=True)
class RejectedItem:
    """An item that the store rejects permanently. `index` is its index in the batch."""

    index: int
    reason: str
