"""Converts a report's values to inline elements of a `Page`."""

import re
from datetime import datetime

from streamproc.reports.renderers.document_model import Badge, Inline, Link, Tone
from streamproc.reports.timestamps import is_time_set

_WORDS_BY_TONE: dict[Tone, str] = {
    "good": "pass GO verified low supports",
    "caution": "partial conditional human_review WARN medium needs-review contested citation-gap",
    "bad": "fail NO-GO critical high unverified rejected contradicted refuted disputes",
}
_TONES = {word: tone for tone, words in _WORDS_BY_TONE.items() for word in words.split()}
_WEB_URL = re.compile(r"https?://[^\s\x00-\x1f\x7f]+", re.IGNORECASE)


def build_badge(word: str, default: str = "none") -> Badge:
    """Return a score, severity, status, verdict or stance as a coloured badge."""
    return Badge(word.upper() or default.upper(), _TONES.get(word, "neutral"))


def build_link(text: str, url: str) -> Inline:
    """Return a `Link` if `url` is http or https, and otherwise a plain string."""
    if _WEB_URL.fullmatch(url):
        return Link(text or url, url)
    return f"{text} ({url})" if text and url else text or url


def format_date(time: datetime | None) -> str:
    return time.date().isoformat() if time and is_time_set(time) else ""


def join_nonempty(*parts: str, separator: str = ", ") -> str:
    return separator.join(filter(None, parts))


def format_number(value: float) -> str:
    return repr(value).removesuffix(".0")
