"""`streamproc demo`"""

from streamproc.cli.commands.demo.command import add_arguments, run

__all__ = ["add_arguments", "run"]
