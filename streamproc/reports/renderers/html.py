"""Renders a `Page` as self-contained HTML, with no script, font or external request."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from streamproc.common.escaping import escape_control_characters
from streamproc.reports.renderers.document_model import (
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

_HEAD = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>"""


def render_html(page: Page) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    head = _HEAD.format(title=_render_inline(page.title), style=style)
    return "\n".join([head, *_render_page(page, 1), "</main>\n</body>\n</html>\n"])


def _render_page(page: Page, level: int) -> Iterator[str]:
    yield f"<header>{_render_heading(level, page.title, page.outcome)}</header>"
    for block in page.blocks:
        match block:
            case Heading(text, badge):
                yield _render_heading(level + 1, text, badge)
            case KeyValueList(rows):
                yield _render_fields(rows)
            case Table():
                yield from _render_table(block)
            case Entry(title, badge, fields):
                heading = _render_heading(level + 2, title, badge)
                yield f'<article class="{badge.tone}">{heading}{_render_fields(fields)}</article>'
            case Page():
                yield from ("<section>", *_render_page(block, level + 1), "</section>")


def _render_heading(level: int, text: str, badge: Badge | None) -> str:
    return f"<h{level}><bdi>{_render_inline(text)}</bdi>{f' {_render_inline(badge)}' if badge else ''}</h{level}>"


def _render_fields(fields: Iterable[KeyValue]) -> str:
    rows = "".join(
        f"<dt>{_render_inline(label)}</dt><dd>{_render_inline(value)}</dd>" for label, value in fields if value
    )
    return f"<dl>{rows}</dl>"


def _render_table(table: Table) -> Iterator[str]:
    header = "".join(f"<th>{_render_inline(name)}</th>" for name in table.header)
    yield f'<div class="table"><table><thead><tr>{header}</tr></thead><tbody>'
    for row in table.rows:
        yield f"<tr>{''.join(f'<td>{_render_inline(cell)}</td>' for cell in row)}</tr>"
    yield "</tbody></table></div>"


def _render_inline(value: Inline) -> str:
    if isinstance(value, Badge):
        return f'<span class="badge {value.tone}">{_render_inline(value.text)}</span>'
    if isinstance(value, Link):
        return f'<a href="{escape(value.url)}" rel="noopener noreferrer">{_render_inline(value.text)}</a>'
    return escape(escape_control_characters(value), quote=False)
