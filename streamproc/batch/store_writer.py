"""Saves a stream of decisions to the store in batches."""

import time
from collections.abc import Generator, Iterable
from contextlib import closing

from streamproc.annotations.journaled_writer import JournaledWriter, open_journal
from streamproc.core.contracts.records import DecisionDict
from streamproc.settings import Settings
from streamproc.store import Store, open_store

_BATCH_SIZE = 1000
_BATCH_INTERVAL_S = 2


def persist_decisions(decisions: Iterable[DecisionDict], settings: Settings) -> Generator[DecisionDict, None, None]:
    """Save and yield `decisions`. Close the generator if it is not exhausted, to save all that it has yielded."""
    with closing(open_store(settings.store)) as store, open_journal(settings) as journal:
        prepare_store(store)  # before any judge call is paid for
        writer = JournaledWriter(store, journal)
        unsaved: list[DecisionDict] = []
        flush_time_s = time.monotonic() + _BATCH_INTERVAL_S
        try:
            for decision in decisions:
                unsaved.append(decision)
                yield decision
                if len(unsaved) == _BATCH_SIZE or time.monotonic() > flush_time_s:
                    batch, unsaved = unsaved, []
                    writer.save_decisions(batch)
                    flush_time_s = time.monotonic() + _BATCH_INTERVAL_S
        finally:
            if unsaved:
                writer.save_decisions(unsaved)


def prepare_store(store: Store) -> None:
    """Create a SQLite store. Raises `StoreUnavailable` for a DynamoDB table that `setup` has not created."""
    if store.settings.url.startswith("sqlite:"):
        store.setup()
    store.check()
