"""Compaction, retention, and the completion of interrupted erasures. All are safe beside other writers."""

import time
from collections import Counter
from functools import partial

from streamproc.archive.archive import CONFLICT_RETRY_POLICY, Archive, is_transient_error
from streamproc.archive.summary.writer import update_summary
from streamproc.archive.tables import TABLES, TableDefinition
from streamproc.core.contracts.records import format_time

# Files are merged in two steps, so that a row is rewritten only a few times.
_TARGET_FILE_BYTES = (16 * 2**20, 128 * 2**20)
_MAX_SMALL_FILES = 16
_CLEANUP_INTERVAL_S = 1800
_SUMMARY_LAG_S = 30  # a write that began earlier has usually been committed
_MAX_SUMMARY_COMMITS = 5  # so that a large backlog delays neither erasure nor shutdown
_RECENT_ERASURE_S = 600
_DAY_S = 86_400


class ArchiveMaintenance:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._applied_tombstone_count = 0
        self._cleanup_due_s = 0.0

    def run_tasks(self) -> None:
        """Call about once a minute."""
        archive, erasures = self._archive, self._archive.store.erasures
        archive.create_tables()
        tombstone_count = erasures.refresh_tombstones()
        archive.apply_tombstones(erasures.log[self._applied_tombstone_count : tombstone_count])
        self._applied_tombstone_count = tombstone_count
        if time.monotonic() >= self._cleanup_due_s:
            # A writer that raced an erasure may have died before it could check its rows.
            archive.apply_tombstones(erasures.log[:tombstone_count], since_day=_get_past_day(archive, 1))
            delete_expired_rows(archive)
            self._cleanup_due_s = time.monotonic() + _CLEANUP_INTERVAL_S
        compact_tables(archive)
        update_summary(archive, _SUMMARY_LAG_S, max_commits=_MAX_SUMMARY_COMMITS)


def compact_tables(archive: Archive) -> None:
    erasures, start_us = archive.store.erasures, archive.store.clock() * 1e6
    for table in TABLES:
        for target_bytes in _TARGET_FILE_BYTES:
            CONFLICT_RETRY_POLICY.call(partial(_compact_table, archive, table, target_bytes), is_transient_error)
    # A write or a compaction that was running during an erasure can leave a file of erased text when it fails.
    if erasures.refresh_tombstones() and erasures.log[-1].erased_at_us > start_us - _RECENT_ERASURE_S * 1e6:
        archive.delete_old_versions()


def delete_expired_rows(archive: Archive) -> None:
    """Drop the days that are wholly past retention, and delete the files that no recent version uses."""
    first_day = _get_past_day(archive, archive.store.settings.retention_days)
    for table in TABLES:
        CONFLICT_RETRY_POLICY.call(partial(archive.storage.delete_days_before, table, first_day), is_transient_error)


def _compact_table(archive: Archive, table: TableDefinition, target_bytes: int) -> None:
    files = archive.storage.list_files(table)
    small_file_counts = Counter(day for day, size_bytes in files if size_bytes < target_bytes / 2)
    today = _get_past_day(archive, 0)
    days = [day for day, count in small_file_counts.items() if count > (_MAX_SMALL_FILES if day >= today else 1)]
    if days:
        archive.storage.compact_days(table, days, target_bytes)


def _get_past_day(archive: Archive, day_count: int) -> str:
    return format_time(archive.store.clock() - day_count * _DAY_S)[:10]
