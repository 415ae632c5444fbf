"""`streamproc replay`"""

from streamproc.cli.commands.replay.command import add_arguments, run

__all__ = ["add_arguments", "run"]
