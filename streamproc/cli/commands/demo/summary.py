"""The demo's summary, queried from the store."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from streamproc.cli.output import format_count
from streamproc.common.escaping import escape_line
from streamproc.common.terminal_table import format_table
from streamproc.core.contracts.records import STATUSES
from streamproc.insights.comparison.gate import compare
from streamproc.insights.decisions import all_decisions
from streamproc.insights.formatting import format_percent
from streamproc.insights.rates import VersionStats, stats
from streamproc.insights.statistics.summary_statistics import GATE_FAILED
from streamproc.store import Store

_MAX_VERSION_ROWS = 20
_MAX_LINE_WIDTH = 100
_LABEL_WIDTH = 12
_MAX_LINES_PER_FIELD = 3


def format_summary(store: Store, version_pair: tuple[str, str] | None) -> str:
    """`version_pair` is a baseline and a candidate to compare."""
    rows = stats(store).rows
    if not rows:
        return "There were no traces."
    parts = [_format_totals(rows), _format_versions(rows), *_format_reasons(rows), *_format_example(store)]
    if version_pair:
        comparison = compare(store, *version_pair)
        reason = textwrap.indent(textwrap.fill(comparison.summary, _MAX_LINE_WIDTH - 2, break_on_hyphens=False), "  ")
        parts.append(f"Release {version_pair[1]} in place of {version_pair[0]}? {comparison.outcome}\n{reason}")
    return "\n\n".join(parts)


def _format_totals(rows: list[VersionStats]) -> str:
    counts = (f"{sum(row.status_counts[status] for row in rows):,} {status}" for status in STATUSES)
    return f"{format_count(sum(row.traces for row in rows), 'trace')}: {', '.join(counts)}"


def _format_versions(rows: list[VersionStats]) -> str:
    top_rows = sorted(rows, key=lambda row: -row.traces)[:_MAX_VERSION_ROWS]
    cells = [
        (
            *(str(row.prompt_version), str(row.model_version)),
            *(f"{count:,}" for count in (row.traces, *row.status_counts.values())),
            format_percent(row.pass_rate),
        )
        for row in top_rows
    ]
    overflow_line = f"\nand {len(rows) - len(top_rows):,} more" if len(rows) > len(top_rows) else ""
    return format_table([("PROMPT", "MODEL", "TRACES", *STATUSES, "PASS RATE (95%)"), *cells], 2) + overflow_line


def _format_reasons(rows: list[VersionStats]) -> Iterator[str]:
    reasons = Counter[str]()
    for row in rows:
        reasons.update({GATE_FAILED + gate: count for gate, count in row.gate_failures.items()} | row.reasons)
    if reasons:
        yield format_table(
            [("REASON", "TRACES"), *((reason, f"{count:,}") for reason, count in reasons.most_common())], 1
        )


def _format_example(store: Store) -> Iterator[str]:
    failed = next(all_decisions(store, status="FAIL", reason="below_threshold"), None)
    if failed and (excerpt := failed.get("excerpt")) and (result := failed.get("judge_result")):
        texts = {
            "question": excerpt["question"],
            "context": " ".join(excerpt["context"]),
            "response": excerpt["response"],
            "judge": result["iterations"][0]["reasoning"],
        }
        heading = escape_line(f"The latest trace that the judge failed, {failed['trace_id']}:")
        yield "\n".join([heading, *(_format_field(label, text) for label, text in texts.items() if text.strip())])


def _format_field(label: str, text: str) -> str:
    first_indent, subsequent_indent = f"  {label}".ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH
    return textwrap.fill(
        escape_line(text),
        _MAX_LINE_WIDTH,
        initial_indent=first_indent,
        subsequent_indent=subsequent_indent,
        max_lines=_MAX_LINES_PER_FIELD,
    )
