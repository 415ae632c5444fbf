"""`streamproc stats`"""

import argparse
from collections.abc import Iterator
from itertools import groupby
from typing import get_args

from streamproc.cli.output import print_json
from streamproc.cli.query_options import add_scope_arguments, add_where_argument, build_scope, open_configured_store
from streamproc.common.escaping import escape_line
from streamproc.common.terminal_table import format_table
from streamproc.insights.formatting import format_percent
from streamproc.insights.rates import By, Stats, Step, Timeline, Version, VersionStats, stats, timeline
from streamproc.insights.scope import Scope
from streamproc.insights.statistics.summary_statistics import Rates
from streamproc.store import InvalidQuery, Store

_RATE_HEADINGS = ("TRACES", "PASS RATE (95%)", "GATES", "JUDGED", "UNJUDGED", "WAITING")
_FILTERS = {
    "application": "applications",
    "prompt_version": "prompt versions",
    "model_version": "model versions",
    "policy_id": "policies",
}
_MAX_LISTED_NAMES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scope_arguments(parser)
    parser.add_argument(
        "--by", default="version", help="version (prompt and model together), prompt, model, policy or metadata.NAME"
    )
    add_where_argument(parser)
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--every", choices=get_args(Step), help="show the rates over time")
    view.add_argument("--pass-k", action="store_true", help="add the probability that k runs of one input all pass")
    parser.add_argument("--json", action="store_true", help="write all statistics as JSON")


def run(arguments: argparse.Namespace) -> int:
    scope, by = build_scope(arguments), arguments.by
    is_sliced = arguments.where or by not in get_args(By)
    if arguments.every and is_sliced:
        raise InvalidQuery(f"--every takes no --where, and --by should be one of {', '.join(get_args(By))}")
    with open_configured_store() as store:
        result = (
            timeline(store, scope, by, arguments.every)
            if arguments.every
            else stats(store, scope, by, pass_k=arguments.pass_k, where=arguments.where, feedback=True)
        )
        if arguments.json:
            print_json(result)
        else:
            text = _format_stats(result, by) if isinstance(result, Stats) else _format_timeline(result)
            if is_sliced and not text:
                text = "No archived traces match."
            print(text or f"No traces match. {_describe_store_contents(store, scope)}")
    return 0


def _describe_store_contents(store: Store, scope: Scope) -> str:
    rows = sorted(stats(store).rows, key=lambda row: row.last_day, reverse=True)
    if not rows:
        return "`streamproc publish` and `streamproc evaluate --save` add some."
    for field, noun in _FILTERS.items():
        stored_values = list(dict.fromkeys(getattr(row, field) for row in rows))
        if getattr(scope, field) not in (None, *stored_values):
            overflow = (
                f" and {len(stored_values) - _MAX_LISTED_NAMES:,} more"
                if len(stored_values) > _MAX_LISTED_NAMES
                else ""
            )
            return escape_line(
                f"The store has the {noun} {', '.join(map(repr, stored_values[:_MAX_LISTED_NAMES]))}{overflow}."
            )
    first, last = min(row.first_day for row in rows), rows[0].last_day
    return f"The store has traces from {first} to {last}; `streamproc stats` alone shows them all."


def _format_stats(result: Stats, by: str) -> str:
    parts: list[str] = []
    for _, group in groupby(result.rows, _format_heading):
        rows = list(group)
        policy = result.policies.get(rows[0].policy_id)
        parts += _format_section(rows, policy.label if policy else None, by)
        if policy and policy.note:
            parts.append(escape_line(policy.note))
    return "\n\n".join(parts)


def _format_heading(version: Version, policy_label: str | None = None) -> str:
    return f"Policy {policy_label or version.policy_id}" + (
        f", application {version.application}" if version.application else ""
    )


