"""Renders a `Page` as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from streamproc.common.escaping import escape_line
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

# Inline markup and autolink prefixes. Report text never begins a line.
_MARKUP = re.compile(r"[\\`*\[\]<>|#&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def render_markdown(page: Page) -> str:
    return "\n\n".join(filter(None, _render_page(page, "#"))) + "\n"


def _render_page(page: Page, heading_prefix: str) -> Iterator[str]:
    yield f"{heading_prefix} {_render_inline(page.title)}"
    yield f"**{_render_inline(page.outcome)}**"
    for block in page.blocks:
        match block:
            case Heading(text, badge):
                yield f"{heading_prefix}# {_render_inline(text)}" + (f" {_render_inline(badge)}" if badge else "")
            case KeyValueList(rows):
                yield _render_fields(rows)
            case Table(header, rows):
                yield "\n".join([_render_row(header), _render_row(["---"] * len(header)), *map(_render_row, rows)])
            case Entry(title, badge, fields):
                yield f"{heading_prefix}## {_render_inline(badge)}: {_render_inline(title)}"
                yield _render_fields(fields)
            case Page():
                yield from _render_page(block, heading_prefix + "#")


def _render_fields(fields: Iterable[KeyValue]) -> str:
    return "\n".join(
        f"- **{_render_inline(label.strip())}:** {_render_inline(value)}" for label, value in fields if value
    )


def _render_row(cells: Sequence[Inline]) -> str:
    return f"| {' | '.join(map(_render_inline, cells))} |"


def _render_inline(value: Inline) -> str:
    if isinstance(value, Badge):
        return f"{ICONS[value.tone]} {_render_inline(value.text.strip())}"
    if isinstance(value, Link):
        return f"[{_render_inline(value.text)}]({quote(value.url, safe='%/:?#@!$&+,;=~').replace('&', '&amp;')})"
    return _MARKUP.sub(lambda markup: "\\" + markup[0], escape_line(value))
