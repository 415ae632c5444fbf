"""Runs several queries on the same table versions."""

from collections.abc import Iterator, Sequence

from streamproc.archive.archive import Archive
from streamproc.archive.tables import DECISIONS, SLICE_SUMMARY, TRACES, Row


class ArchiveSnapshot(Archive):
    """Not thread-safe, and it does not retry. `traces` and `decisions` are views of the `stored_` tables."""

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive.url, archive.store)
        self.storage = archive.storage
        # The summary comes first, so that it never includes rows that the other tables lack.
        tables = {"slice_summary": SLICE_SUMMARY, "stored_traces": TRACES, "stored_decisions": DECISIONS}
        self._session = self.storage.open_session(tables)
        self.select_rows("stored", "TRUE")

    def select_rows(self, source_prefix: str, condition: str) -> None:
        """Make later queries see only the rows of `{source_prefix}_traces` and `_decisions` that meet `condition`."""
        self.execute_statements(
            [
                f"CREATE OR REPLACE VIEW {name} AS SELECT * FROM {source_prefix}_{name} WHERE {condition}"
                for name in ("traces", "decisions")
            ]
        )

    def execute_statements(self, statements: Sequence[str]) -> None:
        self.query_rows("SELECT 1", statements)

    def query_rows(self, sql: str, setup: Sequence[str] = ()) -> list[Row]:
        return list(self.iterate_rows(sql, setup))

    def iterate_rows(self, sql: str, setup: Sequence[str] = ()) -> Iterator[Row]:
        for batch in self.storage.execute_query(self._session, sql, setup):
            yield from batch
