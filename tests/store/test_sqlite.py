"""SQLite-specific behaviour."""

import sqlite3
from contextlib import closing

import pytest

from streamproc.settings.store import StoreSettings
from streamproc.store import StoreUnavailable, open_store
from tests.support.stores import pair_with_json
from tests.support.traces import make_decision


def test_read_of_missing_file_raises_and_creates_nothing(tmp_path):
    with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/typo.db")) as store:
        with pytest.raises(StoreUnavailable, match="no store at"):
            store.aggregates.get_daily_totals()
        assert not list(tmp_path.iterdir())


def test_foreign_database_is_not_modified_or_deleted(tmp_path):
    path = tmp_path / "theirs.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    before = path.read_bytes()
    with open_store(StoreSettings(url=f"sqlite:///{path}")) as store:
        for action in (store.setup, store.teardown):
            with pytest.raises(StoreUnavailable, match="another program's"):
                action()
    assert path.read_bytes() == before


def test_write_deletes_expired_rows(tmp_path, clock):
    with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/store.db"), clock) as store:
        store.decisions.put_decisions(pair_with_json([make_decision(trace_id="old")]))
        clock.now += 91 * 86_400
        store.decisions.put_decisions(pair_with_json([make_decision(trace_id="new")]))
    with closing(sqlite3.connect(tmp_path / "store.db")) as database:
        assert database.execute("SELECT trace_id FROM decisions").fetchall() == [("new",)]
