"""`streamproc report`"""

from streamproc.cli.commands.report.command import add_arguments, run

__all__ = ["add_arguments", "run"]
