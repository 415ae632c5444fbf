"""`streamproc ask`"""

from streamproc.cli.commands.ask.command import add_arguments, run

__all__ = ["add_arguments", "run"]
