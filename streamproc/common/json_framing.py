"""Splits a JSON stream into records without parsing them, so that an invalid record does not affect the others."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from itertools import chain
from typing import TypeAlias

import orjson

Frame: TypeAlias = tuple[int, bytes | str]
"""A record's first line number, and its bytes or an error message."""

_BLOCK_BYTES = 256 * 1024
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|$)")
# In JSON Lines the second line starts another object. In an indented object it continues with a member or a bracket.
_CONTINUATION = re.compile(rb'\s*[",\]}]|[ \t]+\S')

_STRING_START = rb'"(?:[^"\\]++|\\.)*+'
_FLAT = rb'[^"\[\]{}]++|' + _STRING_START + b'"'


def _build_balanced_pattern(depth: int) -> bytes:
    nested = rb"|[\[{]" + _build_balanced_pattern(depth - 1) + rb"[\]}]" if depth else b""
    return b"(?:" + _FLAT + nested + b")*+"


# Matches a typical trace in one call. The calling loop counts the brackets of a deeper or incomplete one.
_UP_TO_BRACKET = re.compile(_build_balanced_pattern(5), re.DOTALL)
_OPEN_STRING = re.compile(_STRING_START, re.DOTALL)
_SEPARATORS = re.compile(rb"[\s,]*+")
_SCALAR = re.compile(rb"(?:" + _STRING_START + rb'"|[^\n,\[\]{}])*+')


def split_json_records(stream: BufferedIOBase, limit_bytes: int) -> Iterator[Frame]:
    """Split JSON Lines, arrays or indented objects. Buffers one record at a time, of at most `limit_bytes`."""
    read_line = partial(stream.readline, limit_bytes + len(codecs.BOM_UTF8) + len(b"\r\n"))
    line_number, first_line = 1, read_line().removeprefix(codecs.BOM_UTF8)
    if first_line.startswith(_UTF16_BOMS):
        yield 1, "the file is UTF-16; save it as UTF-8"
        return
    while first_line.isspace():
        line_number, first_line = line_number + 1, read_line()
    leading_lines = [first_line]
    if not _ARRAY.match(first_line.lstrip()) and not _is_json(first_line):
        leading_lines.append(read_line())
        while leading_lines[-1].isspace():
            leading_lines.append(read_line())
    if _is_document(first_line, leading_lines[-1] if len(leading_lines) > 1 else None):
        blocks = chain(leading_lines, iter(partial(stream.read1, _BLOCK_BYTES), b""))
        yield from _DocumentSplitter(filter(None, blocks), line_number, limit_bytes).split_records()
    else:
        yield from _split_lines(chain(leading_lines, iter(read_line, b"")), line_number, limit_bytes)


def _is_json(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        return False
    return True


def _is_document(first_line: bytes, second_line: bytes | None) -> bool:
    if second_line is None:
        return first_line.lstrip().startswith(b"[")
    return (
        first_line.lstrip().startswith(b"{") and bool(_CONTINUATION.match(second_line)) and first_line.endswith(b"\n")
    )


def _format_size_error(limit_bytes: int) -> str:
    return f"the record is over the limit of {limit_bytes:,} bytes"


def _split_lines(lines: Iterator[bytes], first_line_number: int, limit_bytes: int) -> Iterator[Frame]:
    for line_number, line in enumerate(lines, first_line_number):
        if len(line) > limit_bytes and len(line.rstrip(b"\r\n")) > limit_bytes:
            while not line.endswith(b"\n"):
                line = next(lines, b"\n")
            yield line_number, _format_size_error(limit_bytes)
        elif record := line.strip():
            yield line_number, record


class _DocumentSplitter:
    def __init__(self, blocks: Iterator[bytes], line: int, limit_bytes: int) -> None:
        self._blocks = blocks
        self._line = line
        self._limit_bytes = limit_bytes
        self._buffer = b""
        self._start = 0

    def split_records(self) -> Iterator[Frame]:
        in_array = False
        while self._skip_separators():
            opener = self._buffer[self._start]
            if opener == (ord("]") if in_array else ord("[")):
                in_array = not in_array
                self._start += 1
            elif opener in b"{[":
                yield self._line, self._consume_container()
            else:
                yield self._line, self._consume_bytes(max(self._find_match_end(_SCALAR, self._start), self._start + 1))
        if in_array:
            yield self._line, "the file ends before its array does"

    def _find_match_end(self, pattern: re.Pattern[bytes], position: int) -> int:
        match = pattern.match(self._buffer, position)
        return match.end() if match else position

    def _consume_bytes(self, end: int) -> bytes:
        consumed = self._buffer[self._start : end]
        self._start = end
        self._line += consumed.count(b"\n")
        return consumed

    def _read_block(self) -> bool:
        block = next(self._blocks, b"")
        self._buffer, self._start = self._buffer[self._start :] + block, 0
        return bool(block)

    def _skip_separators(self) -> bool:
        while True:
            self._consume_bytes(self._find_match_end(_SEPARATORS, self._start))
            if self._start < len(self._buffer):
                return True
            if not self._read_block():
                return False

    def _consume_container(self) -> bytes | str:
        depth, position, oversized = 1, self._start + 1, False
        while depth:
            position = self._find_match_end(_UP_TO_BRACKET, position)
            next_byte = self._buffer[position : position + 1]
            if next_byte not in (b"", b'"'):
                depth += 1 if next_byte in b"{[" else -1
                position += 1
                continue
            if len(self._buffer) - self._start > self._limit_bytes:
                oversized = True
                self._consume_bytes(self._find_match_end(_OPEN_STRING, position))
                self._buffer, self._start, position = next_byte + self._buffer[self._start :], 0, 0  # still in a string
            position -= self._start
            if not self._read_block():
                self._consume_bytes(len(self._buffer))
                return "the record that starts here never ends; a bracket or a quotation mark is missing"
        record = self._consume_bytes(position)
        if oversized or len(record) > self._limit_bytes:
            return _format_size_error(self._limit_bytes)
        return record.replace(b"\r\n", b"\n")  # the id of a trace without one is hashed from these bytes
