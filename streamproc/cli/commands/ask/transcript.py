"""Formats an answer for a terminal, followed by the query results that the model received, for verification."""

import textwrap
from collections.abc import Iterator
from typing import Any

from streamproc.analyst.agent_loop import Answer, Query
from streamproc.analyst.tool import Json, to_json
from streamproc.common.escaping import escape_control_characters, escape_line
from streamproc.common.terminal_table import format_table
from streamproc.insights.formatting import format_percent
from streamproc.insights.statistics.confidence_intervals import Estimate

_MAX_LINE_WIDTH = 116
_EMPTY_VALUES: tuple[object, ...] = (None, [], {})


def format_transcript(answer: Answer) -> str:
    parts = [escape_control_characters(answer.text)]
    if all("error" in query.result for query in answer.queries):
        parts.append("The model ran no query that succeeded, so this answer is not based on stored data.")
    return "\n\n".join(parts + [_format_query(query) for query in answer.queries])


def _format_query(query: Query) -> str:
    lines: list[str] = []
    for name, value in query.result.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            lines += _format_rows(value)
        elif name != "next_cursor" and value is not None:
            lines.append(_wrap_line(f"{name}: {_format_cell(value)}"))
    arguments = f" {to_json(query.arguments)}" if query.arguments else ""
    return escape_line(f"From {query.tool}{arguments}:") + "\n" + textwrap.indent("\n".join(lines), "  ")


def _format_rows(rows: list[Json]) -> Iterator[str]:
    columns = list(dict.fromkeys(name for row in rows for name, value in row.items() if value not in _EMPTY_VALUES))
    constant_columns = [
        name for name in columns if len(rows) > 1 and all(row.get(name) == rows[0].get(name) for row in rows)
    ]
    varying_columns = [name for name in columns if name not in constant_columns] or columns
    table = format_table(
        [tuple(varying_columns), *(tuple(_format_cell(row.get(name)) for name in varying_columns) for row in rows)],
        len(varying_columns),
    )
    if max(map(len, table.splitlines())) <= _MAX_LINE_WIDTH:
        yield table
    else:
        yield from (_wrap_line("- " + _format_fields(row, varying_columns)) for row in rows)
    if constant_columns:
        yield _wrap_line("In every row: " + _format_fields(rows[0], constant_columns))


def _format_fields(row: Json, columns: list[str]) -> str:
    return "; ".join(f"{name}: {_format_cell(row.get(name))}" for name in columns)


def _format_cell(value: Any) -> str:
    if value in _EMPTY_VALUES:
        return "none"
    if isinstance(value, dict) and value.keys() == Estimate.model_fields.keys():
        estimate = Estimate(**value)
        return (
            format_percent(estimate)
            if estimate.low >= 0
            else "{value:+.1%} ({low:+.1%} to {high:+.1%})".format(**value)
        )
    if isinstance(value, dict):
        return ", ".join(f"{name} {_format_nested(item)}" for name, item in value.items())
    return ", ".join(map(_format_nested, value)) if isinstance(value, list) else str(value)


def _format_nested(value: Any) -> str:
    return f"({_format_cell(value)})" if isinstance(value, dict | list) else _format_cell(value)


def _wrap_line(text: str) -> str:
    return textwrap.fill(escape_line(text), _MAX_LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
