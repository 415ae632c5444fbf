"""A training example: one verdict of the judge."""

from typing import NamedTuple

from streamproc.risk.features import Features


class Example(NamedTuple):
    features: Features
    is_failure: bool
    """The judge's status, before any review, is not PASS."""
    weight: float
    """The inverse of the trace's sample rate."""
    cluster: str
    """The run group, or else the session, or else the trace."""
    timestamp_us: int