def _format_section(rows: list[VersionStats], policy_label: str | None, by: str) -> Iterator[str]:
    first, last = min(row.first_day for row in rows), max(row.last_day for row in rows)
    yield escape_line(f"{_format_heading(rows[0], policy_label)}, {first if first == last else f'{first} to {last}'}")
    names = list(_get_row_columns(rows[0], by))
    counts = {"REVIEW": [row.status_counts["REVIEW"] for row in rows]}
    for heading, column in (("CRASHED", [row.crashed for row in rows]), ("LOST", [row.lost for row in rows])):
        if any(column):
            counts[heading] = column
    if feedback := [row.feedback for row in rows if row.feedback]:
        counts |= {
            "POSITIVE": [entry.positive for entry in feedback],
            "NEGATIVE": [entry.negative for entry in feedback],
        }
    rates = [
        (*_get_row_columns(row, by).values(), *_format_rate_cells(row), *(f"{count:,}" for count in row_counts))
        for row, *row_counts in zip(rows, *counts.values(), strict=True)
    ]
    yield format_table([(*names, *_RATE_HEADINGS, *counts), *rates], len(names))
    if rows[0].pass_k is not None:
        yield _format_pass_k(rows, names)
    reasons = [
        (*_get_row_columns(row, by).values(), reason, f"{count:,}")
        for row in rows
        for reason, count in (
            {f"gate_failed:{gate}": trace_count for gate, trace_count in row.gate_failures.items()} | row.reasons
        ).items()
    ]
    if reasons:
        yield format_table([(*names, "REASON", "TRACES"), *reasons], len(names) + 1)
    usage = [(*_get_row_columns(row, by).values(), *_format_usage_cells(row)) for row in rows]
    yield format_table(
        [(*names, "MEAN LATENCY", "P95 UP TO", "TOKENS IN", "TOKENS OUT", "JUDGE COST"), *usage], len(names)
    )


def _format_pass_k(rows: list[VersionStats], names: list[str]) -> str:
    k_values = list(dict.fromkeys(k for row in rows for k in row.pass_k or ()))
    cells = [
        (
            *_get_version_columns(row).values(),
            *(f"{count:,}" for count in (row.pass_k_groups, row.pass_k_groups_left_out)),
            *(f"{row.pass_k[k]:.3f}" if row.pass_k and k in row.pass_k else "-" for k in k_values),
        )
        for row in rows
    ]
    return format_table([(*names, "RUN GROUPS", "LEFT OUT", *(f"PASS^{k}" for k in k_values)), *cells], len(names))


def _format_timeline(result: Timeline) -> str:
    parts = []
    for heading, group in groupby(result.lines, _format_heading):
        lines = list(group)
        names = [*_get_version_columns(lines[0]), f"{result.step.upper()} (UTC)"]
        rows = [
            (
                *_get_version_columns(line).values(),
                point.start[: 16 if result.step == "hour" else 10],
                *_format_rate_cells(point),
            )
            for line in lines
            for point in line.points
        ]
        parts += [escape_line(heading), format_table([(*names, *_RATE_HEADINGS), *rows], len(names))]
    return "\n\n".join(parts)


def _get_row_columns(row: VersionStats, by: str) -> dict[str, str]:
    if by in get_args(By):
        return _get_version_columns(row)
    return {by: "(none)" if row.slice is None else row.slice or '""'}


def _get_version_columns(version: Version) -> dict[str, str]:
    names = {"PROMPT": version.prompt_version, "MODEL": version.model_version}
    return {heading: name or '""' for heading, name in names.items() if name is not None}


def _format_rate_cells(rates: Rates) -> list[str]:
    counts = (f"{count:,}" for count in (rates.judged, rates.unjudged, rates.waiting))
    gate_pass_rate = f"{rates.gate_pass_rate.value:.1%}" if rates.traces else "-"
    return [f"{rates.traces:,}", format_percent(rates.pass_rate), gate_pass_rate, *counts]


def _format_usage_cells(row: VersionStats) -> list[str]:
    usage = row.usage
    latencies = (
        "-" if latency_ms is None else f"{latency_ms:,.0f} ms"
        for latency_ms in (row.mean_latency_ms, usage.p95_latency_up_to_ms)
    )
    return [*latencies, f"{usage.input_tokens:,}", f"{usage.output_tokens:,}", f"${usage.judge_cost_usd:,.4f}"]
