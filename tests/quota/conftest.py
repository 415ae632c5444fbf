from tests.support.command_fixtures import cli, stub, write_traces
from tests.support.judged_pipeline import judged_pipeline
from tests.support.stores import clock, sqlite_store

__all__ = ["cli", "clock", "judged_pipeline", "sqlite_store", "stub", "write_traces"]
