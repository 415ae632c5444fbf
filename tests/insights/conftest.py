from tests.support.command_fixtures import cli, stub, write_traces
from tests.support.query_commands import run_command
from tests.support.stores import clock, sqlite_store, store

__all__ = ["cli", "clock", "run_command", "sqlite_store", "store", "stub", "write_traces"]
