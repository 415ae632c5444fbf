"""Opens the store: its repositories over one database."""

import operator
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from streamproc.settings.store import StoreSettings
from streamproc.store.aggregates import AggregateRepository
from streamproc.store.alerts import AlertRepository
from streamproc.store.backends.protocol import Backend, RetryWrite
from streamproc.store.database import Database
from streamproc.store.decisions import DecisionRepository
from streamproc.store.erasures import ErasureRepository
from streamproc.store.experiments import ExperimentRepository
from streamproc.store.feedback import FeedbackRepository
from streamproc.store.reviews import ReviewRepository
from streamproc.store.risk_models import RiskModelRepository


class Store:
    """The repositories' methods are thread-safe, and raise `StoreUnavailable` after a few attempts.

    A put is idempotent, retains the last record for each key, and returns the permanently rejected items.
    """

    def __init__(self, backend: Backend, settings: StoreSettings, clock: Callable[[], float]) -> None:
        database = Database(backend, settings.retention_days * 86_400, clock)
        self._backend = backend
        self.clock = clock
        self.settings = settings
        self.erasures = ErasureRepository(database, settings.get_pseudonym_key())
        self.decisions = DecisionRepository(database, self.erasures)
        self.risk_models = RiskModelRepository(database, self.decisions)
        self.aggregates = AggregateRepository(database)
        self.experiments = ExperimentRepository(database, self.decisions)
        self.alerts = AlertRepository(database)
        self.feedback = FeedbackRepository(database, self.erasures)
        self.reviews = ReviewRepository(database, self.decisions, self.feedback)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def setup(self) -> None:
        """Create the tables that do not exist."""
        self._backend.create_tables()

    def teardown(self) -> None:
        self._backend.delete_tables()

    def check(self) -> None:
        """Raise `StoreUnavailable` unless the store is reachable and its tables exist."""
        self._backend.check_tables()

    def close(self) -> None:
        self._backend.close()


def open_store(
    settings: StoreSettings, clock: Callable[[], float] = time.time, retry_write: RetryWrite = operator.call
) -> Store:
    """The store connects on first use."""
    scheme, _, location = settings.url.partition("://")
    backend: Backend
    if scheme == "sqlite":
        from streamproc.store.backends.sqlite import SQLite

        backend = SQLite(Path(location[1:]), clock)
    else:
        from streamproc.store.backends.dynamodb import DynamoDB  # boto3 is slow to import

        backend = DynamoDB(location, retry_write)
    return Store(backend, settings, clock)
