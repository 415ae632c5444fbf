"""The public names of `streamproc.insights` that lower layers define. lazy_loader resolves only submodules."""

from streamproc.annotations.erasure import erase
from streamproc.annotations.review_writer import submit_review
from streamproc.annotations.reviews import Publish, ReviewConflict, ReviewReceipt, Verdict
from streamproc.store import InvalidQuery, NotFound, Queue

__all__ = [
    "InvalidQuery",
    "NotFound",
    "Publish",
    "Queue",
    "ReviewConflict",
    "ReviewReceipt",
    "Verdict",
    "erase",
    "submit_review",
]
