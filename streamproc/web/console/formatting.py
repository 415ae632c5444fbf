"""Jinja filters for numbers, times and reason codes. A missing value is rendered as a dash, never as zero."""

import re

import orjson

from streamproc.store import format_utc_second

UNKNOWN = "–"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SNIPPET_CHARACTERS = 240
_SNIPPET_LEAD_CHARACTERS = 40
_ACRONYMS = ("sla", "json")
_FAIL_REASON_PREFIXES = ("gate_failed", "below_", "too_few_categories_pass", "failed_review")
_REVIEW_REASON_PREFIXES = ("high_variance", "judge_unsure", "low_confidence", "needs_person", "panel_disagreement")
_REASON_TEMPLATES = {
    "gate_failed": "Gate: {}",
    "below_threshold": "Low {}",
    "high_variance": "Samples differ on {}",
    "needs_person": "A reviewer must score {}",
}


def format_percent(fraction: float | None) -> str:
    """Never round to 0% or 100%."""
    if fraction is None:
        return UNKNOWN
    if 0 < fraction < 0.0005:
        return "<0.1%"
    if 0.9995 <= fraction < 1 - 1e-9:
        return ">99.9%"
    return f"{fraction:.1%}" if 0 < round(fraction, 3) < 1 else f"{fraction:.0%}"


def format_points(difference: float) -> str:
    return f"{difference * 100:+.1f}".replace("-", "−")


def format_score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2f}"


def format_count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def format_quantity(count: float, noun: str) -> str:
    return f"{format_count(count)} {noun}{'' if count == 1 else 's'}"


def format_compact_count(value: float) -> str:
    return format_count(value) if value < 1e6 else f"{value / 1e6:.4g}M"


def format_dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def format_duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return UNKNOWN
    return (
        f"{milliseconds:.0f} ms" if 0 < milliseconds < 1000 else f"{milliseconds / 1000:,.1f}".removesuffix(".0") + " s"
    )


def format_period(start: str) -> str:
    """`4 Aug` for a day, and `4 Aug 10:00` for an hour."""
    day = f"{int(start[8:10])} {_MONTHS[int(start[5:7]) - 1]}"
    return f"{day} {start[11:13]}:00" if len(start) > 10 else day


def format_timestamp(timestamp: str) -> str:
    return format_utc_second(timestamp)[:16].replace("T", " ")


def format_identifier(code: str) -> str:
    text = _split_identifier(code)
    return text[:1].upper() + text[1:]


def _split_identifier(code: str) -> str:
    return " ".join(word.upper() if word in _ACRONYMS else word for word in code.lower().split("_"))


def format_reason(code: str) -> str:
    kind, _, subject = code.partition(":")
    if not subject:
        return format_identifier(kind)
    return _REASON_TEMPLATES.get(kind, format_identifier(kind) + ": {}").replace("{}", _split_identifier(subject))


def get_reason_status(code: str) -> str:
    return (
        "FAIL"
        if code.startswith(_FAIL_REASON_PREFIXES)
        else "REVIEW"
        if code.startswith(_REVIEW_REASON_PREFIXES)
        else "UNJUDGED"
    )


def format_version(name: str) -> str:
    return name or "(unnamed)"


def format_sentence(message: str) -> str:
    return message[:1].upper() + message[1:].removesuffix(".") + "."


def format_snippet(text: str, search_text: str) -> str:
    """Return a part of `text` that includes the first occurrence of `search_text`, or else its start."""
    match = re.search(re.escape(search_text), text, re.IGNORECASE)
    start = max(match.start() - _SNIPPET_LEAD_CHARACTERS, 0) if match else 0
    end = start + _SNIPPET_CHARACTERS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def format_json(value: object) -> str:
    return orjson.dumps(value).decode()


FILTERS = (
    format_sentence,
    format_snippet,
    format_json,
    format_percent,
    format_points,
    format_score,
    format_count,
    format_quantity,
    format_dollars,
    format_duration,
    format_period,
    format_timestamp,
    format_identifier,
    format_reason,
    get_reason_status,
    format_version,
)
