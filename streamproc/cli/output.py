"""Output helpers shared by the commands. Results go to standard output and status lines to standard error."""

import sys
from typing import TYPE_CHECKING

from streamproc.common.escaping import escape_line

if TYPE_CHECKING:
    from pydantic import BaseModel


def print_status(line: str) -> None:
    """Print `line` to standard error with control characters escaped, clearing any progress bar first."""
    clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_line + escape_line(line), file=sys.stderr)


def print_json(result: "BaseModel", exclude_unset: bool = False) -> None:
    print(result.model_dump_json(indent=2, ensure_ascii=True, exclude_unset=exclude_unset))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
