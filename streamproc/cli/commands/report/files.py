"""Input and output of the `report` commands."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from streamproc import reports
from streamproc.common.errors import prefix_errors
from streamproc.common.escaping import escape_line
from streamproc.common.json_parser import parse_json
from streamproc.reports.loading import Report, build_report, is_rubric_set

STDIN = "-"

_T = TypeVar("_T")
_WORD_BEFORE_ANY_BRACKET = re.compile(rb"[^{\[\w]*\w")


def get_display_name(file: str) -> str:
    return "standard input" if file == STDIN else file


def read_report(file: str) -> Report:
    with prefix_errors(get_display_name(file)):
        if _has_yaml_name(file):
            raise reports.ReportError("a report is JSON; YAML is for rubric sets")
        return reports.parse_report(_read_input(file))


def read_report_or_set(file: str) -> "Report | reports.RubricSet":
    with prefix_errors(get_display_name(file)):
        text = _read_input(file)
        if _has_yaml_name(file) or (file == STDIN and _WORD_BEFORE_ANY_BRACKET.match(text)):
            return reports.RubricSet.from_yaml(text)
        document = parse_json(text, reports.ReportError)
        return reports.RubricSet.from_dict(document) if is_rubric_set(document) else build_report(document)


def read_objects(file: str, convert: Callable[[Any], _T]) -> list[_T]:
    """Apply `convert` to the file's single object, or to each element of its array."""
    with prefix_errors(get_display_name(file)):
        document = parse_json(_read_input(file), reports.ReportError)
        if not isinstance(document, list):
            return [convert(document)]
        converted = []
        for index, item in enumerate(document):
            with prefix_errors(f"[{index}]"):
                converted.append(convert(item))
        return converted


def write_report(report: Report, format: str | None) -> None:
    write_text(reports.render(report, format, colour=reports.wants_colour(sys.stdout)))


def write_lines(lines: Iterable[object]) -> None:
    write_text("".join(f"{escape_line(str(line))}\n" for line in lines))


def write_text(text: str) -> None:
    sys.stdout.buffer.write(text.encode())  # UTF-8 whatever the locale, as the HTML declares and JSON requires


def print_error(message: str) -> None:
    print(f"streamproc: {escape_line(message)}", file=sys.stderr)


def _has_yaml_name(file: str) -> bool:
    return Path(file).suffix.lower() in (".yaml", ".yml")


def _read_input(file: str) -> bytes:
    if file == STDIN and sys.stdin.isatty():
        raise reports.ReportError("name a file, or pipe one in")
    return sys.stdin.buffer.read() if file == STDIN else Path(file).read_bytes()
