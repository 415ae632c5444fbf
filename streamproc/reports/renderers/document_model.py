"""A format-independent document: headings, key-value lists and tables.

Each report type builds a `Page`, and each format renders any `Page`. Strings are unescaped; the renderer escapes them.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Tone = Literal["good", "caution", "bad", "neutral"]
ICONS: dict[Tone, str] = {"good": "🟢", "caution": "🟡", "bad": "🔴", "neutral": "⚪"}


class Badge(NamedTuple):
    text: str
    tone: Tone


class Link(NamedTuple):
    text: str
    url: str


Inline = str | Badge | Link
KeyValue = tuple[str, Inline]


class Heading(NamedTuple):
    text: str
    badge: Badge | None = None


class KeyValueList(NamedTuple):
    """Labelled values. Renderers omit the empty ones."""

    rows: Sequence[KeyValue]


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Inline]]


class Entry(NamedTuple):
    """One finding or claim."""

    title: str
    badge: Badge
    fields: Sequence[KeyValue]


class Page(NamedTuple):
    title: str
    outcome: Badge
    blocks: Sequence["Block"]


Block = Heading | KeyValueList | Table | Entry | Page
