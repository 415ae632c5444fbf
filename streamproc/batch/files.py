"""Reads trace files. An invalid record is reported with its location and skipped."""

import gzip
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from io import BufferedReader, FileIO
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from streamproc.common.errors import StreamprocError
from streamproc.common.json_framing import Frame, split_json_records
from streamproc.core.contracts.records import TraceDict
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.core.validation.trace_parser import InvalidTrace, get_ignored_fields, parse_trace

if TYPE_CHECKING:
    from streamproc.otlp.files import SpanFiles

STDIN = "-"
MAX_OTLP_REQUEST_BYTES = 64 * 1024 * 1024

ParsedTrace: TypeAlias = tuple[TraceDict, str, bytes]
"""A valid trace, its content hash and its JSON."""

_BUFFER_BYTES = 256 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_OTLP_JSON = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"resource_?(?:[sS]pans|[lL]ogs)"')
_OTLP_PROTOBUF = (".pb", ".pb.gz", ".binpb", ".binpb.gz")


class TraceFiles:
    """The valid traces of some files, in order. OTLP traces come last, since their spans may be in any of the files.

    `report_error` is called with a message such as `traces.jsonl:7: not JSON: ...` for each invalid record.
    """

    def __init__(self, names: Sequence[str], report_error: Callable[[str], object]) -> None:
        # Stat every file now, so that a wrong path fails before any judge call is billed.
        self._sizes = [(name, _get_size_bytes(name)) for name in names]
        self._report_error = report_error
        self._finished_bytes = 0
        self._file: BufferedReader | None = None
        self.bad_record_count = 0
        self.empty_file_names: list[str] = []
        self.ignored_field_counts: Counter[str] = Counter()

    @property
    def size_bytes(self) -> int | None:
        """Total size on disk, or None if any input is a pipe."""
        sizes = [size for _, size in self._sizes if size is not None]
        return sum(sizes) if len(sizes) == len(self._sizes) else None

    @property
    def is_empty(self) -> bool:
        """Whether no file had a record. Valid after iteration."""
        return 0 < len(self.empty_file_names) == len(self._sizes)

    @property
    def read_bytes(self) -> int:
        file = self._file
        return self._finished_bytes + (file.tell() if file and file.seekable() else 0)

    def __iter__(self) -> Iterator[ParsedTrace]:
        has_spans = False
        for name, size_bytes in self._sizes:
            with ExitStack() as stack:
                label, line = "<stdin>" if name == STDIN else name, 0
                try:
                    stream = self._open_stream(name, stack)
                    head = stream.peek(_BUFFER_BYTES)
                    if (head and name.lower().endswith(_OTLP_PROTOBUF)) or _OTLP_JSON.match(head):
                        has_spans = True
                        self._add_spans(label, stream)
                    else:
                        for line, record in split_json_records(stream, MAX_TRACE_BYTES):
                            try:
                                if isinstance(record, str):
                                    self._reject_record(f"{label}:{line}", record)
                                else:
                                    yield self._parse_record(record)
                            except InvalidTrace as error:
                                self._reject_record(f"{label}:{line}", error)
                        if not line:
                            self.empty_file_names.append(label)
                except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                    self._reject_record(label, f"the gzip data is corrupt after line {line}: {error}")
                finally:
                    self._file = None
            self._finished_bytes += size_bytes or 0
        if has_spans:
            yield from self._assemble_traces()

    def _parse_record(self, record: bytes) -> ParsedTrace:
        parsed_trace = parse_trace(record)
        if type(parsed_trace[0]) is not dict:  # a `NormalizedTrace`
            self.ignored_field_counts.update(get_ignored_fields(parsed_trace[0]))
        return parsed_trace

    def _open_stream(self, name: str, stack: ExitStack) -> BufferedReader | gzip.GzipFile:
        file = self._file = stack.enter_context(_open_bytes(name))
        return stack.enter_context(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(_GZIP_MAGIC) else file

    def _reject_record(self, location: str, error: object) -> None:
        self.bad_record_count += 1
        self._report_error(f"{location}: {error}")

    @cached_property
    def _spans(self) -> "SpanFiles":
        from streamproc.otlp.files import SpanFiles  # protobuf is slow to import

        return SpanFiles()

    def _add_spans(self, label: str, stream: BufferedReader | gzip.GzipFile) -> None:
        is_json = _OTLP_JSON.match(stream.peek(_BUFFER_BYTES))
        for line, request in (
            split_json_records(stream, MAX_OTLP_REQUEST_BYTES) if is_json else [_read_single_frame(stream)]
        ):
            location = f"{label}:{line}" if is_json else label
            try:
                if isinstance(request, str):
                    self._reject_record(location, request)
                else:
                    self._spans.add_file(request)
            except StreamprocError as error:
                self._reject_record(location, error)

    def _assemble_traces(self) -> Iterator[ParsedTrace]:
        for trace in self._spans.build_traces():
            try:
                if isinstance(trace, bytes):
                    yield parse_trace(trace)
                else:
                    self._reject_record("OTLP", trace)
            except InvalidTrace as error:
                self._reject_record("OTLP", error)
        for notice in self._spans.list_notices():
            self._report_error(f"OTLP: {notice}")


def read_document(name: str) -> str:
    with _open_bytes(name) as file:
        content = file.read(MAX_TRACE_BYTES + 1)
    if len(content) > MAX_TRACE_BYTES:
        raise StreamprocError(f"{name} is over the limit of {MAX_TRACE_BYTES:,} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise StreamprocError(f"{name} is not UTF-8 text (at byte {error.start + 1:,}); convert it to UTF-8") from None


def _open_bytes(name: str) -> BufferedReader:
    source = sys.stdin.fileno() if name == STDIN else name
    return BufferedReader(FileIO(source, closefd=name != STDIN), _BUFFER_BYTES)


def _get_size_bytes(name: str) -> int | None:
    if name == STDIN:
        return None
    path = Path(name)
    if path.is_dir():
        raise StreamprocError(f"{name} is a directory; pass the files in it, as in {path / '*.jsonl'}")
    if not path.exists():
        raise StreamprocError(f"{name}: no such file")
    return path.stat().st_size if path.is_file() else None


def _read_single_frame(stream: BufferedReader | gzip.GzipFile) -> Frame:
    content = stream.read(MAX_OTLP_REQUEST_BYTES + 1)
    too_large = len(content) > MAX_OTLP_REQUEST_BYTES
    return 1, f"the file is over the limit of {MAX_OTLP_REQUEST_BYTES:,} bytes" if too_large else content
