"""Formats statistics for display."""

from streamproc.insights.statistics.confidence_intervals import Estimate


def format_percent(estimate: Estimate | None) -> str:
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f}-{100 * estimate.high:.1f})" if estimate else "-"


def format_counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in by_name.items()) or "none"
