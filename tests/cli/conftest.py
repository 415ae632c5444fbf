from tests.support.command_fixtures import cli, rubric, sample, stub, write_traces
from tests.support.query_commands import run_command
from tests.support.stores import clock, sqlite_store, store

__all__ = ["cli", "clock", "rubric", "run_command", "sample", "sqlite_store", "store", "stub", "write_traces"]
