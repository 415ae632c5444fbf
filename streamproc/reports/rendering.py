"""Renders a report of any type in a named format. Only the requested renderer is imported."""

import os
from typing import TextIO

from streamproc.reports.errors import ReportError
from streamproc.reports.loading import Report
from streamproc.reports.renderers.document_model import Page

FORMATS = {  # each type's default comes first
    "rubric": ("detailed", "box", "ascii", "terminal", "markdown", "md", "html", "json"),
    "summary": ("box", "summary", "ascii", "terminal", "markdown", "md", "html", "json"),
    "claims": ("html", "terminal", "markdown", "md", "json"),
}


def render(report: Report, format: str | None = None, *, colour: bool = False) -> str:
    """Render `report` without modifying it. `colour` applies to the `terminal` format; see `wants_colour`."""
    formats = FORMATS[report.kind]
    format = format or formats[0]
    if format not in formats:
        raise ReportError(f"a {report.kind} report has no {format!r} format; choose from {', '.join(formats)}")
    if format == "json":
        return report.to_json() + "\n"
    if format == "html":
        from streamproc.reports.renderers.html import render_html

        return render_html(_build_page(report, with_embedded=True))
    if format in ("markdown", "md"):
        from streamproc.reports.renderers.markdown import render_markdown

        return render_markdown(_build_page(report, with_embedded=True))

    from streamproc.reports.renderers.text import ASCII_FRAME, DOUBLE_FRAME, TextStyle, render_text

    is_ascii = format == "ascii" or (format, report.kind) == ("box", "rubric")
    style = TextStyle(colour=colour) if format == "terminal" else ASCII_FRAME if is_ascii else DOUBLE_FRAME
    return render_text(_build_page(report, with_embedded=False), style)


def wants_colour(stream: TextIO) -> bool:
    """False for a pipe or file, under NO_COLOR, and on a dumb terminal."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _build_page(report: Report, *, with_embedded: bool) -> Page:
    if report.kind == "rubric":
        from streamproc.reports.renderers.rubric_layout import build_rubric_page

        return build_rubric_page(report)
    if report.kind == "claims":
        from streamproc.reports.renderers.claims_layout import build_claims_page

        return build_claims_page(report)
    from streamproc.reports.renderers.summary_layout import build_summary_page

    return build_summary_page(report, with_embedded=with_embedded)
