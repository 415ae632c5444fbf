from tests.support.judged_pipeline import judged
from tests.support.stores import clock, sqlite_store

__all__ = ["clock", "judged", "sqlite_store"]
