"""`streamproc calibrate`"""

from streamproc.cli.commands.calibrate.command import add_arguments, run

__all__ = ["add_arguments", "run"]
