"""Renders a `Page` as fixed-width text: framed, or unframed and coloured for a terminal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import wcwidth

from streamproc.common.escaping import escape_line
from streamproc.common.terminal_table import (
    MAX_COLUMN_WIDTH,
    Cell,
    apply_style,
    fit_text,
    format_table,
    measure_width,
    wrap_text,
)
from streamproc.reports.renderers.document_model import (
    ICONS,
    Badge,
    Entry,
    Heading,
    Inline,
    KeyValue,
    KeyValueList,
    Link,
    Page,
    Table,
)

WIDTH = 76  # a frame adds a space and a border on each side
_MIN_LABEL_WIDTH = 16
_SGR_CODES = {"good": "32", "caution": "33", "bad": "31", "neutral": "2", "heading": "1"}


@dataclass(frozen=True)
class TextStyle:
    frame: str = ""
    """The vertical and horizontal border characters, then the two corners of the top, a divider and the bottom."""
    icons: bool = True
    colour: bool = False


DOUBLE_FRAME = TextStyle(frame="║═╔╗╠╣╚╝")
ASCII_FRAME = TextStyle(frame="|-++++++", icons=False)


def render_text(page: Page, style: TextStyle) -> str:
    outcome = _render_inline(page.outcome, style)
    if not style.frame:
        lines = [_apply_colour(escape_line(page.title), "heading", style)]
        for section in _render_sections(page, style):
            lines += [*section, ""]
        return "\n".join([*lines, _apply_colour(outcome, page.outcome.tone, style), ""])

    side, rule, *corners = list(style.frame)
    top, divider, bottom = (corners[index] + rule * (WIDTH + 2) + corners[index + 1] for index in (0, 2, 4))
    lines = []
    for section in [_centre_text(escape_line(page.title)), *_render_sections(page, style), _centre_text(outcome)]:
        lines += [divider if lines else top, *(f"{side} {fit_text(line, WIDTH)} {side}" for line in section)]
    return "\n".join([*lines, bottom, ""])


def _render_sections(page: Page, style: TextStyle) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for block in page.blocks:
        match block:
            case Heading(text, badge):
                sections.append(_render_title(text, badge, style))
            case KeyValueList(rows):
                sections[-1] += _render_fields(rows, style, indent="")
            case Table():
                sections[-1] += _render_table(block, style)
            case Entry(title, badge, fields):
                sections[-1] += ["", *_render_title(title, badge, style), *_render_fields(fields, style, indent="  ")]
    return [section for section in sections if section]


def _render_title(text: str, badge: Badge | None, style: TextStyle) -> list[str]:
    label = f"{_render_inline(badge, style)} " if badge else ""
    lines = wrap_text(label + escape_line(text), WIDTH)
    prefix = ""
    if badge and lines[0].startswith(label):
        prefix, lines[0] = _apply_colour(label, badge.tone, style), lines[0].removeprefix(label)
    lines = [_apply_colour(line, "heading", style) for line in lines]
    return [prefix + lines[0], *lines[1:]]


def _render_fields(fields: Iterable[KeyValue], style: TextStyle, indent: str) -> Iterator[str]:
    for label, value in fields:
        if value:
            name = f"{escape_line(label)}:"
            margin = indent + fit_text(name, min(max(measure_width(name), _MIN_LABEL_WIDTH), MAX_COLUMN_WIDTH)) + " "
            text = _render_inline(value, style)
            is_clickable = isinstance(value, Link) and not style.frame  # wrapping would break the URL
            for line in [text] if is_clickable else wrap_text(text, WIDTH - measure_width(margin)):
                yield margin + line
                margin = " " * measure_width(margin)


def _render_table(table: Table, style: TextStyle) -> list[str]:
    """Omits empty columns."""
    indexes = [index for index in range(len(table.header)) if any(row[index] for row in table.rows)]
    rows = [[_build_cell(row[index], style) for index in indexes] for row in (table.header, *table.rows)]
    return format_table(rows, max_width=WIDTH, truncate=bool(style.frame)).split("\n") if indexes else []


def _build_cell(value: Inline, style: TextStyle) -> Cell:
    sgr_code = _SGR_CODES[value.tone] if style.colour and isinstance(value, Badge) else ""
    return Cell(_render_inline(value, style), sgr_code)


def _render_inline(value: Inline, style: TextStyle) -> str:
    if isinstance(value, Badge):
        return f"{ICONS[value.tone]} {escape_line(value.text)}" if style.icons else f"[{escape_line(value.text)}]"
    if isinstance(value, Link):
        return escape_line(value.url if value.text == value.url else f"{value.text} ({value.url})")
    return escape_line(value)


def _apply_colour(text: str, role: str, style: TextStyle) -> str:
    return apply_style(text, _SGR_CODES[role]) if style.colour else text


def _centre_text(text: str) -> list[str]:
    return [wcwidth.center(line, WIDTH) for line in wrap_text(text, WIDTH)]
