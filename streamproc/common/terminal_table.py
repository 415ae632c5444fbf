"""Fixed-width text for terminals. Widths are in display columns, so East Asian characters and emoji count as two."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from streamproc.common.escaping import escape_line

MAX_COLUMN_WIDTH = 24
_MIN_WRAP_WIDTH = 20
_COLUMN_GAP = "  "
_ZERO_WIDTH_JOINER = "\u200d"  # at the end of a string, it would absorb the space that follows


class Cell(NamedTuple):
    text: str
    sgr_code: str = ""
    """An ANSI colour or style, such as "31" for red."""


def format_table(
    rows: Sequence[Sequence[str | Cell]],
    left_column_count: int | None = None,
    *,
    max_width: int | None = None,
    truncate: bool = False,
) -> str:
    """Return `rows` as aligned columns, with control characters escaped.

    Columns after the first `left_column_count` are right-aligned; by default none is. With `max_width`, columns are
    padded to at most `MAX_COLUMN_WIDTH`, and the last one wraps in the remaining width. With `truncate` as well, a cell
    that is wider than its column is truncated, and nothing wraps.
    """
    table = [[_escape_cell(cell) for cell in row] for row in rows]
    widths = [max(measure_width(cell.text) for cell in column) for column in zip(*table, strict=True)]
    if not widths:
        return ""
    if max_width is not None:
        widths = [min(width, MAX_COLUMN_WIDTH) for width in widths[:-1]]
        remaining_width = max_width - sum(widths) - len(_COLUMN_GAP) * len(widths)
        widths.append(remaining_width if truncate else max(remaining_width, _MIN_WRAP_WIDTH))
    if left_column_count is None:
        left_column_count = len(widths)

    lines = []
    for *cells, last_cell in table:
        for text in [last_cell.text] if truncate or max_width is None else wrap_text(last_cell.text, widths[-1]):
            columns = (
                _format_cell(cell, widths[index], align_left=index < left_column_count, truncate=truncate)
                for index, cell in enumerate([*cells, Cell(text, last_cell.sgr_code)])
            )
            lines.append(_COLUMN_GAP.join(columns).rstrip())
            cells = [Cell("")] * len(cells)
    return "\n".join(lines)


def measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    import wcwidth  # slow to import

    return wcwidth.width(text)


def fit_text(text: str, width: int) -> str:
    """Return `text` in exactly `width` columns: padded, or truncated with three dots."""
    text = text.rstrip(_ZERO_WIDTH_JOINER)
    if (padding_width := width - measure_width(text)) >= 0:
        return text + " " * padding_width
    import wcwidth

    return wcwidth.clip(text, 0, width - 3) + "..."


def wrap_text(text: str, width: int) -> list[str]:
    if measure_width(text) <= width:
        return [text]
    import wcwidth

    wrap = textwrap.wrap if text.isascii() else wcwidth.wrap
    return wrap(text, width, break_on_hyphens=False) or [""]


def apply_style(text: str, sgr_code: str) -> str:
    return f"\x1b[{sgr_code}m{text}\x1b[0m" if sgr_code else text


def _escape_cell(cell: str | Cell) -> Cell:
    text, sgr_code = Cell(cell) if isinstance(cell, str) else cell
    return Cell(escape_line(text).rstrip(_ZERO_WIDTH_JOINER), sgr_code)


def _format_cell(cell: Cell, width: int, *, align_left: bool, truncate: bool) -> str:
    padding_width = width - measure_width(cell.text)
    text = apply_style(fit_text(cell.text, width) if truncate and padding_width < 0 else cell.text, cell.sgr_code)
    return text + " " * padding_width if align_left else " " * padding_width + text
