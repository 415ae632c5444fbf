"""Reads a suite from JSON Lines, a JSON array or a spreadsheet's CSV."""

import csv
import re
from collections.abc import Iterator
from io import BufferedReader, BytesIO, StringIO
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import orjson

from streamproc.common.errors import prefix_errors
from streamproc.common.json_framing import split_json_records
from streamproc.experiments.cases import MAX_CASE_BYTES, Case, InvalidCaseError, normalize_field_name, parse_cases

MAX_SUITE_BYTES = 256 * 1024 * 1024
_MAX_TITLE_LINES = 20
_DELIMITERS = ",;\t|"
_BOOLEAN_CELLS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_TOOL_NAME_SEPARATOR = re.compile(r"[\s,;]+")


def read_suite(path: Path) -> list[Case]:
    """Raises `InvalidCaseError`, which names the file and the line."""
    if path.stat().st_size > MAX_SUITE_BYTES:
        raise InvalidCaseError(f"{path} exceeds the limit of {MAX_SUITE_BYTES:,} bytes")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidCaseError(
            f"{path} is not UTF-8 text (at byte {error.start + 1:,}); in a spreadsheet, save it as CSV UTF-8"
        ) from None
    iterate_records = _iterate_csv_records if path.suffix.lower() in (".csv", ".tsv") else _iterate_json_records
    return parse_cases(iterate_records(text, path), str(path))


def _iterate_json_records(text: str, path: Path) -> Iterator[tuple[str, object]]:
    for line, record in split_json_records(BufferedReader(BytesIO(text.encode())), MAX_CASE_BYTES):
        if isinstance(record, str):
            raise InvalidCaseError(f"{path}:{line}: {record}")
        yield f"{path}:{line}", _parse_json(record, f"{path}:{line}: not JSON")


def _iterate_csv_records(text: str, path: Path) -> Iterator[tuple[str, object]]:
    lines = StringIO(text).readlines()
    header_index, delimiter = _find_header(lines, path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CASE_BYTES))
    rows = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True, strict=True)
    location = f"{path}:{header_index + 1}"
    try:
        header = next(rows)
        names = list(map(normalize_field_name, header))
        if duplicate := next((name for name in names if name and names.count(name) > 1), None):
            raise InvalidCaseError(f"{location}: two columns mean {duplicate!r}; rename one")
        location = f"{path}:{header_index + rows.line_num + 1}"
        for row in rows:
            with prefix_errors(location, InvalidCaseError):
                record = _parse_row(names, row) if row != header else None
            if record:
                yield location, record
            location = f"{path}:{header_index + rows.line_num + 1}"
    except csv.Error as error:
        raise InvalidCaseError(f"{location}: invalid CSV, possibly an unclosed quote: {error}") from None


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """Return the index of the first line that names the input's column, and the delimiter that separates it."""
    for index, line in enumerate(islice(lines, _MAX_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            names = {normalize_field_name(cell.strip().strip('"')) for cell in line.split(delimiter)}
            if not names.isdisjoint(("user_input", "messages")):
                return index, delimiter
    raise InvalidCaseError(f"{path}: no header row has a column named user_input, question or input")


def _parse_row(names: list[str], row: list[str]) -> dict[str, object]:
    record = {}
    for column, (name, cell) in enumerate(zip_longest(names, map(str.strip, row), fillvalue=""), 1):
        if cell and name:
            record[name] = _parse_cell(name, cell)
        elif cell and column > 1:  # a first column without a name is a data frame's index
            raise InvalidCaseError(f"column {column} has no header; quote a cell that contains the delimiter")
    return record


def _parse_cell(name: str, cell: str) -> object:
    if name == "expected_tool_calls" and not cell.startswith(("[", "{")):
        return list(filter(None, _TOOL_NAME_SEPARATOR.split(cell)))
    if name == "required":
        return _BOOLEAN_CELLS.get(cell.lower(), cell)
    if name in ("messages", "expected_tool_calls", "metadata"):
        return _parse_json(cell, f"`{name}` is not JSON")
    return cell


def _parse_json(text: str | bytes, message: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidCaseError(f"{message}: {error.msg} at character {error.pos + 1}") from None
