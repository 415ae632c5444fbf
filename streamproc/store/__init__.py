"""Decisions, run groups, totals and reviews, on DynamoDB or SQLite. Other packages import only these names."""

from streamproc.store.alerts import AlertState
from streamproc.store.decisions import get_current_decisions, is_reason_match
from streamproc.store.errors import InvalidQuery, NotFound, PseudonymKeyError, RejectedItem, StoreUnavailable
from streamproc.store.layout import format_utc_second, get_audit_slot
from streamproc.store.paging import MAX_PAGE_SIZE, Page
from streamproc.store.reviews import Queue
from streamproc.store.risk_models import TRAINING_TIMEOUT_S, RiskModelEntry
from streamproc.store.rollups import Bucket, sum_totals
from streamproc.store.store import Store, open_store

__all__ = [
    "MAX_PAGE_SIZE",
    "TRAINING_TIMEOUT_S",
    "AlertState",
    "Bucket",
    "InvalidQuery",
    "NotFound",
    "Page",
    "PseudonymKeyError",
    "Queue",
    "RejectedItem",
    "RiskModelEntry",
    "Store",
    "StoreUnavailable",
    "format_utc_second",
    "get_audit_slot",
    "get_current_decisions",
    "is_reason_match",
    "open_store",
    "sum_totals",
]
