from tests.support.command_fixtures import cli, rubric, sample, stub, write_traces

__all__ = ["cli", "rubric", "sample", "stub", "write_traces"]
