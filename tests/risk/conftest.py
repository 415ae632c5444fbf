from tests.support.command_fixtures import cli, stub, write_traces
from tests.support.pipeline import pipeline
from tests.support.stores import clock, sqlite_store, store

__all__ = ["cli", "clock", "pipeline", "sqlite_store", "store", "stub", "write_traces"]
