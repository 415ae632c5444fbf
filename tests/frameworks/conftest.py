from tests.support.command_fixtures import cli, stub

__all__ = ["cli", "stub"]
