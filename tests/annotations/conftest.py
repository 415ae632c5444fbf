from tests.support.stores import clock, sqlite_store, store

__all__ = ["clock", "sqlite_store", "store"]
