from tests.support.judged_pipeline import judged_pipeline
from tests.support.stores import clock, sqlite_store, store
from tests.support.webhook_stub import webhook_stub

__all__ = ["clock", "judged_pipeline", "sqlite_store", "store", "webhook_stub"]
